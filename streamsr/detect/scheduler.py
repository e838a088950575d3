"""Chooses where the detector searches: first what is new, then text that has swayed, then the rest in a slow sweep."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Matrix, Pixels
from streamsr.core.kernel import kernel
from streamsr.core.stats import Shed, Stats
from streamsr.core.zones import CELL, Area, Cells
from streamsr.detect.change import NEW, STILL, SWAYED, Background, Changes
from streamsr.detect.net import Detection, DetectorNet
from streamsr.detect.search import Rectangle, Search
from streamsr.detect.second import SecondDetector

POLL_S = 0.13
SWEPT_AT_FIRST = 2.5e6
FIRST_PIXELS, PIXELS_AT_ONCE = 3e6, 0.8e6
"""The most that the net searches in the first frame, which takes in a 1080p picture, and in a later one."""
BAND_CELLS, MAX_GAP_CELLS, TEXT_REACH_CELLS = 6, 1, 2
LEVEL_STEP, MIN_LEVEL_SIDE = 3, 11
COARSE_FROM_PX = 12
SHED_SHARE = 1 / 3
FREE_SEARCHES, BUSY_EVERY_S, TEXT_HOLDS_S = 4, 1.0, 3600.0
"""A cell that keeps changing, as leaves do, is searched so many times at the full rate, and then this often. It keeps
the full rate for this long after a line has been read near it."""
CALL_PIXELS = 3000
"""A call of the net costs as much as this many more pixels would."""


@dataclass(slots=True)
class _Budget:
    """This limits the search of the cells in one state, or in a more urgent one."""

    state: int
    pixels_per_s: float
    most: float
    soonest_s: float
    """A cell is searched again no sooner than this."""
    credit: float = math.inf


def _budgets(first_pixels: float) -> list[_Budget]:
    """Each starts with its most, so at first the picture is searched several times: faint lines come and go."""
    return [
        _Budget(NEW, 1.5e6, first_pixels, 0.25),
        _Budget(SWAYED, 6e4, 6e5, 0.25),
        _Budget(STILL, 4e4, SWEPT_AT_FIRST, 0.12),
    ]


@kernel("f8[:, ::1](b1[:, ::1], f8[:, ::1])")
def _rectangles(due: Cells, searched_s: Matrix) -> Matrix:
    """Covers the due cells with rectangles no higher than a band: the oldest search, top, bottom, left, right."""
    rows, columns = due.shape
    found, count = np.empty((due.sum(), 5)), 0
    for top in range(rows if len(found) else 0):
        for first in range(columns):
            if not due[top, first]:
                continue
            bottom, left, right, grown = top + 1, first, first + 1, True
            while grown:
                before = bottom, left, right
                while right < columns and due[top:bottom, right : right + MAX_GAP_CELLS + 1].any():
                    right += 1
                while left > 0 and due[top:bottom, max(0, left - MAX_GAP_CELLS - 1) : left].any():
                    left -= 1
                if bottom < min(rows, top + BAND_CELLS) and due[bottom, left:right].any():
                    bottom += 1
                grown = before != (bottom, left, right)
            oldest_s = searched_s[top, first]
            for row in range(top, bottom):
                for column in range(left, right):
                    oldest_s = min(oldest_s, searched_s[row, column]) if due[row, column] else oldest_s
                    due[row, column] = False
            for field, value in enumerate((oldest_s, float(top), float(bottom), float(left), float(right))):
                found[count, field] = value
            count += 1
    return found[:count]


class _Level:
    """The cells of one level of the pyramid."""

    def __init__(self, shrink: int, area: Area, shape: tuple[int, ...]) -> None:
        self.shrink = shrink
        self._shape = tuple(-(-max(1, side // shrink) // CELL) for side in shape)
        self._least_cells = max(1, shrink**2 // 25)
        """Large text changes many of the picture's cells."""
        self._wanted: Cells = self._counted(area.cells) > 0
        self.states: Pixels = NEW * self._wanted.astype(np.uint8)
        self._has_text = np.zeros(self._shape, np.bool_)
        self._background = Background(area.cells.shape)
        self._searched_s, self._near_s = np.full(self._shape, -1e9), np.full(self._shape, -1e9)
        """When each cell was last searched, and when it or a neighbour was. What moves is soon in the next cell."""
        self._paid_s, self._text_s = np.full(self._shape, -1e9), np.full(self._shape, -1e9)
        """When each cell will have paid off its searches, at one in BUSY_EVERY_S, and when text was last near it."""

    def note(self, changes: Pixels, new: int) -> None:
        if self.shrink == 1:
            np.maximum(self.states, changes * (self._has_text | (changes == NEW)), out=self.states)
        elif new >= self._least_cells:
            self.states[self._counted(changes == NEW) >= self._least_cells] = NEW

    def pass_over_background(self, thumbnail: Pixels) -> None:
        if (new := self.states == NEW).any():
            self.states[new & (self._counted(self._background.differs(thumbnail)) < self._least_cells)] = STILL

    def renew(self, box: Box) -> None:
        cells = self._cells(box)
        self._background.forget(self._in_picture(cells))
        self.states[cells], self._paid_s[cells] = NEW * self._wanted[cells], -1e9

    def due(self, budget: _Budget, now_s: float) -> Iterator[tuple[float, tuple[slice, slice]]]:
        """Rectangles of cells, each after the time of the oldest search of any of them."""
        if budget.state > STILL and self.states.max() < budget.state:
            return
        latest_s = now_s - budget.soonest_s * (1 + math.log(self.shrink))
        last_s = self._near_s if budget.state == NEW else self._searched_s
        due = (self.states >= budget.state) & self._wanted & (last_s <= latest_s)
        if budget.state == NEW:
            due &= self._paid_s <= now_s + (FREE_SEARCHES - 1) * BUSY_EVERY_S
        found = _rectangles(due, self._searched_s)
        for searched_s, top, bottom, left, right in found.tolist():
            yield searched_s, (slice(int(top), int(bottom)), slice(int(left), int(right)))

    def mark_searched(self, cells: tuple[slice, slice], found: list[Detection], now_s: float) -> None:
        self.states[cells], self._searched_s[cells], self._has_text[cells] = STILL, now_s, False
        rows, columns = (slice(max(0, span.start - 1), span.stop + 1) for span in cells)
        self._near_s[rows, columns] = now_s
        paid_s = np.clip(self._paid_s[cells], now_s, now_s + (FREE_SEARCHES - 1) * BUSY_EVERY_S) + BUSY_EVERY_S
        self._paid_s[cells] = np.where(self._text_s[cells] > now_s - TEXT_HOLDS_S, now_s, paid_s)
        for one in found:
            self._has_text[self._cells(one.box)] = True

    def note_text(self, box: Box, now_s: float) -> None:
        near = self._cells(box, TEXT_REACH_CELLS)
        self._text_s[near] = self._paid_s[near] = now_s

    def learn_background(
        self, cells: tuple[slice, slice], found: list[Detection], thumbnail: Pixels, still: Cells
    ) -> None:
        self._background.learn(self._in_picture(cells), thumbnail, still)
        for one in found:
            self._background.forget(self._in_picture(self._cells(one.box)))

    def _in_picture(self, cells: tuple[slice, slice]) -> tuple[slice, slice]:
        rows, columns = (slice(self.shrink * span.start, self.shrink * span.stop) for span in cells)
        return rows, columns

    def _cells(self, box: Box, margin: int = 0) -> tuple[slice, slice]:
        left, top, right, bottom = (max(0, side) // (self.shrink * CELL) for side in Rectangle.around(box))
        return slice(max(0, top - margin), bottom + 1 + margin), slice(max(0, left - margin), right + 1 + margin)

    def _counted(self, cells: Cells) -> np.ndarray:
        """How many of the picture's cells are set in each of the level's."""
        if self.shrink == 1:
            return cells
        rows, columns = (self.shrink * np.arange(side) for side in self._shape)
        return np.add.reduceat(np.add.reduceat(cells, rows, 0, np.int32), columns, 1)


class SearchScheduler:
    """This runs our detector on a budget over a pyramid of frames of one size, and the second detector beside it.

    If it is `thorough`, the whole of the first frame is searched, however large.
    """

    def __init__(
        self,
        nets: tuple[DetectorNet, DetectorNet],
        stats: Stats,
        first: Frame,
        area: Area,
        second: SecondDetector | None,
        thorough: bool,
    ) -> None:
        self._nets, self._second, self._stats, shape = nets, second, stats, first.luma.shape
        """The first net searches the picture at its own size, and the second the shrunken levels."""
        self._changes = Changes(area, first.luma, first.pts_s)
        self._levels = [_Level(1, area, shape)]
        while min(shape) // (shrink := LEVEL_STEP * self._levels[-1].shrink) >= MIN_LEVEL_SIDE:
            self._levels.append(_Level(shrink, area, shape))
        self._first_pixels = max(FIRST_PIXELS, 2 * first.luma.size * thorough)
        self._budgets = _budgets(self._first_pixels)
        self._polled_s = first.pts_s - 2 * POLL_S
        self._polls = self._spent = 0
        """`_spent` is the cost of all searches so far, in pixels."""

    def detect(self, frame: Frame, again: Iterable[Box] = (), shed: Shed = Shed.NOTHING) -> list[Detection]:
        for box in again:
            for level in self._levels[:2]:
                if level.shrink == 1 or box.height > COARSE_FROM_PX:
                    level.renew(box)
        elapsed_s = frame.pts_s - self._polled_s
        if elapsed_s < POLL_S:
            return []
        self._polled_s, self._polls = frame.pts_s, self._polls + 1
        changes = self._changes.since_last(frame.luma, frame.pts_s)
        if changes.any():
            new = int(np.count_nonzero(changes == NEW))
            for level in self._levels:
                level.note(changes, new)
                level.pass_over_background(self._changes.thumbnail)
        at_once = max(PIXELS_AT_ONCE, elapsed_s * self._budgets[0].pixels_per_s)
        until = self._spent + (self._first_pixels if self._polls == 1 else at_once)
        found = self._second.detect(frame, changes == NEW, shed) if self._second else []
        for budget in self._budgets:
            if shed >= Shed.SWEEP and budget.state < NEW:
                self._stats.shed_sweeps += budget.state == STILL
                continue
            share = SHED_SHARE if shed >= Shed.SOLVES else 1
            budget.credit = min(budget.credit + share * budget.pixels_per_s * elapsed_s, budget.most)
            if budget.credit > 0:
                found += self._spend(budget, frame, until, changes != NEW)
        return found

    def note_text(self, box: Box) -> None:
        for level in self._levels:
            level.note_text(box, self._polled_s)
        if self._second:
            self._second.reward()

    def _spend(self, budget: _Budget, frame: Frame, until: float, still: Cells) -> list[Detection]:
        due = [(when_s, level, cells) for level in self._levels for when_s, cells in level.due(budget, frame.pts_s)]
        found = []
        for _, level, (rows, columns) in sorted(due, key=lambda one: one[0]):
            if budget.credit <= 0 or self._spent >= until:
                break
            search = Search(self._nets[level.shrink > 1], frame, level.shrink, self._polls % 2 == 0)
            lines = search.lines(Rectangle(*(CELL * k for k in (columns.start, rows.start, columns.stop, rows.stop))))
            level.mark_searched((rows, columns), lines, frame.pts_s)
            level.learn_background((rows, columns), lines, self._changes.thumbnail, still)
            cost = search.pixels + CALL_PIXELS * search.calls
            budget.credit, self._spent = budget.credit - cost, self._spent + cost
            self._stats.searched_pixels += search.pixels
            found += lines
        return found
