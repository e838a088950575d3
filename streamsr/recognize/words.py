"""A mild preference for common English words, which settles a doubtful letter and never overrules a clear one."""

import re
from collections import defaultdict
from functools import cache, lru_cache

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from streamsr.core.text import symbols
from streamsr.inference.net import MODELS

NATS_PER_LETTER, MAX_NATS = 0.7, 3.8
GRADE_NATS = (1.2, 0.2, -1.0)
"""Added for the commonest words, the common, and the rest."""
MIN_LETTERS = 4
"""Shorter groups of letters are as often part of a code, and count only beside a longer word."""
MAX_NEIGHBOURS = 10

_TOKEN = re.compile(r"[^\W_](?:(?!(?<=[a-z]{3})[A-Z][a-z]{2})[^\W_])*")
"""A run of letters and digits. A capital starts a new one where the space before it may have been missed."""


@cache
def _words() -> dict[int, dict[str, tuple[str, float]]]:
    """Each word and its log prior, by length and then by normalized text."""
    words: dict[int, dict[str, tuple[str, float]]] = defaultdict(dict)
    for grade, nats in zip((MODELS / "words.txt").read_text().split("\n\n"), GRADE_NATS, strict=True):
        for word, key in zip(grade.split(), symbols(grade).split(), strict=True):
            words[len(word)][key] = word, min(NATS_PER_LETTER * (len(word) - 2), MAX_NATS) + nats
    return dict(words)


@lru_cache(maxsize=64)
def _keys(length: int) -> list[str]:
    return list(_words().get(length, {}))


def _is_wordlike(token: str) -> bool:
    return sum(map(str.isdigit, token)) < len(token) / 4


@lru_cache(maxsize=4096)
def _log_prior(token: str) -> float:
    if token in ("a", "A", "I"):
        return GRADE_NATS[0] / 2
    return max(0.0, _words().get(len(token), {}).get(symbols(token), ("", 0.0))[1]) if _is_wordlike(token) else 0.0


def runs(text: str) -> list[str]:
    return _TOKEN.findall(text)


def spaced(text: str) -> str:
    """The text with a space between each known word and a number that touches it."""
    return re.sub(r"\b[^\W\d_]{4,}(?=\d+\b)", lambda word: word[0] + " " * (_log_prior(word[0]) > 0), text)


def log_priors(text: str) -> list[float]:
    """For each run of letters and digits, the log of how much likelier it is for being a word."""
    tokens = runs(text)
    nats = [_log_prior(token) for token in tokens]
    prose = any(log_prior and len(token) >= MIN_LETTERS for token, log_prior in zip(tokens, nats, strict=True))
    return nats if prose else [0.0] * len(nats)


@lru_cache(maxsize=4096)
def _neighbours(key: str) -> list[str]:
    found = []
    for length in (len(key), len(key) + 1, len(key) - 1):
        words, reach = _words().get(length, {}), 1 + (len(key) > 4) + (len(key) > 8)
        near = process.extract(key, _keys(length), scorer=Levenshtein.distance, score_cutoff=reach, limit=None)
        found += [(distance, -words[other][1], words[other][0]) for other, distance, _ in near if distance]
    return [word for *_, word in sorted(found)[:MAX_NEIGHBOURS]]


def respellings(text: str, position: int) -> list[str]:
    """The text with the run at that position changed to each of the nearest words, in the run's own case."""
    matches = list(_TOKEN.finditer(text))
    if position >= len(matches) or len(token := matches[position][0]) < MIN_LETTERS or not _is_wordlike(token):
        return []
    capitals = sum(map(str.isupper, token)) > len(token) / 2
    case = str.upper if capitals else str.capitalize if token[0].isupper() else str.lower
    start, end = matches[position].span()
    return [text[:start] + case(word) + text[end:] for word in _neighbours(symbols(token))]
