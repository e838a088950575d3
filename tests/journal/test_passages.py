"""Passages, values and corrections in the journal, through `search`, `correct` and `forget`."""

import csv
import io
from contextlib import closing
from datetime import UTC, datetime

import pytest

from streamsr.config.settings import JournalConfig
from streamsr.core.evidence import Crops, Evidence
from streamsr.events import Alert, Passage, Value, envelop
from streamsr.journal import archive
from streamsr.journal.corrections import correct
from streamsr.journal.forget import forget
from streamsr.journal.journal import Journal
from tests.journal.test_search import message, searched
from tools.rig.commands import complaint, streamsr

NOW = datetime.now(UTC)


def passage(name, plate, zones=(), lines=()):
    lines = [{"id": "word", "text": line} for line in lines]
    event = Passage("passage", name, plate, plate or "", 0.95, lines, list(zones), 1.0, 3.5, 200, 8.0)
    return envelop(event, "gate", NOW)


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(tmp_path, JournalConfig())) as journal:
        about = {"id": "in", "passage": "in", "plate": "AB12 CD8", "text": "AB12 CD8", "lines": [], "zones": []}
        journal.append([message("word", "RAILWAY"), envelop(Alert("coming-in", about), "gate", NOW)])
        journal.append(
            [passage("in", "AB12 CD8", ["street", "yard"], ["RAILWAY"]), passage("unread", None, ["street"])],
            Evidence(crops={name: Crops("ZnJhbWU=", "c2hhcnA=", [], "c2NlbmU=") for name in ("in", "unread")}),
        )
        yield journal


def report(folder, *arguments):
    result = streamsr("search", *arguments, "--csv", "--data-dir", folder)
    assert result.returncode == 0, result.stderr
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_a_report_has_a_row_for_each_vehicle_and_keeps_the_original_of_a_correction(tmp_path, journal):
    assert "AB12 CD8" in streamsr("correct", "in", "AB12 CDB", "--data-dir", tmp_path).stdout
    rows = report(tmp_path, "--kind", "passages", "--since", "1d")
    assert [(row["plate"], row["original"], row["lines"], row["zones"], row["alerts"]) for row in rows] == [
        ("", "", "", "street", ""),
        ("AB12 CDB", "AB12 CD8", "RAILWAY", "street | yard", "coming-in"),
    ]
    assert (
        report(tmp_path, "--zone", "yard") == report(tmp_path, "--kind", "passages", "--rule", "coming-in") == rows[1:]
    )
    assert [one["match"] for one in searched(journal, "ab12cdb", "passages")] == ["exact"]
    assert correct(journal.path, "in", "") == "AB12 CD8"
    assert [one["match"] for one in searched(journal, "ab12cdb", "passages")] == ["near"]
    assert "no sighting or passage" in complaint(streamsr("correct", "nobody", "A1", "--data-dir", tmp_path))
    assert "--zone" in complaint(streamsr("search", "--kind", "values", "--zone", "yard", "--data-dir", tmp_path))


def test_a_correction_outlasts_a_sightings_later_events_and_a_damaged_journal(journal):
    correct(journal.path, "word", "TRAMWAY")
    journal.append([message("word", "RAILWAY", "text.end")])
    journal.set_aside("a test")
    assert [(one["text"], one["original"]) for one in searched(journal, "tramway")] == [("TRAMWAY", "RAILWAY")]


@pytest.mark.parametrize("text", ["AB12 CD8", "ZZ99 ZZZ"])
def test_forgetting_a_plate_or_its_correction_erases_the_passage(tmp_path, journal, text):
    correct(journal.path, "in", "ZZ99 ZZZ")
    with archive.opened(journal.path) as stored:
        assert stored.pictures("in")[:2] == (b"scene", b"frame")
    assert forget(journal.path, text) == (1, 1)
    assert [one["id"] for one in searched(journal, kind="passages")] == ["unread"]
    kept = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert not any(trace in kept for trace in (b"AB12", b"ZZ99", b"RAILWAY"))


def test_values_are_exported_as_numbers(tmp_path, journal):
    values = [Value("freezer", value, str(value), "°C", 0.9, 0, 0.0) for value in (-18.5, None)]
    journal.append([envelop(value, "lab", NOW) for value in (*values, Value("oven", 80.0, "80", None, 0.9, 0, 0.0))])
    assert [row["value"] for row in report(tmp_path, "--name", "freezer")] == ["", "-18.5"]
    assert "-18.5  °C" in streamsr("search", "--kind", "values", "--data-dir", tmp_path).stdout
