"""`streamsr search` and `streamsr forget`, and the pictures that they concern."""

import base64
import csv
import io
import json
import random
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from rapidfuzz.distance import OSA

from streamsr import Subscription
from streamsr.config.settings import JournalConfig
from streamsr.core.evidence import Crops, Evidence
from streamsr.events import Alert, TextEvent, envelop
from streamsr.journal import archive, history, retention
from streamsr.journal.database import read_only
from streamsr.journal.forget import forget
from streamsr.journal.history import Filters
from streamsr.journal.journal import Journal
from streamsr.journal.rule_states import RuleState
from streamsr.simulate.clips import sign_pictures
from tools.rig.commands import complaint, daemon, streamsr
from tools.rig.rtsp import RtspCamera

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)


def message(sighting, text, kind="text.new", camera="gate", hours=0, block=None):
    event = TextEvent(kind, sighting, block or sighting, 0, 0.0, text, 0.95, [[0, 0]] * 4, 5.0, 9)
    return envelop(event, camera, NOON + timedelta(hours=hours))


def pictures(sighting, content):
    encoded = base64.b64encode(content).decode()
    return Evidence({}, {sighting: Crops(encoded, encoded, [])}, encoded)


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(tmp_path, JournalConfig())) as journal:
        yield journal


def searched(journal, text="", kind="sightings"):
    with closing(read_only(journal.path)) as db:
        return history.page(db, kind, Filters(text, "near"), 9999).items


def found(folder, *arguments):
    result = streamsr("search", *arguments, "--data-dir", folder, "--json", TZ="UTC")
    assert result.returncode == 0, result.stderr
    return [(row["id"], row["match"]) for row in map(json.loads, result.stdout.splitlines())]


def test_exact_near_and_partial_matches_by_camera_and_time(tmp_path, journal):
    journal.append([message("old", "AB12 CDE"), message("old", "AB12 CDE", "text.end", hours=30)])
    journal.append([message("yard", "abI2-cde", camera="yard", hours=24), message("near", "A812 CDE", hours=25)])
    journal.append([message("part", "VAN AB12 CDE", hours=26), message("far", "A813 CDE", hours=26)])
    journal.append([message("top", "AB12", hours=48, block="B"), message("low", "CDE", hours=48, block="B")])
    journal.append([message("mended", "AB12 CDE"), message("mended", "ZZ99 ZZZ", "text.update")])
    exact = [(one, "exact") for one in ("low", "top", "yard", "old")]
    assert found(tmp_path, "ab12cde") == [*exact, ("part", "part"), ("near", "near")]
    assert found(tmp_path, "ab12cde", "--camera", "yard") == [("yard", "exact")]
    assert found(tmp_path, "ab12cde", "--until", "2026-06-01") == [("old", "exact")]
    assert found(tmp_path, "--since", "2026-06-02 13:30", "--until", "1d") == [
        (one, "") for one in ("low", "top", "far", "part")
    ]
    assert found(tmp_path, "ab12cde", "--limit", 1) == exact[:1]
    assert found(tmp_path, "%") == found(tmp_path, "' OR 1 --") == []
    assert "VAN AB12 CDE" in streamsr("search", "van", "--data-dir", tmp_path).stdout


def test_lines_make_a_text_only_together_and_in_order(tmp_path, journal):
    journal.append([message(name, name, block="B") for name in ("JOHN", "PAUL", "SMITH")])
    for k in range(6):
        journal.append([message(f"v{k}", f"2{k % 2}", kind, block="B") for kind in ("text.new", "text.end")])
    assert {one for one, _ in found(tmp_path, "John Paul Smith")} == {"JOHN", "PAUL", "SMITH"}
    assert {one for one, _ in found(tmp_path, "smith 21")} == {"SMITH", "v1", "v3", "v5"}
    assert found(tmp_path, "2021") == found(tmp_path, "paul john") == []


def test_forgetting_a_listed_text_spares_the_other_text_that_was_near_it(journal):
    near = message("near", "AB12 CDF")
    journal.append([near, envelop(Alert("rule", near | {"type": "alert", "listed": "AB12 CDE"}), "gate", NOON)])
    assert forget(journal.path, "AB12 CDE") == (0, 1)
    assert [json.loads(body)["type"] for _, _, body in journal.after(0, 9)] == ["text.new", "forgotten"]


