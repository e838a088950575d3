"""Draws pictures for people."""
