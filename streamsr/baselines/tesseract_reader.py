"""Reads lines with Tesseract, all that are due in one call."""

import math
from collections import deque
from functools import partial
from itertools import islice

from streamsr.baselines.page import printed
from streamsr.baselines.tesseract import Tesseract, Transcript
from streamsr.baselines.vote import VOTERS, vote
from streamsr.core.geometry import Pixels
from streamsr.recognize.verdict import NO_TEXT, Seen, Verdict
from streamsr.sightings.examine import DOUBT_SCORE, TEXT_SCORE, Examiner, Located, Reader, Shared
from streamsr.track.track import Track

LOOKS_EVERY_S, MAX_LOOKS = 0.2, 96
CAP_ROWS = ((20, 28), (24, 33))
"""A look reads the line at two sizes, and the next at two others, so that the voters seldom share a mistake."""
CLEAR_SCORE, UPRIGHT_SCORE = 0.8, 0.3
"""Until a line has been read this well it is also tried upside down. A level line must read this much better so."""


def tesseract_reader(language: str) -> Reader:
    return Reader(partial(_TesseractExaminer, _Batch(Tesseract(language))), LOOKS_EVERY_S, MAX_LOOKS)


class _Batch:
    """Gathers the lines' pages, and reads them all when the first is asked for."""

    def __init__(self, tesseract: Tesseract) -> None:
        self._tesseract = tesseract
        self._waiting: dict[Examiner, list[Pixels]] = {}
        self._read: dict[Examiner, list[Transcript]] = {}

    def add(self, owner: Examiner, pages: list[Pixels]) -> None:
        self._waiting[owner] = pages

    def take(self, owner: Examiner) -> list[Transcript]:
        if owner in self._waiting:
            waiting, self._waiting = self._waiting, {}
            transcripts = iter(self._tesseract.read([page for pages in waiting.values() for page in pages]))
            self._read = {one: list(islice(transcripts, len(pages))) for one, pages in waiting.items()}
        return self._read.pop(owner)


class _TesseractExaminer(Examiner):
    def __init__(self, batch: _Batch, track: Track, dark: bool, shared: Shared) -> None:
        super().__init__(track, dark, shared)
        self._batch = batch
        self._found: Located | None = None
        self._transcripts: deque[Transcript] = deque(maxlen=VOTERS)
        self._way_known = False

    def prepare(self) -> None:
        self._found = self._locate()
        if self._found:
            line, (small, large) = self.track.line, CAP_ROWS[self.looks % 2]
            ways = [(line, small), (line, large)] + ([] if self._way_known else [(line.turned(), large)])
            self._batch.add(self, [printed(self._found.image.sharp, box, self.dark, rows) for box, rows in ways])
            self._shared.stats.readings += len(ways)

    def look(self, last: bool = False) -> Verdict:
        track, found = self.track, self._found
        latest = self._right_way_up(self._batch.take(self)) if found else []
        if not found or found.score - DOUBT_SCORE * (1 - max(one.score for one in latest)) < TEXT_SCORE:
            self._transcripts.clear()
            return NO_TEXT
        self._transcripts += latest
        view = Seen(track.best_height_px, found.score, track.window.offsets)
        self._regrid()
        return vote(self._transcripts, view, self._shared.formats)

    def _right_way_up(self, transcripts: list[Transcript]) -> list[Transcript]:
        """Turn the line over if it reads better so."""
        as_it_lies, turned = transcripts[:2], transcripts[2:]
        if not turned:
            return as_it_lies
        score = max(one.score for one in as_it_lies)
        lead = turned[0].score - score - UPRIGHT_SCORE * math.cos(self.track.box.angle)
        self._way_known = max(score, turned[0].score) > CLEAR_SCORE and abs(lead) > UPRIGHT_SCORE
        if lead <= 0 or turned[0].score < CLEAR_SCORE:
            return as_it_lies
        self.track.line = self.track.line.turned()
        self._transcripts.clear()
        return turned
