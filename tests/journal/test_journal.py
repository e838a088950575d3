import json
import random
import resource
import shutil
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from streamsr.config.settings import JournalConfig
from streamsr.errors import InputError
from streamsr.journal import archive, database, deliveries, retention
from streamsr.journal.database import FILE_NAME, FORMAT
from streamsr.journal.journal import Journal
from streamsr.journal.retention import Owner
from streamsr.journal.rule_states import RuleState
from tests.journal.test_search import searched

SAMPLES = Path(__file__).parents[1] / "journals"
EVENTS = [json.loads(line) for line in (SAMPLES / "events.jsonl").read_text().splitlines()]
ONLINE, _, NEW, _, END, _, OFFLINE = (event | {"seq": None} for event in EVENTS)
ALERT = NEW | {"type": "alert", "rule": "vans", "key": "k", "lines": ["A"], "exact": True}
DAY_S = 86400
CONFIG, NO_CONFIG = Owner("/etc/streamsr.toml", frozenset({"gate"})), Owner("", frozenset({"camera1"}))
HOOK = "vans/https://hooks.example 0123abcd"


def journal_in(folder, owner=CONFIG, **limits):
    return closing(Journal(folder, JournalConfig(**limits), owner))


def kept(journal):
    if cause := journal.find_damage():
        journal.set_aside(cause)
    while journal.maintain():
        pass
    return [json.loads(body) for _, _, body in journal.after(0, 10**6)]


def seqs(messages):
    return [message["seq"] for message in messages]


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(wall_s=time.time(), steady_s=0.0, boot="")
    fake = SimpleNamespace(time=lambda: clock.wall_s + clock.steady_s, monotonic=lambda: clock.steady_s)
    monkeypatch.setattr(retention, "time", fake)
    monkeypatch.setattr(retention, "_boot_id", lambda: clock.boot)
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


def test_a_journal_of_format_2_keeps_its_waiting_alerts_cooldowns_and_pictures_and_gets_a_new_index(tmp_path):
    shutil.copy(SAMPLES / "format-2-alerts.sqlite3", tmp_path / FILE_NAME)
    with journal_in(tmp_path, max_age_days=1e6) as journal, archive.opened(journal.path) as stored:
        assert seqs(kept(journal)) == [1, 2, 3, 4]
        assert (journal.count_pending(), journal.next_pending(HOOK).alert["text"]) == ({HOOK: 1}, "-5")
        assert [state.text for state in journal.rule_states()] == ["AB12CDE", "-5"]
        found = [searched(journal, text)[0] for text in ("AB12 CDE", "-5", "5")]
        assert [(one["id"], one["match"]) for one in found] == [("A", "exact"), ("B", "exact"), ("B", "part")]
        assert stored.pictures("A")[:3] == (b"scene", b"frame", b"sharp")


@pytest.mark.parametrize("version", range(1, FORMAT))
def test_a_migrated_journal_has_the_tables_of_a_new_one(tmp_path, version):
    def tables(folder):
        with journal_in(folder) as journal, closing(sqlite3.connect(journal.path)) as db:
            names = db.execute("SELECT type, name FROM sqlite_master").fetchall()
            return {name: db.execute(f"PRAGMA {kind}_info({name})").fetchall() for kind, name in names}

    shutil.copy(SAMPLES / f"format-{version}.sqlite3", tmp_path / FILE_NAME)
    assert tables(tmp_path) == tables(tmp_path / "new")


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


@pytest.mark.parametrize("boot", ["", "same"])
def test_a_clock_that_leaps_between_two_runs_expires_nothing(tmp_path, clock, boot):
    clock.boot = boot
    with journal_in(tmp_path) as journal:
        journal.append([NEW])
        killed = shutil.copytree(tmp_path, tmp_path / "killed")
    clock.wall_s += 400 * DAY_S
    for _ in range(20):
        with journal_in(killed) as journal:
            assert seqs(kept(journal)) == [1]


def test_downtime_ages_events_and_a_clock_that_is_put_right_does_not_start_a_cooldown_again(tmp_path, clock):
    clock.wall_s += 400 * DAY_S
    with journal_in(tmp_path) as journal:
        journal.append([NEW], states=[RuleState("cooldown", "vans", "AB12", 0, 40 * DAY_S)])
        clock.steady_s, clock.wall_s = 28 * DAY_S, clock.wall_s - 400 * DAY_S
    for days, left in ((29, [1]), (31, []), (39, [])):
        clock.steady_s = days * DAY_S
        with journal_in(tmp_path) as journal:
            assert (seqs(kept(journal)), journal.rule_states()[0].since_s) == (left, pytest.approx(0, abs=1))


