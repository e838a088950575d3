"""Finds lines of text in frames."""
