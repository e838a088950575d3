"""Reconstructions for people to look at."""