def test_a_run_deletes_only_what_its_own_settings_were_meant_for(tmp_path, clock):
    with journal_in(tmp_path, max_age_days=365) as journal:
        journal.set_targets([HOOK])
        journal.append([NEW] * 2000 + [ALERT])
        clock.steady_s = 100 * DAY_S
    with journal_in(tmp_path, NO_CONFIG, max_size_mb=0.2) as journal:
        journal.set_targets([])
        journal.append([END, ONLINE])
        assert (len(kept(journal)), journal.prune_pending()) == (2003, {})
        clock.steady_s = 140 * DAY_S
        assert (len(kept(journal)), journal.prune_pending()) == (2001, {})
        assert len(searched(journal, "AB12 CDE")) == 1
    with journal_in(tmp_path, max_age_days=120) as journal:
        journal.set_targets([HOOK])
        assert (kept(journal), journal.prune_pending()) == ([], {})
        assert journal.next_pending(HOOK)[:2] == (ALERT | {"seq": 2001}, pytest.approx(140 * DAY_S))


@pytest.mark.parametrize(
    ("owner", "left"), [(NO_CONFIG, 7), (CONFIG, 0), (Owner("", frozenset({"gate", "entrée"})), 0)]
)
def test_the_events_of_an_older_format_expire_only_for_a_run_with_their_cameras(tmp_path, clock, owner, left):
    shutil.copy(SAMPLES / "format-2.sqlite3", tmp_path / FILE_NAME)
    with journal_in(tmp_path, owner) as journal:
        clock.steady_s = 100 * DAY_S
        assert len(kept(journal)) == left


def test_waiting_alerts_follow_a_renamed_rule_and_none_is_dropped_uncounted(tmp_path, clock, monkeypatch):
    renamed = HOOK.replace("vans", "lorries")
    with journal_in(tmp_path) as journal:
        journal.set_targets([HOOK])
        journal.append([ALERT] * 4)
        journal.record_delivery(HOOK, 1)
    with journal_in(tmp_path) as journal:
        journal.set_targets([renamed])
        assert (journal.count_pending(), journal.next_pending(renamed).alert["seq"]) == ({renamed: 3}, 2)
        monkeypatch.setattr(deliveries, "MAX_PENDING", 2)
        assert (journal.prune_pending(), journal.next_pending(renamed).alert["seq"]) == ({renamed: 1}, 3)
        journal.set_targets([])
        assert (journal.prune_pending(), journal.count_pending()) == ({}, {renamed: 2})
        clock.steady_s = 31 * DAY_S
        assert (journal.prune_pending(), journal.count_pending()) == ({renamed: 2}, {})


@pytest.mark.parametrize("pattern", [FILE_NAME, f"{FILE_NAME}*", f"{FILE_NAME}-wal", None])
def test_a_journal_that_is_deleted_is_started_again_in_private_with_its_waiting_alerts(tmp_path, pattern):
    folder = tmp_path / "data"
    with journal_in(folder) as journal:
        journal.set_targets([HOOK])
        journal.append([NEW, ALERT])
        for path in list(folder.glob(pattern or "*")):
            path.unlink()
        if not pattern:
            folder.rmdir()
        with suppress(sqlite3.Error), archive.opened(journal.path) as stored:
            stored.pictures("A")
        assert (seqs(journal.append([END])), journal.replaced, journal.fault) == ([3], 1, None)
        assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
        with pytest.raises(InputError, match="another streamsr"):
            journal_in(folder)
    with journal_in(folder) as journal:
        assert seqs(kept(journal)) == ([1, 2, 3] if pattern == f"{FILE_NAME}-wal" else [3])
        assert journal.count_pending() == {HOOK: 1}


