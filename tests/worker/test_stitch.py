"""Parts of one file, first with real workers and then with scripted ones."""

from dataclasses import replace

import pytest

from streamsr.config.camera import CameraConfig
from streamsr.events import Passage, TextEvent, Value
from streamsr.simulate.codec import write_clip
from streamsr.worker import parts, pool
from streamsr.worker.job import Job
from streamsr.worker.parts import Part
from streamsr.worker.protocol import Outcome, Progress, Report
from streamsr.worker.stitch import Stitcher
from tools.rig.clips import YARD_FPS, YARD_SIGNS, yard_pictures


@pytest.fixture(scope="module")
def pictures():
    return yard_pictures()


@pytest.mark.parametrize("name", ["yard.mp4", "yard.ts"])
def test_a_file_in_parts_gives_each_sighting_once(pictures, tmp_path, monkeypatch, name):
    write_clip(tmp_path / name, pictures, fps=YARD_FPS)
    monkeypatch.setattr(parts, "SHORTEST_S", 5)
    monkeypatch.setattr(pool, "cores", lambda: 2)
    job, done = Job(CameraConfig(url=str(tmp_path / name)), realtime=False, workers=3, weight=100), []
    with pool.WorkerPool([job], done.append) as files:
        reports = [report for reports in files for report in reports]
    assert [report.outcome.reached_end for report in reports if report.outcome] == [False, False, True]
    assert done == sorted(done)
    assert done[-1] == pytest.approx(100, abs=1)
    events = stitched(reports)
    began = {event.id: event.text for event in events if event.type == "text.new"}
    ends = [event for event in events if event.type == "text.end"]
    assert (
        sorted(began.values()) == sorted(began[event.id] for event in ends) == sorted(text for text, *_ in YARD_SIGNS)
    )
    for end, (_, first_s, until_s, *_) in zip(
        sorted(ends, key=lambda one: (one.text, one.pts)), sorted(YARD_SIGNS), strict=True
    ):
        assert (end.first_seen, end.last_seen) == pytest.approx((first_s, until_s), abs=2.01 / YARD_FPS)
    assert all(event.frame == round(event.pts * YARD_FPS) for event in events)


@pytest.mark.parametrize(
    ("duration_s", "workers", "count"), [(3600, 1, 1), (119, 2, 1), (120, 2, 2), (3600, 2, 6), (86400, 4, 32)]
)
def test_parts_are_long_and_come_out_even(duration_s, workers, count):
    assert len(Part().split(Part().cuts(duration_s, workers))) == count


def stitched(reports):
    stitcher = Stitcher()
    steps = [*(step for report in reports for step in stitcher.add(report)), *stitcher.finish()]
    return [event for step in steps for event in step.events]


def script(sightings, others=()):
    """Two workers read 200 s, cut at 100 s, and each ends what is open a second after its last picture.

    A sighting is (worker, text, x, first seen, published, last seen, confidence). The others are (worker, time, event).
    """
    reports = []
    for worker, (start_s, end_s) in enumerate([(0, 100), (90, 200)]):
        for now_s in range(start_s, end_s + 2):
            events, is_last = [], now_s > end_s
            for number, (whose, text, x, first_s, published_s, last_s, sure) in enumerate(sightings):
                seen_s, corners = min(now_s, last_s), [[x, 0], [x + 40, 0], [x + 40, 8], [x, 8]]
                event = TextEvent(
                    "text.new", str(number), "B", seen_s, seen_s, text, sure, corners, 8, 9, first_s, seen_s
                )
                events += [event] * (whose == worker and now_s == published_s)
                events += [replace(event, type="text.end")] * (whose == worker and now_s == min(last_s + 5, end_s + 1))
            events += [event for whose, at_s, event in others if (whose, at_s) == (worker, now_s)]
            progress = Progress(min(now_s, end_s), min(now_s, end_s), 0, bool(worker) and now_s <= 100)
            outcome = Outcome(reached_end=bool(worker)) if is_last else None
            reports.append(Report(events, None, progress=progress, outcome=outcome))
    return stitched(reports)


def scripted(*sightings):
    events = script(sightings)
    ends = [event for event in events if event.type == "text.end"]
    assert sorted(one.id for one in events if one.type == "text.new") == sorted(one.id for one in ends)
    return sorted((event.text, event.first_seen, event.last_seen) for event in ends)


def test_a_faint_sign_that_the_next_worker_reads_late_is_one_sighting():
    assert scripted((0, "EXIT", 0, 0, 40, 100, 0.9), (1, "EXIT", 0, 150, 160, 200, 0.9)) == [("EXIT", 0, 200)]


