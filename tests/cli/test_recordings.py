"""`streamsr read` on folders, with a config, with a journal, and in its other forms."""

import csv
import io
import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import closing
from dataclasses import replace

import av
import pytest
from PIL import Image

from streamsr.journal.database import FILE_NAME, read_only
from streamsr.simulate.clips import sign_pictures, sign_scene
from streamsr.simulate.codec import write_clip
from tests.filming import filmed
from tools.rig import PATIENCE_S, wait_for
from tools.rig.clips import YARD_FPS, YARD_SIGNS, yard_pictures
from tools.rig.commands import COMMAND, complaint, daemon, streamsr


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    path = tmp_path_factory.mktemp("clips") / "yard_20200131_235950.ts"
    write_clip(path, yard_pictures(), fps=YARD_FPS)
    return path


@pytest.fixture
def nvr(tmp_path):
    folder, pictures = tmp_path / "nvr", sign_pictures(["DOCK 7"], frames=15)
    for day in ("monday", "tuesday"):
        (folder / day).mkdir(parents=True)
        write_clip(folder / day / "ch01.mp4", pictures)
    write_clip(folder / "ch02_20200131140500.mp4", sign_pictures(["GATE 42"], frames=15))
    Image.fromarray(pictures[0]).save(folder / "thumbnail.jpg")
    (folder / "notes.txt").write_text("The gate stuck on Monday.\n" * 50)
    (folder / "monday" / "ch01.idx").write_bytes(bytes(1000))
    (folder / "empty.mp4").touch()
    (folder / "monday" / "again").symlink_to(folder)
    os.mkfifo(folder / "pipe")
    return folder


def events_of(result, kind=None):
    return [event for event in map(json.loads, result.stdout.splitlines()) if not kind or event["type"] == kind]


def rows_in(folder, query):
    with closing(read_only(folder / FILE_NAME)) as db:
        return db.execute(query).fetchall()


def stored(folder):
    """Returns the latest event of each sighting, and whether it has pictures."""
    tables = "sightings JOIN events ON events.seq = latest LEFT JOIN pictures ON pictures.seq = sightings.seq"
    rows = rows_in(folder, f"SELECT body, sharp IS NOT NULL FROM {tables} ORDER BY sightings.seq")
    return [json.loads(body) | {"pictures": pictures} for body, pictures in rows]


def test_a_folder_is_indexed_once_and_shown_by_a_daemon_with_no_camera(nvr, tmp_path):
    result = streamsr("read", nvr, "--json", "--data-dir", tmp_path / "data", TZ="XXX-2")
    assert result.returncode == 0
    assert result.stderr.splitlines() == [
        f"streamsr: {nvr}/empty.mp4: the file is empty; passed over",
        "streamsr: files: 5 passed over as no video, 3 read",
    ]
    assert [(e["file"], e["camera"], e["text"], e["recorded"]) for e in events_of(result, "text.end")] == [
        (f"{nvr}/ch02_20200131140500.mp4", "ch02_20200131140500", "GATE 42", "2020-01-31T12:05:00.560Z"),
        (f"{nvr}/monday/ch01.mp4", "ch01", "DOCK 7", None),
        (f"{nvr}/tuesday/ch01.mp4", "ch01-2", "DOCK 7", None),
    ]
    first = stored(tmp_path / "data")
    assert [bool(found["pictures"]) for found in first] == [True] * 3

    def search(*arguments):
        found = events_of(streamsr("search", *arguments, "--json", "--data-dir", tmp_path / "data"))
        return [(one["file"].removeprefix(f"{nvr}/"), one["recorded"] and one["recorded"][:19]) for one in found]

    assert search("dock 7") == [("tuesday/ch01.mp4", None), ("monday/ch01.mp4", None)]
    assert search("--until", "2020-02-02") == [("ch02_20200131140500.mp4", "2020-01-31T12:05:00")]

    (nvr / "tuesday" / "ch01.mp4").touch()
    again = streamsr("read", f"{nvr}/monday/..", "--json", "--data-dir", tmp_path / "data")
    assert (again.returncode, again.stdout, stored(tmp_path / "data")) == (0, "", first)

    shutil.copy(nvr / "ch02_20200131140500.mp4", nvr / "monday" / "ch01.mp4")  # The recorder writes over a file.
    assert len(events_of(streamsr("read", nvr, "--json", "--data-dir", tmp_path / "data"), "text.new")) == 1

    (tmp_path / "brief.toml").write_text("journal = { max_age_days = 1e-7, max_size_mb = 0.001 }")
    with daemon(tmp_path, "--config", tmp_path / "brief.toml") as run:
        run.until(lambda: run.of_type("heartbeat"))
        items = json.loads(run.get("/api/v1/sightings?text=GATE42")[1])["items"]
        assert {item["file"] for item in items} == {f"{nvr}/ch02_20200131140500.mp4", f"{nvr}/monday/ch01.mp4"}
        assert run.get(f"/api/v1/sightings/{items[0]['id']}/scene.jpg")[0] == 200
        assert "another streamsr" in complaint(streamsr("read", nvr, "--data-dir", tmp_path / "data"))
        run.stop()
    assert {event["type"] for event in run.events} == {"heartbeat"}
    assert len(stored(tmp_path / "data")) == 4


