import json
import random
import resource
import shutil
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from streamsr.config.settings import JournalConfig
from streamsr.errors import InputError
from streamsr.journal import journal as journal_module
from streamsr.journal.journal import Journal
from streamsr.journal.store import FILE_NAME, FORMAT

SAMPLES = Path(__file__).parents[1] / "journals"
EVENTS = [json.loads(line) for line in (SAMPLES / "events.jsonl").read_text().splitlines()]
ONLINE, _, NEW, _, END, _, OFFLINE = (event | {"seq": None} for event in EVENTS)
DAY_S = 86400


def journal_in(folder, **limits):
    return closing(Journal(folder, JournalConfig(**limits)))


def kept(journal):
    if cause := journal.find_damage():
        journal.condemn(cause)
    while journal.tend():
        pass
    return [json.loads(body) for _, _, body in journal.after(0, 10**6)]


def seqs(messages):
    return [message["seq"] for message in messages]


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(wall_s=time.time(), steady_s=0.0)
    fake = SimpleNamespace(time=lambda: clock.wall_s + clock.steady_s, monotonic=lambda: clock.steady_s)
    monkeypatch.setattr(journal_module, "time", fake)
    return clock


@contextmanager
def no_room(beyond_bytes=0):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (beyond_bytes, limits[1]))
    try:
        with capture_logs():
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_journal_of_each_format_opens_whole(tmp_path, version):
    shutil.copy(SAMPLES / f"format-{version}.sqlite3", tmp_path / FILE_NAME)
    with journal_in(tmp_path, max_age_days=1e6) as journal:
        assert kept(journal) == EVENTS
        assert journal.take_unfinished() == [EVENTS[5], EVENTS[1]]
        assert seqs(journal.append([NEW])) == [8]
        assert journal.count_damaged() == 0


def test_seq_and_open_sightings_outlast_retention_and_a_restart(tmp_path, clock):
    with journal_in(tmp_path) as journal:
        assert seqs(journal.append([ONLINE, NEW])) == [1, 2]
        clock.steady_s = 10 * DAY_S
        journal.append([OFFLINE | {"camera": "yard"}])
        clock.steady_s = 31 * DAY_S
        assert seqs(kept(journal)) == [3]
        clock.steady_s = 41 * DAY_S
        assert kept(journal) == []
    with journal_in(tmp_path) as journal:
        assert seqs(journal.take_unfinished()) == [2, 1]
        assert seqs(journal.append([END, OFFLINE])) == [4, 5]
    with journal_in(tmp_path) as journal:
        assert journal.take_unfinished() == []


def test_a_step_of_the_wall_clock_expires_nothing(tmp_path, clock):
    true_s = clock.wall_s
    with journal_in(tmp_path) as journal:
        journal.append([NEW])
        clock.wall_s += 400 * DAY_S
        assert seqs(kept(journal)) == [1]
    clock.wall_s = 0  # A machine with no battery.
    with journal_in(tmp_path) as journal:
        journal.append([END | {"time": "1970-01-01T00:00:00.000Z"}])
    clock.wall_s = true_s + DAY_S
    with journal_in(tmp_path) as journal:
        assert seqs(kept(journal)) == [1, 2]


def test_a_clock_that_is_put_right_after_the_start_expires_nothing_early(tmp_path, clock):
    true_s = datetime.fromisoformat(NEW["time"]).timestamp()
    clock.wall_s = true_s - 40 * DAY_S
    with journal_in(tmp_path) as journal:
        journal.append([NEW])
    for days, left in ((29, [1]), (31, [])):
        clock.wall_s = true_s + days * DAY_S
        with journal_in(tmp_path) as journal:
            assert seqs(kept(journal)) == left


def test_saving_a_damaged_journal_goes_on_when_there_is_room(tmp_path):
    with journal_in(tmp_path) as journal:
        journal.append([NEW] * 6000)
    path = tmp_path / FILE_NAME
    path.write_bytes(path.read_bytes().replace(b'"seq": 500,', b'"seq": \xff00,'))
    with journal_in(tmp_path) as journal, no_room(1_000_000):
        while journal.tend():
            pass
        assert seqs(journal.append([END])) == [None]
    with journal_in(tmp_path) as journal:
        assert seqs(kept(journal)) == [seq for seq in range(1, 6001) if seq != 500]
        assert journal.count_damaged() == 1


def test_the_journal_is_bounded_by_size(tmp_path):
    with journal_in(tmp_path, max_size_mb=0.3) as journal:
        for _ in range(20):
            journal.append([NEW] * 250)
            left = seqs(kept(journal))
    assert left == list(range(left[0], 5001))
    assert len(left) > 500
    assert (tmp_path / FILE_NAME).stat().st_size < 0.45e6


