"""Follows each line of text from frame to frame, and keeps a window of aligned observations of it."""
