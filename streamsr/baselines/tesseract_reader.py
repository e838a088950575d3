"""Reads lines with Tesseract, all that are due in one call."""

import math
from collections import deque
from functools import partial
from itertools import islice

from streamsr.baselines.page import printed
from streamsr.baselines.tesseract import Tesseract, Transcript
from streamsr.baselines.vote import VOTERS, vote
from streamsr.core.geometry import Pixels
from streamsr.recognize.reader import DOUBT_SCORE, TEXT_SCORE, LineReader, Recognizer, Shared
from streamsr.recognize.reading import NO_TEXT, Reading
from streamsr.track.track import Track

READS_EVERY_S, MAX_READS = 0.2, 96
CAP_ROWS = ((20, 28), (24, 33))
"""A read shows the line at two sizes, and the next at two others, so that the voters seldom share a mistake."""
CLEAR_SCORE, UPRIGHT_SCORE = 0.8, 0.3
"""Until a line has been read this well it is also tried upside down. A level line must read this much better so."""


def tesseract_recognizer(language: str) -> Recognizer:
    return Recognizer(partial(_TesseractReader, _Batch(Tesseract(language))), READS_EVERY_S, MAX_READS)


class _Batch:
    """This gathers the lines' pages, and reads them all when the first is asked for."""

    def __init__(self, tesseract: Tesseract) -> None:
        self._tesseract = tesseract
        self._waiting: dict[LineReader, list[Pixels]] = {}
        self._read: dict[LineReader, list[Transcript]] = {}

    def add(self, owner: LineReader, pages: list[Pixels]) -> None:
        self._waiting[owner] = pages

    def take(self, owner: LineReader) -> list[Transcript]:
        if owner in self._waiting:
            waiting, self._waiting = self._waiting, {}
            transcripts = iter(self._tesseract.read([page for pages in waiting.values() for page in pages]))
            self._read = {one: list(islice(transcripts, len(pages))) for one, pages in waiting.items()}
        return self._read.pop(owner)


class _TesseractReader(LineReader):
    def __init__(self, batch: _Batch, track: Track, dark: bool, shared: Shared) -> None:
        super().__init__(track, dark, shared)
        self._batch = batch
        self._transcripts: deque[Transcript] = deque(maxlen=VOTERS)
        self._way_known = False

    def prepare(self) -> None:
        super().prepare()
        if self.looks_like_text and self._straight:
            (line, dark, *_), (small, large) = self.framing, CAP_ROWS[self.reads % 2]
            ways = [(line, small), (line, large)] + ([] if self._way_known else [(line.turned(), large)])
            self._batch.add(self, [printed(self._straight.sharp, box, dark, rows) for box, rows in ways])
            self._shared.stats.readings += len(ways)

    def read(self, cut: bool, last: bool) -> Reading:
        latest = self._right_way_up(self._batch.take(self)) if self.looks_like_text else []
        if not latest or self.score - DOUBT_SCORE * (1 - max(one.score for one in latest)) < TEXT_SCORE:
            self._transcripts.clear()
            return NO_TEXT
        self._transcripts += latest
        return vote(self._transcripts, self._conditions(cut), self._shared.formats)

    def _right_way_up(self, transcripts: list[Transcript]) -> list[Transcript]:
        """Turn the line over if it reads better so."""
        as_it_lies, turned = transcripts[:2], transcripts[2:]
        if not turned:
            return as_it_lies
        score = max(one.score for one in as_it_lies)
        lead = turned[0].score - score - UPRIGHT_SCORE * math.cos(self._track.box.angle)
        self._way_known = max(score, turned[0].score) > CLEAR_SCORE and abs(lead) > UPRIGHT_SCORE
        if lead <= 0 or turned[0].score < CLEAR_SCORE:
            return as_it_lies
        self.framing = self.framing._replace(box=self.framing.box.turned())
        self._transcripts.clear()
        return turned
