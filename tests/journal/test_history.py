"""Paging through the journal."""

import re
from contextlib import closing

import pytest

from streamsr.config.settings import JournalConfig
from streamsr.errors import InputError
from streamsr.journal import history, series
from streamsr.journal.corrections import correct
from streamsr.journal.database import FILE_NAME, read_only
from streamsr.journal.history import Filters
from streamsr.journal.journal import Journal
from tests.web.site import FILLERS, alert, at, sighting, value, write_past


@pytest.fixture
def journal(tmp_path):
    write_past(tmp_path)
    with closing(Journal(tmp_path / "data", JournalConfig())) as journal:
        yield journal


@pytest.fixture
def db(journal):
    with closing(read_only(journal.path)) as db:
        yield db


def everything(db, kind, limit=7, between_pages=lambda: None, **filters):
    items, cursor = [], None
    while True:
        found, cursor = history.page(db, kind, Filters(**filters), limit, cursor)
        items += found
        if not cursor:
            return items
        assert len(found) == limit and re.fullmatch(r"[\w-]+", cursor)
        between_pages()


def ids(db, kind="sightings", **filters):
    return [item["id"] for item in everything(db, kind, **filters)]


@pytest.mark.parametrize("limit", [1, 7, 75, 1000])
def test_each_item_comes_once_while_more_are_stored(db, journal, limit):
    def store():
        journal.append([sighting(f"new{journal.latest}", "NEW", 200)])

    lots = [f"n{count}" for count in reversed(range(FILLERS))]
    assert ids(db, limit=limit, between_pages=store) == [*lots, "old", "tag", "low", "top", "van"]


def test_a_recording_takes_its_place_by_when_it_was_filmed(db, journal):
    filmed = {"file": "a.mp4", "recorded": at(0.5).isoformat()}
    journal.append([sighting("filmed", "OLD", 299) | filmed])
    assert ids(db, until_s=at(1.5).timestamp()) == ["low", "top", "filmed", "van"]


def test_filters_apply_before_the_limit(db):
    assert ids(db, "alerts", camera="dock") == ids(db, "alerts", text="kx65") == ids(db, rule="vans") == ["van"]
    assert ids(db, "passages", rule="vans", zone="yard", text="65 p") == ["trip"]
    assert ids(db, "passages", zone="lawn") == ids(db, text="%") == ids(db, camera="' OR 1 --") == []
    assert ids(db, since_s=at(12).timestamp(), until_s=at(13).timestamp(), text="lot") == ["n3", "n2"]
    assert [item["value"] for item in everything(db, "values", text="FREEZ")] == [-19.0, None, -7.4, -18.5, -21.0]


def test_a_busy_journal_is_filtered_as_a_quiet_one_is(db, monkeypatch):
    rare = ids(db, rule="lots"), ids(db, rule="lots", text="lot 01")
    monkeypatch.setattr(history, "FEW_ITEMS", 3)
    monkeypatch.setattr(history, "FEW_ALERTS", 3)
    assert (ids(db, rule="lots"), ids(db, rule="lots", text="lot 01")) == rare
    assert list(map(len, rare)) == [FILLERS, 10]


def test_near_matches_come_after_what_holds_the_text(db, journal):
    journal.append([sighting("holds", "VAN AB12 CDE", 100), sighting("is", "AB12 CDE", 99)])
    journal.append([sighting(f"near{count}", "AB12 CDF", 101 + count) for count in range(20)])
    found = everything(db, "sightings", limit=3, text="ab12\N{NO-BREAK SPACE}cde", match="near")
    assert [item["match"] for item in found] == ["exact", "part", *["near"] * 20]
    assert (ids(db, text="AB12 CDE"), ids(db, text="AB12 CDE", match="exact")) == (["is", "holds"], ["is"])


@pytest.mark.parametrize("text", ["HH XY 4821", "HH XY 48", "HH XY 4", "XY 482"])
def test_a_two_line_plate_is_found_by_a_part(db, text):
    assert ids(db, text=text, match="near") == ["low", "top"]


def test_two_lines_hold_a_text_only_in_order_and_together(db, journal):
    journal.append([sighting("later", "9955", 100, block="b", y=9)])
    assert ids(db, text="21 HH") == ids(db, text="XY 99") == []


def test_an_item_has_what_was_learnt_since(db, journal):
    first = sighting("s", "A812", 100, kind="text.new", confidence=0.91)
    journal.append([first, alert("vans", first), sighting("s", "A812", 101, confidence=0.99)])
    correct(journal.path.with_name(FILE_NAME), "s", "ZZ12")
    (item,) = everything(db, "sightings", text="zz12")
    assert (item["text"], item["original"], item["confidence"], item["alerts"]) == ("ZZ12", "A812", 0.99, ["vans"])
    assert (item["time"], item["pictures"]) == (first["time"], [])
    assert item["ended"] > item["time"]


def test_a_bad_cursor_is_refused(db):
    for cursor in ("x", "é", "A" * 99):
        with pytest.raises(InputError, match="cursor"):
            history.page(db, "sightings", Filters(), 5, cursor)


def test_a_long_series_is_thinned_and_keeps_its_peak(db, journal):
    journal.append([value(99.0 if count == 1234 else count % 5, count / 100, "busy") for count in range(3000)])
    points = series.series(db, "lab", "busy", at(0).timestamp(), at(30).timestamp())
    assert len(points) <= series.MAX_POINTS
    assert (min(point.least for point in points), max(point.most for point in points)) == (0, 99)
    held = series.series(db, "lab", "freezer", at(40).timestamp(), at(100).timestamp())
    assert [point.value for point in held] == [-18.5, -7.4, None]
    assert series.values(db) == {("lab", "busy"), ("lab", "freezer")}
