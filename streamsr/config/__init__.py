"""The settings, how they are loaded, and their schemas."""
