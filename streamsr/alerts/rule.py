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
from streamsr.events import Passage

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
        own = {one: cameras[one] for one in config.cameras or cameras}
        if config.through and not any(set(config.through) <= camera.zones.keys() for camera in own.values()):
            raise InputError(f"rules.{name}.through: none of its cameras has all of these zones")
        self._with_plates = {one for one, camera in own.items() if camera.plates}
        self.value_cameras = [one for one, camera in own.items() if config.value in camera.values]
        """These cameras have the value that it is about."""
        if config.value is not None and not self.value_cameras:
            raise InputError(f"rules.{name}.value: none of its cameras has a value named {config.value}")
        path = config.watchlist or config.unlisted
        if path and config.through and not self._with_plates:
            raise InputError(f"rules.{name}: a list with `through` is about plates; give its camera `plates`")
        self.watchlist = Watchlist(path, config.column, config.header_row) if path else None
        self._pattern = regex.compile(config.pattern) if config.pattern else None
        self._words = {normalized_text(word): word for word in config.words or ()}
        self._longest_word = max(map(len, self._words), default=0)
        self._hours = [Hours.parse(span) for span in config.hours]
        self._credit_s, self._credited_s = PATTERN_BURST_S, time.monotonic()

    def applies(self, camera: str, local: datetime) -> bool:
        cameras = self.config.cameras
        return (not cameras or camera in cameras) and (not self._hours or any(h.holds(local) for h in self._hours))

    def is_about_passages(self, camera: str) -> bool:
        return bool(self.config.through or (self.watchlist and camera in self._with_plates))

    def is_listed(self, text: str, country: str | None = None) -> bool:
        return bool(self.watchlist and self.watchlist.find(text, self.config.near, country))

    def match_passage(self, passage: Passage) -> dict[str, Any] | None:
        """Returns the alert's fields for the match, if the passage meets every condition so far."""
        config, entered = self.config, iter(passage.zones)
        if not all(zone in entered for zone in config.through or ()):
            return None
        if config.zones and set(config.zones).isdisjoint(passage.zones):
            return None
        if not self.watchlist:
            texts = [passage.text], *([line["text"]] for line in passage.lines), [one["text"] for one in passage.lines]
            return next(filter(None, (self.match(*lines) for lines in texts)), None)
        if passage.plate is None or (config.unlisted and self.is_listed(passage.plate, passage.country)):
            return None
        return self.match(passage.plate, country=passage.country)

    def match(self, *lines: str, country: str | None = None) -> dict[str, Any] | None:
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
            about["value"] = next(filter(self.passes, values), None)
            if about["value"] is None:
                return None
        if config.watchlist and self.watchlist:
            if not (listed := self.watchlist.find(text, config.near, country)):
                return None
            about |= listed._asdict()
        return about

    def passes(self, number: float) -> bool:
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
