"""Reads a reconstructed line, and says how sure it is."""
