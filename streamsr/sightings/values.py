"""Turns a camera's named boxes into time series."""

import math
from collections.abc import Mapping
from functools import cached_property

from rapidfuzz.distance import LCSseq

from streamsr.config.camera import ValueConfig
from streamsr.core.frame import Frame
from streamsr.core.stats import Stats
from streamsr.events import UNREADABLE_S, Value
from streamsr.inference.ppocr import PPOCR
from streamsr.recognize.number import SURE_FROM, Number, NumberReader
from streamsr.sightings.display import Display, in_pixels, picture_of

PART_HOLDS_S = 1.5
"""A number that is the last one with a part missing must last this long, as that part may only be dark or covered."""
EVENT_EVERY_S, EVENTS_AT_ONCE = 1.0, 4
"""A value that changes faster than this gives only its latest."""
COUNTER_RESET_S = 600.0
"""A counter that reads lower for this long has been replaced, or has rolled over, or was misread before."""


def _is_part(part: str, whole: str) -> bool:
    return len(part) < len(whole) and LCSseq.similarity(part, whole) == len(part)


class Series:
    """A series decides which readings of one box are values, and which of those are published."""

    def __init__(self, name: str, config: ValueConfig, now_s: float) -> None:
        self._name, self._config = name, config
        self._shown: Number | None = None
        """What the box shows now, if that is sure."""
        self._accepted: Number | None = None
        self._published: Value | None = None
        self._shown_from_s = self._known_s = self._credited_s = now_s
        self._credit = float(EVENTS_AT_ONCE)
        self._lower_from_s = math.inf

    def note(self, number: Number | None, now_s: float) -> bool:
        """Takes a new reading of the box. Returns whether it is sure."""
        config, old = self._config, self._accepted
        low, high = -math.inf if config.min is None else config.min, math.inf if config.max is None else config.max
        if number and old and config.counter and number.confidence < SURE_FROM:
            # While the last drum turns, the others still show the old value.
            number = old if number.digits.startswith(old.digits[:-1]) and len(old.digits) > 2 else None
        sure = number if number and number.confidence >= SURE_FROM and low <= number.value <= high else None
        if not (sure and self._shown and sure.value == self._shown.value):
            self._shown_from_s = now_s
        self._shown = sure
        return sure is not None

    def event(self, frame: Frame) -> Value | None:
        now_s, last = frame.pts_s, self._published
        if self._shown and self._is_believed(self._shown, now_s):
            self._accepted, self._known_s = self._shown, now_s
        number = self._accepted if now_s - self._known_s < UNREADABLE_S else None
        if number is None and now_s - self._known_s < UNREADABLE_S:
            return None
        if last and last.value == (number.value if number else None):
            return None
        self._credit = min(self._credit + (now_s - self._credited_s) / EVENT_EVERY_S, EVENTS_AT_ONCE)
        self._credited_s = now_s
        if self._credit < 1:
            return None
        self._credit -= 1
        value, text, confidence = (
            (number.value, number.text, round(number.confidence, 3)) if number else (None, "", 0.0)
        )
        self._published = Value(self._name, value, text, self._config.unit, confidence, frame.index, round(now_s, 3))
        return self._published

    def _is_believed(self, number: Number, now_s: float) -> bool:
        if not (old := self._accepted) or number is old:
            return True
        if self._config.counter:
            self._lower_from_s = min(self._lower_from_s, now_s) if number.value < old.value else math.inf
            return number.value >= old.value or now_s - self._lower_from_s > COUNTER_RESET_S
        return not _is_part(number.text, old.text) or now_s - self._shown_from_s >= PART_HOLDS_S


class Values:
    """This reads the named values of one source."""

    def __init__(self, configs: Mapping[str, ValueConfig], second_reader: PPOCR | None, stats: Stats) -> None:
        self._configs, self._second_reader, self._stats = configs, second_reader, stats
        self.faults: list[str] = []
        """Problems with the boxes that the user should be told of."""
        self._series: dict[str, Series] = {}
        self._displays: dict[str, Display] = {}
        self._shape: tuple[int, ...] = ()

    @cached_property
    def _reader(self) -> NumberReader:
        """Most sources have no value, and never need it."""
        return NumberReader(self._second_reader)

    def update(self, frame: Frame) -> list[Value]:
        if frame.luma.shape != self._shape:
            self._begin(frame)
        for name, display in self._displays.items():
            if (picture := display.update(frame)) is not None:
                self._stats.readings += 1
                number = self._reader.read(picture, self._configs[name])
                is_sure = self._series[name].note(number, frame.pts_s)
                display.contrast = number.contrast if number and is_sure else None
        return [event for series in self._series.values() if (event := series.event(frame))]

    def finish(self) -> None:
        """The next frame starts afresh, and each value is published again."""
        self._series, self._shape = {}, ()

    def read_box(self, frame: Frame, box: list[float]) -> str | None:
        """Returns the number that any box shows in this frame, if that is sure."""
        place = in_pixels(box, frame.luma.shape)
        number = place and self._reader.read(picture_of(frame, place), ValueConfig.model_construct(box=box))
        return number.text if number and number.confidence >= SURE_FROM else None

    def _begin(self, frame: Frame) -> None:
        rows, columns = self._shape = frame.luma.shape
        boxes = {name: in_pixels(config.box, self._shape) for name, config in self._configs.items()}
        self._displays = {name: Display(box, frame) for name, box in boxes.items() if box}
        self.faults = [
            f"the box of {name} lies outside the {columns}x{rows} picture" for name in boxes if not boxes[name]
        ]
        for name, config in self._configs.items():
            self._series.setdefault(name, Series(name, config, frame.pts_s)).note(None, frame.pts_s)