def test_a_sighting_that_ends_or_is_published_at_the_cut_is_given_once():
    assert scripted((0, "EXIT", 0, 0, 1, 95, 0.9), (1, "EXIT", 0, 90, 91, 96, 0.9)) == [("EXIT", 0, 95)]
    assert scripted((0, "EXIT", 0, 99, 101, 100, 0.9), (1, "EXIT", 0, 99, 100, 120, 0.9)) == [("EXIT", 99, 120)]


def test_the_surer_of_two_readings_wins():
    for first, second, text in ((0.99, 0.9, "GATE 42"), (0.9, 0.99, "GATE 47")):
        found = scripted((0, "GATE 42", 0, 0, 1, 100, first), (1, "GATE 47", 0, 90, 91, 200, second))
        assert found == [(text, 0, 200)]


def test_texts_that_differ_in_time_or_place_stay_apart():
    changed = scripted((0, "86.1", 0, 0, 1, 99, 1), (1, "86.1", 0, 90, 91, 99, 1), (1, "86.4", 0, 100, 101, 200, 1))
    assert changed == [("86.1", 0, 99), ("86.4", 100, 200)]
    assert len(scripted((0, "BAY 11", 0, 0, 1, 100, 1), (1, "BAY 12", 90, 90, 91, 200, 1))) == 2
    assert len(scripted((0, "AB12 CDE", 0, 80, 81, 97, 1), (1, "AB12 CDE", 0, 105, 106, 110, 1))) == 2
    twins = [(0, "EXIT", 0, 0, 1, 100, 1), (0, "EXIT", 90, 50, 51, 100, 1)]
    twins += [(1, "EXIT", 90, 90, 91, 150, 1), (1, "EXIT", 0, 90, 91, 200, 1)]
    assert scripted(*twins) == [("EXIT", 0, 200), ("EXIT", 50, 150)]


def passages(sightings, *told):
    """Each that a worker tells of is (worker, time, its line's number, zones, first seen, last seen)."""
    plate = "AB12 CDE"
    others = [
        (who, at_s, Passage("passage", f"P{who}", plate, plate, 1, [{"id": line, "text": plate}], *rest, at_s, at_s))
        for who, at_s, line, *rest in told
    ]
    events = script([(who, plate, 0, first_s, first_s, last_s, 1) for who, first_s, last_s in sightings], others)
    found = [event for event in events if event.type == "passage"]
    return [([line["id"] for line in one.lines], one.zones, one.first_seen, one.last_seen) for one in found]


def test_a_vehicle_at_a_cut_is_one_passage():
    arrives = 0, 101, "0", ["street", "barrier"], 20, 100
    waits = passages([(0, 20, 100), (1, 90, 150)], arrives, (1, 155, "1", ["barrier", "yard"], 90, 150))
    assert waits == [(["0"], ["street", "barrier", "yard"], 20, 150)]
    assert passages([(0, 20, 100), (1, 90, 200)], arrives) == [(["0"], ["street", "barrier"], 20, 200)]
    for first_s, second_s in ((99, 102), (101, 99)):  # The workers disagree on whether it left before the cut.
        told = (0, first_s, "0", ["yard"], 80, 96), (1, second_s, "1", ["yard"], 90, 96)
        assert passages([(0, 80, 96), (1, 90, 96)], *told) == [(["0"], ["yard"], 80, 96)]
    twice = passages([(0, 80, 94), (1, 120, 130)], (0, 99, "0", [], 80, 94), (1, 135, "1", [], 120, 130))
    assert [one[2] for one in twice] == [80, 120]


def test_a_plate_that_stands_through_a_cut_is_one_thing_to_the_rules():
    def told(worker, at_s, kind):
        lines = [{"id": str(worker), "text": "AB12"}]
        return worker, at_s, Passage(kind, f"P{worker}", "AB12", "AB12", 1, lines, [], 90 * worker, at_s, at_s, at_s)

    sightings = [(0, "AB12", 0, 0, 1, 100, 1), (1, "AB12", 0, 90, 91, 200, 1)]
    later = [told(0, 1, "passage.update"), told(1, 91, "passage.update"), told(1, 201, "passage.cancel")]
    for ending in ("passage.cancel", "passage"):
        events = [one for one in script(sightings, [*later, told(0, 101, ending)]) if isinstance(one, Passage)]
        assert [(one.type, one.id) for one in events] == [*2 * [("passage.update", "P0")], (ending, "P0")]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({1: 5}, {91: 5, 150: 6}, [5, 6]),
        ({1: 5}, {105: 5}, [5]),
        ({1: 5}, {91: 5, 100: 6}, [5, 6]),
        ({1: 5, 100: 6}, {91: 5, 101: 6}, [5, 6]),
    ],
)
def test_a_value_is_given_only_when_it_changes(first, second, expected):
    others = [
        (worker, at_s, Value("tank", number, str(number), None, 1, at_s, at_s))
        for worker, readings in enumerate([first, second])
        for at_s, number in readings.items()
    ]
    assert [event.value for event in script([], others)] == expected
