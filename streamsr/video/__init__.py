"""Turns a camera or a file into frames."""