def test_a_recording_that_is_cut_off_is_not_passed_over(nvr):
    (nvr / "monday" / "ch01.mp4").write_bytes((nvr / "tuesday" / "ch01.mp4").read_bytes()[:2000])
    result = streamsr("read", nvr)
    assert (result.returncode, result.stdout.count("DOCK 7")) == (1, 1)
    assert "monday/ch01.mp4: cut off" in result.stderr
    assert "2020-01-31 14:05:00" in result.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_index_goes_on_where_it_stopped(yard, tmp_path, number):
    (tmp_path / "long.ts").write_bytes(3 * yard.read_bytes())
    (tmp_path / "rules.toml").write_text('rules.exit.words = ["exit"]')
    arguments = ["read", tmp_path / "long.ts", "--json", "--data-dir", tmp_path, "--config", tmp_path / "rules.toml"]
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE) as process:
        while json.loads(process.stdout.readline())["text"] != "DOCK 7":
            pass
        if number == signal.SIGKILL:
            wait_for(lambda: stored(tmp_path), "a commit")
        process.send_signal(number)
        process.communicate(timeout=PATIENCE_S)
    before = stored(tmp_path)
    if process.returncode == 0:
        pytest.skip("the whole file was read before the signal came")
    rest = streamsr(*arguments)
    assert (rest.returncode, rest.stderr, events_of(rest, "alert")) == (0, "", [])
    assert not {found["id"] for found in before} & {event["id"] for event in events_of(rest, "text.new")}
    after = stored(tmp_path)
    assert sorted(found["text"] for found in after) == sorted(["NORTH EXIT", *3 * [s[0] for s in YARD_SIGNS[1:]]])
    assert {found["type"] for found in after} == {"text.end"}
    (sign,) = (one for one in after if one["text"] == "NORTH EXIT")
    assert (sign["first_seen"], sign["last_seen"], sign["frame"]) == (0, 125.9, round(sign["pts"] * YARD_FPS))


