"""The whole product, from a camera to a plain subscriber."""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from streamsr.simulate.clips import sign_pictures
from streamsr.simulate.codec import write_clip
from tools.rig import PATIENCE_S, free_port, wait_for, web
from tools.rig.clips import frames_of
from tools.rig.commands import COMMAND, complaint, daemon, parent, streamsr
from tools.rig.events import assert_consistent
from tools.rig.relay import Relay
from tools.rig.rtsp import RtspCamera

TEXTS = ["GATE 42", "NORTH EXIT"]

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")


@pytest.fixture(scope="module")
def pictures():
    return sign_pictures(TEXTS, height_px=8, frames=50)


@linux_only
def test_an_rtsp_cameras_text_reaches_a_subscriber(tmp_path, pictures):
    camera = RtspCamera(tmp_path)
    (tmp_path / "streamsr.toml").write_text(f'[cameras.gate]\nurl = "{camera.url()}?token=s3cr-token"')
    with camera.running(pictures), daemon(tmp_path, "--config", tmp_path / "streamsr.toml") as run:
        run.until(lambda: run.texts() >= set(TEXTS) and run.of_type("heartbeat"))
        assert run.metric("streamsr_camera_online", camera="gate") == 1
        assert run.metric("streamsr_frames_total", camera="gate") > 0
        assert run.metric("streamsr_events_total", camera="gate", type="text.new") == len(TEXTS)
        (child,) = run.workers()
        exposed = run.metrics() + Path(f"/proc/{child}/cmdline").read_text()
        run.stop(signal.SIGTERM)
    assert sorted(event["text"] for event in run.of_type("text.end", "gate")) == TEXTS
    assert_consistent(run.events)
    assert parent(child) is None
    assert "s3cr" not in exposed + run.log() + json.dumps(run.events)
    assert [json.loads(line)["event"] for line in run.log().splitlines()][-1] == "stopped"


def test_a_cameras_patterns_choose_how_its_text_is_written(tmp_path, pictures):
    write_clip(tmp_path / "gate.mp4", pictures)
    (tmp_path / "streamsr.toml").write_text("[cameras.gate]\nurl = 'gate.mp4'\npatterns = ['N0RTH-EX1T', 'Gate-4.']")
    with daemon(tmp_path, "--config", tmp_path / "streamsr.toml") as run:
        run.until(lambda: run.of_type("camera.offline"))
        run.stop(signal.SIGTERM)
    assert run.texts() == {"Gate-42", "NORTH EXIT"}


def test_real_footage_over_rtsp(tmp_path, bench, ppocr_model):
    lines = {line["text"] for line in json.loads((bench / "real" / "real-text.json").read_text())["lines"]}
    footage = [frame.luma for frame in frames_of(bench / "real" / "real-text.avi")]
    even = [np.pad(luma, [(0, size % 2) for size in luma.shape], "edge") for luma in footage]  # H.264 needs it.
    camera = RtspCamera(tmp_path)
    with (
        camera.running(even, fps=8, quality=10),
        daemon(tmp_path, camera.url(), STREAMSR_PPOCR=str(ppocr_model)) as run,
    ):
        run.until(lambda: len(run.texts() & lines) >= 4)
        run.stop()
    assert_consistent(run.events)


def test_each_outage_is_announced_once_and_the_camera_comes_back(tmp_path, pictures):
    camera = RtspCamera(tmp_path)
    with daemon(tmp_path, camera.url(), "--min-confidence", 0) as run:
        run.until(lambda: run.of_type("camera.offline"))
        for outages in (2, 3):
            with camera.running(pictures):
                run.until(lambda: run.events[-1]["type"].startswith("text."))
            run.until(lambda outages=outages: len(run.of_type("camera.offline")) == outages)
        assert run.metric("streamsr_camera_restarts_total", camera="camera1") == 0
        run.stop(signal.SIGINT)
    assert "Connection refused" in run.of_type("camera.offline")[0]["reason"]
    assert [len(run.of_type(kind)) for kind in ("camera.online", "camera.offline")] == [2, 3]
    assert_consistent(run.events)
    assert "s3cr" not in run.log() + json.dumps(run.events)


