"""Finds the texts in the journal that are one edit away from another."""

import sqlite3
from collections.abc import Iterator

NEAR_FROM = 4
"""In a shorter text, a wrong character makes another text."""


def near_texts(db: sqlite3.Connection, table: str, text: str) -> list[str]:
    """Returns every such text that could be in a table's index, which is walked as a tree of characters."""
    near = set()
    for place in range(len(text) + 1 if len(text) >= NEAR_FROM else 0):
        head, tail = text[:place], text[place:]
        near |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
        for character in _next_characters(db, table, head):
            near |= {head + character + tail, head + character + tail[1:]}
    return sorted(near - {text})


def _next_characters(db: sqlite3.Connection, table: str, head: str) -> Iterator[str]:
    query, beyond = f"SELECT min(normalized) FROM {table} WHERE normalized > ?", head
    while (found := db.execute(query, (beyond,)).fetchone()[0]) and found.startswith(head):
        yield found[len(head)]
        beyond = found[: len(head) + 1] + chr(0x10FFFF)