def test_near_matches_are_all_those_one_edit_away(tmp_path, journal):
    rng = random.Random(0)
    texts = sorted({"".join(rng.choices("AB2É東", k=rng.randint(3, 6))) for _ in range(3000)})
    journal.append([message(str(k), text) for k, text in enumerate(texts)])
    for query in (text for text in rng.sample(texts, 60) if len(text) > 3):
        near = {one["text"] for one in searched(journal, query) if one["match"] == "near"}
        assert near == {text for text in texts if OSA.distance(text, query) == 1 and query not in text}


def test_a_formula_stays_text_in_a_spreadsheet(tmp_path, journal):
    texts = ["=1+1", " @SUM(A1)", "-5", "+1", "a;=1+1", 'say "hi", then\x1b[2J']
    journal.append([message(str(k), text, camera="=cam") for k, text in enumerate(texts)])
    rows = list(csv.DictReader(io.StringIO(streamsr("search", "--csv", "--data-dir", tmp_path).stdout)))[::-1]
    assert [row["text"] for row in rows] == ["'=1+1", "' @SUM(A1)", "'-5", "'+1", "a;'=1+1", 'say "hi", then\ufffd[2J']
    assert rows[0]["camera"] == "'=cam"


def test_a_journal_of_an_older_format_can_be_searched(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "journals" / "format-1.sqlite3", tmp_path / "journal.sqlite3")
    (tmp_path / "streamsr.toml").write_text("data_dir = '.'\n[cameras.a]\nurl = 'rtsp://me:${NOT_SET}@a.example'")
    assert "entrée" in streamsr("search", "café", "--config", tmp_path / "streamsr.toml").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["search", "a", "--since", "soon"], "--since"),
        (["forget", " - "], "give the text"),
        (["search", "a" * 999], "up to 200"),
    ],
)
def test_bad_arguments_get_one_line(tmp_path, journal, arguments, cause):
    assert cause in complaint(streamsr(*arguments, "--data-dir", tmp_path))


def test_a_folder_with_no_journal_is_named_and_left_alone(tmp_path):
    assert "--data-dir" in complaint(streamsr("forget", "a", "--data-dir", tmp_path))
    assert not any(tmp_path.iterdir())


def test_what_is_forgotten_leaves_no_byte_and_no_gap(tmp_path, journal):
    rng = random.Random(0)
    journal.set_targets(["rule/https://hooks.example 0123abcd"])
    journal.append([], states=[RuleState("cooldown", "rule", "QX77ZZW None", 0, 1e9, "QX77ZZW")])
    for k in range(600):
        text, content = ("QX77 ZZW", b"private") if k % 50 == 7 else (f"QX{rng.randrange(100)} ZZ{k}", b"public")
        new = message(f"id{k}", text)
        alert = envelop(Alert("rule", new | {"type": "alert", "columns": {"Owner": content.decode()}}), "gate", NOON)
        journal.append([new, alert, message(f"id{k}", text, "text.end")], pictures(f"id{k}", content * 200))
    journal.append([message("top", "QX77", block="B"), message("low", "ZZW", block="B"), message("open", "qx77-zzw")])
    journal.append([message("mended", "QX77 ZZW"), message("mended", "QX77 ZZV", "text.update")])
    assert forget(journal.path, "QX77ZZW") == (16, 12)
    journal.append([message("open", "qx77-zzw", "text.end")], pictures("open", b"private"))
    kept = b"".join(path.read_bytes() for path in tmp_path.iterdir()).upper()
    assert not [trace for trace in (b"ZZW", b"ZZV", b"PRIVATE") if trace in kept]
    events = [json.loads(body) for _, _, body in journal.after(0, 9999)]
    assert [event["seq"] for event in events] == list(range(1, 1807))
    assert sum(event["type"] == "forgotten" for event in events) == 12 * 3 + 6
    with archive.opened(journal.path) as stored:
        assert (len(searched(journal)), len(searched(journal, kind="alerts"))) == (588, 588)
        assert stored.pictures("id8")[1] == b"public" * 200


