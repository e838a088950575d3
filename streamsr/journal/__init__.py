"""Stores events in SQLite, and searches and forgets them."""