@pytest.mark.parametrize("killed", [False, True])
def test_while_another_program_writes_events_are_spooled_replayed_and_delivered(tmp_path, killed):
    folder = tmp_path / "data"
    with journal_in(folder) as journal, closing(sqlite3.connect(journal.path)) as other:
        journal.set_targets([HOOK])
        journal.append([ALERT])
        other.execute("BEGIN IMMEDIATE")
        sent = journal.append([NEW, ALERT, ALERT])
        assert (seqs(sent), journal.fault, kept(journal)[1:]) == ([2, 3, 4], None, sent)
        for seq in (1, 3):
            assert journal.next_pending(HOOK).alert["seq"] == seq
            journal.record_delivery(HOOK, seq)
        assert journal.count_pending() == {HOOK: 1}
        folder = shutil.copytree(folder, tmp_path / "killed") if killed else folder
        other.rollback()
        journal.maintain()
    with journal_in(folder) as journal:
        assert (kept(journal)[1:], journal.take_unfinished()) == (sent, sent[:1])
        assert journal.count_pending() == {HOOK: 3 if killed else 1}
    assert not (folder / "spool.jsonl").exists()


def test_an_old_sqlite_is_named_and_is_not_taken_for_damage(tmp_path, monkeypatch):
    for statement in ("SELECT added_later(1)", "SELECT 1 ADDED LATER"):
        with closing(sqlite3.connect(":memory:")) as db, pytest.raises(sqlite3.Error) as raised:
            db.execute(statement)
        assert not database.is_damage(raised.value)
    shutil.copy(SAMPLES / "format-2.sqlite3", tmp_path / FILE_NAME)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(InputError, match=r"needs 3\.25"):
        journal_in(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [FILE_NAME]


def test_saving_a_damaged_journal_goes_on_when_there_is_room(tmp_path):
    with journal_in(tmp_path) as journal:
        journal.append([NEW] * 6000)
    path = tmp_path / FILE_NAME
    path.write_bytes(path.read_bytes().replace(b'"seq": 500,', b'"seq": \xff00,'))
    with journal_in(tmp_path) as journal, no_room(1_000_000):
        while journal.maintain():
            pass
        assert seqs(journal.append([END])) == [None]
    with journal_in(tmp_path) as journal:
        assert seqs(kept(journal)) == [seq for seq in range(1, 6001) if seq != 500]
        assert journal.count_damaged() == 1


def test_the_journal_is_bounded_by_size(tmp_path):
    journal_in(tmp_path).thing.close()
    empty_mb = (tmp_path / FILE_NAME).stat().st_size / 1e6
    with journal_in(tmp_path, max_size_mb=empty_mb + 0.22) as journal:
        for _ in range(20):
            journal.append([NEW] * 250)
            left = seqs(kept(journal))
    assert left == list(range(left[0], 5001))
    assert len(left) > 500
    assert (tmp_path / FILE_NAME).stat().st_size / 1e6 < empty_mb + 0.37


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
        journal.set_targets([HOOK])
        journal.append([ONLINE, *[NEW] * 59, ALERT], states=[RuleState("cooldown", "vans", "AB12", 0, 1e9)])
    rng = random.Random(0)
    for number in range(120):
        folder = Path(shutil.copytree(tmp_path / "sound", tmp_path / str(number)))
        data = bytearray((folder / FILE_NAME).read_bytes())
        start = 4096 * rng.randrange(len(data) // 4096) + rng.choice((0, 3900, 4080))
        data[start : start + 12] = rng.randbytes(12)
        (folder / FILE_NAME).write_bytes(data)
        with journal_in(folder) as journal:
            kept(journal)
            journal.set_targets([HOOK])
            journal.next_pending(HOOK), journal.prune_pending(), journal.rule_states()
            assert seqs(journal.append([END])) == [62]


def test_what_cannot_be_stored_has_no_seq_leaves_no_gap_and_is_not_ended_twice(tmp_path):
    with journal_in(tmp_path) as journal:
        sent = journal.append([NEW])
        with no_room():
            sent += journal.append([END, NEW | {"id": "C"}])
            journal.maintain()
            assert journal.fault
        journal.maintain()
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
        journal.maintain()
        assert (journal.fault, journal.latest, journal.count_damaged()) == (None, len(earlier), 0)
        assert [message["type"] for message in journal.take_unfinished()] == ["text.new"] * bool(earlier)


def test_a_reader_that_holds_the_journal_open_does_not_stop_it(tmp_path):
    with journal_in(tmp_path) as journal, closing(sqlite3.connect(tmp_path / FILE_NAME)) as reader:
        journal.append([NEW] * 3)
        rows = reader.execute("SELECT * FROM events")
        assert rows.fetchone()
        assert seqs(journal.append([END])) == [4]
