"""How detections are matched to lines, how rivals are judged, and when two readings are of one text."""

from dataclasses import replace

import numpy as np
import pytest

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box
from streamsr.detect.net import Detection
from streamsr.recognize.reader import LineReader
from streamsr.recognize.reading import Reading
from streamsr.sightings import association, identity
from streamsr.sightings.clock import time_shown
from streamsr.sightings.line import Line
from streamsr.track.track import Track

PICTURE = np.random.default_rng(0).integers(0, 256, (300, 600), np.uint8)
PLATE = Box(100, 150, 70, 10)


class NoReader(LineReader):
    def read(self, cut, last):
        raise AssertionError("association must not read")


def line(box=PLATE, text="AB12 CDE", confidence=0.99, born_s=0.0, velocity=None, reads=3):
    track = Track(box, Frame(PICTURE, 0, born_s))
    if velocity:
        track.motion.update((0.2 * velocity[0], 0.2 * velocity[1]), 0.2, 0.2)
    made = Line(track, NoReader(track, True, None))
    made.reading, made.reader.reads = Reading(text, confidence, len(text.replace(" ", ""))), reads
    return made


def test_a_detection_goes_to_the_line_whose_motion_predicts_it():
    mover, bystander = line(velocity=(800, 0)), line(replace(PLATE, x=250), velocity=(0, 0))
    assert association.best_match(replace(PLATE, x=295), [bystander, mover], 0.25) is mover


@pytest.mark.parametrize("change", [{"height": 20}, {"length": 30}, {"angle": 1.2}, {"y": 250}])
def test_a_detection_of_another_size_direction_or_place_matches_nothing(change):
    assert association.best_match(replace(PLATE, **change), [line(velocity=(0, 0))], 0.25) is None


def test_only_a_longer_detection_is_a_rival_to_a_readable_line_and_only_once():
    held, longer = line(), Detection(PLATE.lengthened(2, 0), 0.9, True)
    for box in (PLATE, PLATE.lengthened(0.3, 0), PLATE.lengthened(-3, 0)):
        assert association.is_explained(Detection(box, 0.9, True), held, PLATE, 1.0)
    assert not association.is_explained(longer, held, PLATE, 1.0)
    held.tried.append(association.extent(PLATE, longer.box))
    assert association.is_explained(longer, held, PLATE, 1.0)


def test_a_whole_line_beats_its_surer_piece_and_the_older_wins_a_tie():
    piece, whole = line(text="55688", confidence=0.999), line(text="NY 55688", confidence=0.6, born_s=1)
    assert association.loser(piece, whole) is piece
    twin = line(text="55688", confidence=0.9999, born_s=1)
    assert association.loser(twin, piece) is twin


def test_a_young_rival_that_reads_more_has_time_to_catch_up():
    older = line(text="55688")
    assert association.loser(older, line(text="NY 55688", confidence=0.01, born_s=1, reads=1)) is None
    assert association.loser(older, rival := line(text="NY 55688", confidence=0.01, born_s=1)) is rival


def test_a_line_goes_on_only_where_a_longer_one_of_its_size_lies_on_it():
    assert association.goes_on(PLATE, PLATE.lengthened(0, 1))
    others = PLATE.lengthened(0.3, 0.3), PLATE.lengthened(-2, 0), PLATE.lengthened(0, 1).shifted(0, 20)
    assert not any(association.goes_on(PLATE, box) for box in (*others, PLATE.lengthened(3, 3).taller(3)))


def test_lines_of_different_heights_are_not_joined():
    joined, left = line(Box(150, 150, 170, 14), "HOME 5:18"), line(Box(100, 150, 70, 10), "HOME")
    assert association.are_apart(joined, [left, line(Box(190, 150, 90, 20), "5:18")])
    assert not association.are_apart(joined, [left, line(Box(190, 150, 90, 10), "5:18")])


def test_an_unsure_part_counts_if_the_joined_line_reads_it_alike():
    joined, left = line(Box(150, 150, 170, 14), "HOME 5:18"), line(Box(100, 150, 70, 10), "HOME")
    for text, apart in (("5:18", True), ("S:78", False)):
        right = line(Box(190, 150, 90, 20), text)
        right.reading = Reading(text, 0.05, 2.8)
        assert association.are_apart(joined, [left, right]) is apart


@pytest.mark.parametrize(
    "part, expected",
    [("ROCERIES", True), ("GROCE", True), ("GROCF", True), ("GRO IES", True), ("GROCERIES", False), ("ORES", False)],
)
def test_a_part_may_be_misread_only_at_its_cut(part, expected):
    assert identity.is_part(Reading(part, 0.99), Reading("GROCERIES", 0.99)) is expected


def test_a_part_lies_where_it_did_in_the_whole():
    part, whole = Reading("ALARM", 0.99), Reading("NO FIRE ALARM", 0.99)
    box = Box(100, 50, 110, 10)
    assert identity.lies_as_part(part, box.lengthened(-6, 0), whole, box)
    assert not identity.lies_as_part(part, box.lengthened(0, -6), whole, box)


def test_trusted_readings_that_differ_are_two_texts():
    assert not identity.may_be_one_text(Reading("AB12 CDE", 0.9), Reading("AB12 CDF", 0.9), same_place=True)
    assert identity.may_be_one_text(Reading("AB12 CDE", 0.3), Reading("AB12 CDF", 0.9), same_place=False)


@pytest.mark.parametrize(
    "text, shown",
    [
        ("2031-04-17 09:26:50", (1610, 1)),
        ("17.04.2031 09.26.50", (1610, 1)),
        ("20310417 092650", (1610, 1)),
        ("Apr 17, 2031 9:26 AM", (1560, 60)),
        ("TANK 1: 45", None),
        ("14:35", None),
        ("092650", None),
    ],
)
def test_a_time_needs_its_seconds_or_a_date(text, shown):
    assert time_shown(text) == shown


def test_a_small_character_lies_within_a_readable_line_but_not_beside_it():
    plate = line(Box(100, 150, 140, 27), "6 5384", 0.85)
    stacked, beside = line(Box(65, 157, 10, 10), "B"), line(Box(185, 157, 10, 10), "B")
    lines = [plate, stacked, beside]
    assert [association.lies_within(one, lines) for one in lines] == [False, True, False]
    plate.reading = Reading("6 5384", 0.1, 0.5)
    assert not association.lies_within(stacked, lines)
