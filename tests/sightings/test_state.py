"""A line's states, and when it is read."""

from itertools import product

import pytest

from streamsr.recognize.reading import NO_TEXT, Reading
from streamsr.sightings.schedule import FIRST_READS, ReadSchedule
from streamsr.sightings.state import Facts, State, next_state
from streamsr.simulate.clips import sign_scene
from tests.filming import tracked

ALL_FACTS = [Facts(*flags) for flags in product((False, True), repeat=5)]
FRESH = Facts(expired=False, visible=True, sure=False, promising=True, has_text=False)


@pytest.mark.parametrize(
    "changes, state",
    [
        ({}, State.TENTATIVE),
        ({"has_text": True}, State.TENTATIVE),
        ({"has_text": True, "sure": True}, State.CONFIRMED),
        ({"has_text": True, "promising": False}, State.DOUBTFUL),
        ({"promising": False}, State.REJECTED),
        ({"has_text": True, "sure": True, "visible": False}, State.LOST),
        ({"visible": False, "expired": True}, State.ENDED),
    ],
)
def test_the_facts_decide_the_state(changes, state):
    assert next_state(State.TENTATIVE, FRESH._replace(**changes)) is state


def test_a_lost_line_that_is_found_is_what_it_was():
    assert next_state(State.LOST, FRESH._replace(sure=True, has_text=True)) is State.CONFIRMED


def test_an_ended_line_stays_ended():
    assert {next_state(State.ENDED, facts) for facts in ALL_FACTS} == {State.ENDED}


def reads_allowed(height_px, reading):
    *_, (_, track) = tracked(sign_scene(["KX64 PRT"], height_px), 3)
    schedule, count = ReadSchedule(track), 0
    while schedule.promising:
        schedule.note_read(reading, cut=False, now_s=0.0)
        count += 1
    return count


def test_reads_go_where_they_could_change_a_decision():
    poor, fair = Reading("KX64", 0.005), Reading("KX64", 0.6)
    assert reads_allowed(12, NO_TEXT) == reads_allowed(12, poor) == 1
    assert reads_allowed(3, NO_TEXT) == 2
    assert reads_allowed(12, poor) < reads_allowed(5, poor) < reads_allowed(3, poor) < FIRST_READS
    assert reads_allowed(3, fair) == FIRST_READS


def test_legible_text_is_read_at_once_and_small_text_after_three_frames():
    def first_due(height_px):
        steps = tracked(sign_scene(["KX64 PRT"], height_px), 5)
        return next(index for index, track in steps if ReadSchedule(track).urgency(index / 25) >= 1)

    assert (first_due(12), first_due(4)) == (1, 2)
