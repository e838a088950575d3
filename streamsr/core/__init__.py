"""The types and helpers that every part shares."""
