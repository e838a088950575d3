"""Decides whether a text meets a rule, and whether the rule applies now."""

import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import regex

from streamsr.alerts.numbers import numbers
from streamsr.alerts.watchlist import Watchlist
from streamsr.config.camera import CameraConfig
from streamsr.config.rules import Hours, RuleConfig
from streamsr.core.text import canonical, normalized_text
from streamsr.errors import InputError

PATTERN_S, PATTERN_BURST_S, PATTERN_SHARE = 0.01, 0.05, 0.02
"""A pattern gets at most this much CPU for one text, for many at once, and as a share of the time that passes."""

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_TOKEN = regex.compile(rf"(?V1)(?:(?<!\w)[-.]+(?=\d))?[[\w]--[{_UNSPACED}]]+(?:(?<=\d)[.,]\d+)*|\S")


class Rule:
    """A rule is a checked `[rules.NAME]` table, with its list loaded and its pattern compiled."""

    def __init__(self, name: str, config: RuleConfig, cameras: Mapping[str, CameraConfig]) -> None:
        """Raises InputError."""
        self.name, self.config = name, config
        self.slow_matches = 0
        """This counts the texts on which the pattern ran out of time."""
        if unknown := [one for one in config.cameras or () if one not in cameras]:
            raise InputError(f"rules.{name}.cameras: no camera is named {unknown[0]}")
        zones = {zone for one in config.cameras or cameras for zone in cameras[one].zones}
        if unknown := [one for one in config.zones or () if one not in zones]:
            raise InputError(f"rules.{name}.zones: none of its cameras has a zone named {unknown[0]}")
        path = config.watchlist or config.unlisted
        self.watchlist = Watchlist(path, config.column, config.header_row) if path else None
        self._pattern = regex.compile(config.pattern) if config.pattern else None
        self._words = {normalized_text(word): word for word in config.words or ()}
        self._longest_word = max(map(len, self._words), default=0)
        self._hours = [Hours.parse(span) for span in config.hours]
        self._credit_s, self._credited_s = PATTERN_BURST_S, time.monotonic()

    def applies(self, camera: str, local: datetime) -> bool:
        cameras = self.config.cameras
        return (not cameras or camera in cameras) and (not self._hours or any(h.holds(local) for h in self._hours))

    def is_listed(self, text: str) -> bool:
        return bool(self.watchlist and self.watchlist.find(text, self.config.near))

    def match(self, *lines: str) -> dict[str, Any] | None:
        """Returns the alert's fields for the match, if the lines, joined, meet every condition but `unlisted`."""
        config, about = self.config, dict[str, Any](exact=True)
        text = " ".join(lines)
        if self._words:
            about["word"] = self._word_in(text)
            if not about["word"]:
                return None
        if self._pattern:
            if not (found := self._search(self._pattern, text)):
                return None
            lines = (found["value"] or "",) if "value" in self._pattern.groupindex else lines
        if (config.above, config.below) != (None, None):
            values = (number for line in lines for number in numbers(line, config.decimal_comma))
            about["value"] = next(filter(self._passes, values), None)
            if about["value"] is None:
                return None
        if config.watchlist and self.watchlist:
            if not (listed := self.watchlist.find(text, config.near)):
                return None
            about |= listed._asdict()
        return about

    def _passes(self, number: float) -> bool:
        above, below = self.config.above, self.config.below
        if above is not None and below is not None and above < below:
            return above < number < below
        return (above is not None and number > above) or (below is not None and number < below)

    def _word_in(self, text: str) -> str | None:
        """A word begins and ends where the text's own words do."""
        tokens = [token for token in map(normalized_text, _TOKEN.findall(canonical(text))) if token]
        for first in range(len(tokens)):
            run = ""
            for token in tokens[first:]:
                if len(run := run + token) > self._longest_word:
                    break
                if run in self._words:
                    return self._words[run]
        return None

    def _search(self, pattern: "regex.Pattern[str]", text: str) -> "regex.Match[str] | None":
        now_s, started_s = time.monotonic(), time.thread_time()
        self._credit_s = min(PATTERN_BURST_S, self._credit_s + PATTERN_SHARE * (now_s - self._credited_s))
        self._credited_s = now_s
        try:
            # Out of credit, it still gets enough for any ordinary text, so that one sign cannot hide the next.
            return pattern.search(text, timeout=PATTERN_S if self._credit_s > 0 else PATTERN_S / 50)
        except (TimeoutError, MemoryError):
            self.slow_matches += 1
            return None
        finally:
            self._credit_s = max(-PATTERN_S, self._credit_s - (time.thread_time() - started_s))
