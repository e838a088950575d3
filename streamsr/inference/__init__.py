"""Runs the nets, and downloads the optional ones."""