def test_forgetting_while_events_pour_in_loses_none_of_them(tmp_path, journal):
    sent = journal.append([message(str(k), f"QX{k} ZZW") for k in range(10_000)])
    with ThreadPoolExecutor(1) as pool:
        erasing = pool.submit(forget, journal.path, "QX77 ZZW")
        while not erasing.done():
            sent += journal.append([message(f"live{len(sent)}", "AB12 CDE")])
            wait([erasing], 0.002)
    assert erasing.result() == (1, 0)
    journal.maintain()
    assert [row[0] for row in journal.after(0, 10**6)] == [one["seq"] for one in sent]
    assert not any(b"QX77 " in path.read_bytes() for path in tmp_path.iterdir())


def test_no_other_sightings_scene_shows_what_is_forgotten(journal, monkeypatch):
    def store(sighting, text, minute, kind="text.new", camera="gate"):
        monkeypatch.setattr(retention.Clock, "now_s", lambda _: 60.0 * minute)
        journal.append([message(sighting, text, kind, camera)], pictures(sighting, sighting.encode()))

    store("earlier", "A", 0)
    store("approach", "B", 9.5)
    store("van", "QX77 ZZW", 10)
    store("beside", "C", 20)
    store("elsewhere", "D", 20, camera="yard")
    store("van", "QX77 ZZW", 30, "text.end")
    store("later", "E", 40)
    store("parked", "QX77 ZZW", 50)
    assert forget(journal.path, "QX77 ZZW") == (2, 0)
    store("meanwhile", "F", 60)
    store("parked", "QX77 ZZW", 70, "text.end")
    store("after", "G", 80)
    with archive.opened(journal.path) as stored:
        kept = [stored.pictures(one["id"]) for one in searched(journal)]
    assert len(kept) == 7
    assert {scene for scene, *_ in kept} == {None, b"earlier", b"elsewhere", b"later", b"after"}


def test_search_and_forget_go_by_normalized_text(tmp_path, journal):
    journal.append([message(text, text) for text in ("AB12.CDE", "-5", "5", "\uff21B 12", "Cafe\u0301", "東京 500")])
    for text, ids in (
        ("ab12\u00a0cde", ["AB12.CDE"]),
        ("5", ["5"]),
        ("AB12", ["\uff21B 12"]),
        ("CAFÉ", ["Cafe\u0301"]),
        ("東京500", ["東京 500"]),
    ):
        assert [one["id"] for one in searched(journal, text) if one["match"] == "exact"] == ids
    assert forget(journal.path, "\u22125") == (1, 0)


def test_pictures_make_room_before_events_do_and_go_with_them(tmp_path):
    with closing(Journal(tmp_path, JournalConfig(max_size_mb=1))) as journal:
        for k in range(300):
            journal.append([message(str(k), "AB12", "text.end")], pictures(str(k), bytes(4000)))
            while journal.maintain():
                pass
        with archive.opened(journal.path) as stored:
            assert len(searched(journal, "AB12")) == 300
            assert (stored.pictures("0"), bool(stored.pictures("299"))) == (None, True)
        journal.limits = JournalConfig(max_age_days=1e-12)
        while journal.maintain():
            pass
        with closing(sqlite3.connect(journal.path)) as db:
            assert [db.execute(f"SELECT count(*) FROM {one}").fetchone() for one in ("pictures", "sightings")] == [
                (0,)
            ] * 2


def test_forgetting_beside_a_daemon_what_is_still_in_view(tmp_path):
    camera = RtspCamera(tmp_path)
    with camera.running(sign_pictures(["AB12 CDE", "GATE 42"], 9, frames=20)), daemon(tmp_path, camera.url()) as run:
        run.until(lambda: len(run.texts()) == 2)
        picture = next(
            f"/api/v1/sightings/{e['id']}/frame.jpg" for e in run.of_type("text.new") if e["text"] == "AB12 CDE"
        )
        assert "Sightings: 1." in streamsr("forget", "ab12cde", "--data-dir", tmp_path / "data").stdout
        assert run.get(picture)[0] == 404
        with Subscription(run.endpoint, since=0, on_warning=pytest.fail) as replay:
            assert sorted(next(replay)["type"] for _ in range(3)) == ["camera.online", "forgotten", "text.new"]
        run.stop()
    assert [event["seq"] for event in run.events if event["camera"]] == list(range(1, 7))
    assert not any(b"AB12" in path.read_bytes() for path in (tmp_path / "data").iterdir())