def test_a_file_that_has_grown_adds_only_what_is_new(yard, tmp_path):
    events, whole = [], yard.read_bytes()
    for size in (len(whole) // 2, len(whole)):
        (tmp_path / "growing.ts").write_bytes(whole[:size])
        events += events_of(streamsr("read", tmp_path / "growing.ts", "--json", "--data-dir", tmp_path))
    for kind in ("text.new", "text.end"):
        assert sorted(e["text"] for e in events if e["type"] == kind) == sorted(text for text, *_ in YARD_SIGNS)
    assert [round(event["first_seen"]) for event in events if event["type"] == "passage"] == [12, 27]


def test_a_cameras_zones_and_rules_apply_by_the_time_of_filming_and_nobody_is_contacted(yard, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        (tmp_path / "site.toml").write_text(f"""
            cameras.other.url = "rtsp://{address}/other"
            cameras.yard.url = "rtsp://{address}/yard"
            cameras.yard.zones.road = [[0, 0.35], [1, 0.35], [1, 0.65], [0, 0.65]]
            cameras.yard.zones.dock = [[0, 0.65], [1, 0.65], [1, 1], [0, 1]]
            rules.each = {{ zones = "road", notify = "http://{address}/hook" }}
            rules.once = {{ zones = "road", cooldown_s = 20 }}
            rules.short = {{ zones = "road", cooldown_s = 10 }}
            rules.late = {{ zones = "dock", hours = "Sat 00:00-06:00" }}
            rules.early = {{ zones = "dock", hours = "Fri 06:00-24:00" }}
            rules.elsewhere = {{ cameras = "other" }}
        """)
        arguments = "read", yard, "--config", tmp_path / "site.toml"
        assert "other, yard" in complaint(streamsr(*arguments))
        result = streamsr(*arguments, "--camera", "yard", "--json", "--data-dir", tmp_path / "data")
        assert (result.returncode, result.stderr) == (0, "")
        rules = sorted(alert["rule"] for alert in events_of(result, "alert"))
        assert rules == ["each", "each", "late", "late", "once", "short", "short"]
        assert {event["camera"] for event in events_of(result)} == {"yard"}
        assert "NORTH EXIT" not in result.stdout
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert rows_in(tmp_path / "data", "SELECT * FROM pending") == []


def test_passages_and_values_are_rows_of_csv(yard, tmp_path):
    (tmp_path / "site.toml").write_text("""
        cameras.gate = { url = "rtsp://127.0.0.1:1/", plates = ["GB"] }
        cameras.dock = { url = "rtsp://127.0.0.1:1/", values.level.box = [120, 105, 80, 30] }
    """)
    scene = sign_scene(["-18.5"], 16)
    scene.signs[0] = replace(scene.signs[0], x=160, angle=0)
    write_clip(tmp_path / "level.mp4", filmed(scene, 40))

    def rows(clip, camera, *columns):
        result = streamsr("read", clip, "--config", tmp_path / "site.toml", "--camera", camera, "--csv", TZ="UTC")
        return [tuple(map(row.get, columns)) for row in csv.DictReader(io.StringIO(result.stdout))]

    plates = [(plate, recorded[:19]) for plate, recorded in rows(yard, "gate", "plate", "recorded")]
    assert plates == [("KX42 PRT", "2020-02-01T00:00:02"), ("KX42 PRT", "2020-02-01T00:00:17")]
    assert rows(tmp_path / "level.mp4", "dock", "name", "value", "text") == [("level", "-18.5", "'-18.5")]


def test_a_rule_with_hours_is_left_out_when_the_time_is_unknown(nvr, tmp_path):
    (tmp_path / "site.toml").write_text('rules.always.hours = "00:00-24:00"')
    arguments = "read", nvr / "monday" / "ch01.mp4", "--config", tmp_path / "site.toml", "--csv", "--kind", "alerts"
    unknown, known = streamsr(*arguments), streamsr(*arguments, "--start", "2020-01-31T14:00:00+01:00")
    assert "rules.always has hours" in unknown.stderr
    assert len(unknown.stdout.splitlines()) == 1
    (row,) = csv.DictReader(io.StringIO(known.stdout))
    assert (row["rule"], row["text"], row["recorded"][:19]) == ("always", "DOCK 7", "2020-01-31T13:00:00")


def test_csv_has_a_row_for_each_sighting_with_the_containers_time(tmp_path):
    with av.open(tmp_path / "=cmd.mp4", "w") as output:
        output.metadata["creation_time"] = "2020-03-01T08:00:00Z"
        stream = output.add_stream("libx264", rate=25, width=320, height=240)
        for picture in sign_pictures(["DOCK 7"], frames=15):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="gray")))
        output.mux(stream.encode())
    (row,) = csv.DictReader(io.StringIO(streamsr("read", tmp_path / "=cmd.mp4", "--csv").stdout))
    assert (row["recorded"], row["camera"], row["text"]) == ("2020-03-01T08:00:00.000Z", "'=cmd", "DOCK 7")


@pytest.mark.parametrize("form", ["srt", "vtt"])
def test_captions_are_right_to_two_frames_as_ffmpeg_reads_them(yard, tmp_path, form):
    (path := tmp_path / f"yard.{form}").write_text(streamsr("read", yard, f"--{form}").stdout)
    with av.open(path) as file:
        cues = [(bytes(one).decode(), one.pts / 1000, one.duration / 1000) for one in file.demux() if one.size]
    assert [text for text, *_ in cues] == [text for text, *_ in YARD_SIGNS]
    for (_, start_s, length_s), (_, first_s, last_s, *_) in zip(cues, YARD_SIGNS, strict=True):
        assert (start_s, start_s + length_s) == pytest.approx((first_s, last_s + 1 / YARD_FPS), abs=2.01 / YARD_FPS)