def test_the_folder_is_private_and_has_one_owner(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir(0o755)
    with journal_in(folder) as journal:
        journal.append([NEW])
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
        with pytest.raises(InputError, match="another streamsr"):
            journal_in(folder)


def test_a_newer_journal_is_refused_untouched_even_after_a_crash(tmp_path):
    script = "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.executescript(sys.argv[2]); os._exit(0)"
    statements = f"PRAGMA journal_mode = WAL; CREATE TABLE other (a); PRAGMA user_version = {FORMAT + 1}"
    subprocess.run([sys.executable, "-c", script, tmp_path / FILE_NAME, statements], check=True)
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if not path.name.endswith("-shm")}
    with pytest.raises(InputError, match="upgrade"):
        journal_in(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if not path.name.endswith("-shm")} == before


@pytest.mark.parametrize(
    ("spoil", "least_saved"),
    [
        (lambda data: b"junk" * 2000, 0),
        (lambda data: data[: len(data) // 2], 0),
        (lambda data: data[:40960] + bytes(4096) + data[45056:], 980),
        (lambda data: data.replace(b'"seq": 500,', b'"seq": \xff00,'), 999),
    ],
    ids=["junk", "cut", "a page", "a byte"],
)
def test_a_damaged_journal_is_set_aside_and_no_seq_is_used_again(tmp_path, spoil, least_saved):
    with journal_in(tmp_path) as journal:
        sent = journal.append([NEW] * 1000)
    damaged = spoil((tmp_path / FILE_NAME).read_bytes())
    (tmp_path / FILE_NAME).write_bytes(damaged)
    with journal_in(tmp_path) as journal:
        saved = kept(journal)
        assert len(saved) >= least_saved
        assert all(event == sent[event["seq"] - 1] for event in saved)
        assert (seqs(journal.append([END])), journal.fault, journal.count_damaged()) == ([1001], None, 1)
    assert [path.read_bytes() for path in tmp_path.glob("journal-damaged-*.sqlite3")] == [damaged]


def test_no_scribble_on_the_journal_stops_it(tmp_path):
    with journal_in(tmp_path / "sound") as journal:
        journal.append([ONLINE, *[NEW] * 60])
    rng = random.Random(0)
    for number in range(60):
        folder = Path(shutil.copytree(tmp_path / "sound", tmp_path / str(number)))
        data = bytearray((folder / FILE_NAME).read_bytes())
        start = 4096 * rng.randrange(len(data) // 4096) + rng.choice((0, 3900, 4080))
        data[start : start + 12] = rng.randbytes(12)
        (folder / FILE_NAME).write_bytes(data)
        with journal_in(folder) as journal:
            kept(journal)
            assert seqs(journal.append([END])) == [62]


def test_what_cannot_be_stored_has_no_seq_leaves_no_gap_and_is_not_ended_twice(tmp_path):
    with journal_in(tmp_path) as journal:
        sent = journal.append([NEW])
        with no_room():
            sent += journal.append([END, NEW | {"id": "C"}])
            journal.tend()
            assert journal.fault
        journal.tend()
        assert not journal.fault
        assert seqs(sent + journal.append([OFFLINE])) == [1, None, None, 2]
    with journal_in(tmp_path) as journal:
        assert [message["id"] for message in journal.take_unfinished()] == ["C"]


@pytest.mark.parametrize("earlier", [[], [ONLINE, NEW]], ids=["new", "used"])
def test_a_full_disk_does_not_stop_the_start(tmp_path, earlier):
    if earlier:
        with journal_in(tmp_path) as journal:
            journal.append(earlier)
    with no_room():
        journal = Journal(tmp_path, JournalConfig())
        assert (seqs(journal.append([ONLINE])), journal.latest) == ([None], None)
    with closing(journal):
        journal.tend()
        assert (journal.fault, journal.latest, journal.count_damaged()) == (None, len(earlier), 0)
        assert [message["type"] for message in journal.take_unfinished()] == ["text.new"] * bool(earlier)


def test_a_reader_that_holds_the_journal_open_does_not_stop_it(tmp_path):
    with journal_in(tmp_path) as journal, closing(sqlite3.connect(tmp_path / FILE_NAME)) as reader:
        journal.append([NEW] * 3)
        rows = reader.execute("SELECT * FROM events")
        assert rows.fetchone()
        assert seqs(journal.append([END])) == [4]
