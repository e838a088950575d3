"""Turns a window of aligned observations into one sharp image."""