@linux_only
def test_a_killed_process_has_its_sightings_ended_and_is_replaced(tmp_path, pictures):
    swaying = (pictures + pictures[::-1]) * 100
    with web.serve(web.mjpeg(swaying, 0.04)) as site, daemon(tmp_path, site, "--min-confidence", 0) as run:
        run.until(lambda: run.of_type("text.new"))
        os.kill(*run.workers(), signal.SIGKILL)
        run.until(lambda: len(run.of_type("camera.online")) == 2)
        assert "died" in run.of_type("camera.offline")[0]["reason"]
        assert_consistent(run.events[: run.events.index(run.of_type("camera.online")[1])])
        assert run.metric("streamsr_camera_restarts_total", camera="camera1") == 1

        (child,) = run.workers()
        os.kill(child, signal.SIGSTOP)  # Even a process that can do nothing must die with the daemon.
        run.process.kill()
        wait_for(lambda: parent(child) is None, "the camera's process to die")


def test_a_file_plays_once_among_bad_cameras_and_is_replayed_after_a_restart(tmp_path, pictures):
    write_clip(tmp_path / "front door.mp4", pictures)
    (tmp_path / "junk.mp4").write_text("junk")
    bad = [tmp_path / "missing.mp4", tmp_path / "junk.mp4", "rstp://127.0.0.1/"]
    with daemon(tmp_path, *bad, tmp_path / "front door.mp4", "--min-confidence", 0) as first:
        first.until(lambda: len(first.of_type("camera.offline")) == 4)
        first.until(lambda: first.events[-1]["type"] == "heartbeat")
        latest = first.events[-1]["seq"]
        assert latest == max(event["seq"] for event in first.events if event["camera"])
        assert first.metric("streamsr_frames_total", camera="front door") == len(pictures)
        second = streamsr("run", bad[2], tmp_path / "front door.mp4", "--data-dir", tmp_path / "data", *free_ports())
        assert "another streamsr" in complaint(second)
        first.stop()
    assert first.of_type("text.end", "front door")
    assert first.of_type("camera.offline", "front door")[0]["reason"] == "end of file"

    with daemon(tmp_path, f"rtsp://127.0.0.1:{free_port()}/") as again:
        command = [*COMMAND, "tail", again.endpoint, "--json", "--since", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as tail:
            impatience = threading.Timer(PATIENCE_S, tail.kill)
            impatience.start()
            try:
                stored = (event for event in map(json.loads, tail.stdout) if event["type"] != "heartbeat")
                replayed = [next(stored) for _ in range(latest + 1)]
            finally:
                impatience.cancel()
                tail.send_signal(signal.SIGINT)
            assert tail.wait(PATIENCE_S) == 0
    assert replayed[:latest] == [event for event in first.events if event["type"] != "heartbeat"]
    assert_consistent(first.events)
    assert (replayed[-1]["seq"], replayed[-1]["type"]) == (latest + 1, "camera.offline")


def free_ports():
    return ["--publish", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0"]


@pytest.mark.parametrize(("flag", "form"), [("--publish", "tcp://127.0.0.1:{}"), ("--http", "127.0.0.1:{}")])
def test_a_port_in_use(flag, form):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = form.format(taken.getsockname()[1])
        line = complaint(streamsr("run", f"rtsp://127.0.0.1:{free_port()}/", *free_ports(), flag, address))
    assert f"{address}: Address already in use" in line


def test_the_demo_shows_sightings_and_stops():
    result = streamsr("demo", "--seconds", 8, "--json", *free_ports())
    assert result.returncode == 0, result.stderr
    events = [json.loads(line) for line in result.stdout.splitlines()]
    assert any(event["type"] == "text.new" for event in events)
    assert_consistent(events)


def test_a_refused_login_is_tried_again_at_a_reload(tmp_path, pictures):
    camera = RtspCamera(tmp_path)
    with camera.running(pictures), Relay(camera.port) as relay:
        relay.mode = "wrong password"
        with daemon(tmp_path, camera.url().replace(str(camera.port), str(relay.port))) as run:
            run.until(lambda: run.of_type("camera.offline"))
            assert "the login was refused (401" in run.of_type("camera.offline")[0]["reason"]
            assert relay.wrong_logins == 1
            relay.mode = "sound"
            run.process.send_signal(signal.SIGHUP)
            run.until(lambda: run.of_type("camera.online") and run.logged("reloaded"))
            assert run.logged("reloaded")[0]["restarted"] == ["camera1"]
            assert len(run.of_type("camera.offline")) == 1


def test_a_snapshot_cameras_signs_are_published_once(tmp_path):
    answers = itertools.cycle(sign_pictures(TEXTS, height_px=14, frames=1))
    with web.serve(web.snapshots(answers)) as site, daemon(tmp_path, f"{site}/snapshot.jpg") as run:
        run.until(lambda: run.texts() >= set(TEXTS) and run.metric("streamsr_frames_total", camera="camera1") >= 8)
        assert not run.of_type("camera.offline")
        run.stop()
    assert sorted(event["text"] for event in run.of_type("text.new")) == TEXTS
