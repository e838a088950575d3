"""The daemon as its operator sees it: reloads, health, systemd and Prometheus."""

import json
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest

from streamsr.simulate.clips import sign_pictures
from streamsr.simulate.codec import write_clip
from tools.rig import PATIENCE_S, free_port, require, wait_for, web
from tools.rig.commands import daemon, titled
from tools.rig.events import assert_consistent
from tools.rig.rtsp import RtspCamera

ROOT = Path(__file__).parents[2]
UNIT = ROOT / "systemd" / "streamsr.service"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, prlimit and systemd's tools")


@pytest.fixture(scope="module")
def pictures():
    return sign_pictures(["GATE 42"], height_px=9, frames=25)


@pytest.fixture
def site(pictures):
    with web.serve(web.mjpeg((pictures + pictures[::-1]) * 200, 0.04)) as address:
        yield address


def health(run):
    status, body = run.get("/healthz")
    assert json.loads(body)["healthy"] == (status == 200)
    return json.loads(body)


def test_a_reload_restarts_only_what_changed_and_a_bad_file_changes_nothing(tmp_path, site):
    config = tmp_path / "streamsr.toml"

    def write(*names, more=""):
        config.write_text("".join(f'[cameras.{name}]\nurl = "{site}"\n' for name in names) + more)

    write("same", "gone", "edited")
    with daemon(tmp_path, "--config", config) as run:
        run.until(lambda: len(run.of_type("text.new")) == 3)
        config.write_text('[cameras.same]\nulr = "rtsp://me:SECRET@127.0.0.1/"')
        run.process.send_signal(signal.SIGHUP)
        run.until(lambda: run.logged("the config was not reloaded"))
        assert "did you mean url" in run.logged("the config was not")[0]["cause"]
        assert run.metric("streamsr_config_loaded") == 0
        assert not run.of_type("camera.offline")

        write("same", "new", "edited", more="patterns = ['Gate-42']\n")
        config.write_text('replay = "tcp://127.0.0.1:1"\n' + config.read_text())
        run.process.send_signal(signal.SIGHUP)
        run.until(lambda: len(run.of_type("text.new")) == 5)
        offline = {event["camera"]: event["reason"] for event in run.of_type("camera.offline")}
        assert offline == dict.fromkeys(("gone", "edited"), "the config changed")
        assert [event["text"] for event in run.of_type("text.new", "edited")] == ["GATE 42", "Gate-42"]
        assert health(run)["cameras"] == dict.fromkeys(("same", "new", "edited"), "online")
        assert run.metric("streamsr_config_loaded") == 1
        assert '"gone"' not in run.metrics()
        assert run.logged("these changes need a restart")[0]["keys"] == ["replay"]
        run.stop()
    assert len(run.of_type("text.new", "same")) == 1
    assert_consistent(run.events)
    assert "SECRET" not in run.log()


def test_on_a_full_disk_it_goes_on_says_so_and_recovers(tmp_path, pictures):
    camera = RtspCamera(tmp_path)
    with daemon(tmp_path, camera.url()) as run:
        run.until(lambda: run.of_type("camera.offline"))
        assert health(run) == {"healthy": True, "faults": [], "cameras": {"camera1": "offline"}}
        limits = resource.prlimit(run.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(run.process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))  # Its log cannot be written either.
        with camera.running(pictures):
            run.until(lambda: run.of_type("text.new"))
            assert "cannot write the journal" in health(run)["faults"][0]
            assert run.metric("streamsr_healthy") == 0
            assert run.metric("streamsr_unstored_events_total", camera="camera1") == 2
            resource.prlimit(run.process.pid, resource.RLIMIT_FSIZE, limits)
            run.until(lambda: health(run)["healthy"])
            run.stop()
    assert [event["seq"] for event in run.events if event["camera"]] == [1, None, None, 2, 3]


def test_a_blind_camera_shows_in_the_log_the_metrics_and_prometheus(tmp_path):
    require(shutil.which("prometheus"), "prometheus")
    (tmp_path / "list.csv").write_text("AB12 CDE")
    (tmp_path / "rule.toml").write_text(f'[rules.a]\nwatchlist = "list.csv"\nnotify = "http://127.0.0.1:{free_port()}"')
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        daemon(tmp_path, f"tcp://127.0.0.1:{server.getsockname()[1]}", "--config", tmp_path / "rule.toml") as run,
    ):
        server.settimeout(PATIENCE_S)
        settings, address = tmp_path / "prometheus.yml", f"127.0.0.1:{free_port()}"
        job = {"job_name": "streamsr", "static_configs": [{"targets": [run.http]}]}
        often = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        rules = [str(ROOT / "configs" / "alerts.yml")]
        settings.write_text(json.dumps({"global": often, "rule_files": rules, "scrape_configs": [job]}))
        command = ["prometheus", f"--config.file={settings}", f"--web.listen-address={address}", "--log.level=error"]

        named = cv2.putText(np.zeros((240, 320), np.uint8), "FRONT GATE", (20, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255)

        def ask(what):
            with suppress(OSError), urllib.request.urlopen(f"http://{address}/api/v1/{what}") as response:
                return json.load(response)["data"]

        def until_alerted():
            """Five times as fast as it claims, so that its minute is soon over."""
            deadline_s = time.monotonic() + PATIENCE_S
            while [alert["labels"]["alertname"] for alert in (ask("alerts") or {"alerts": []})["alerts"]] != [
                "StreamsrCameraBlind"
            ]:
                assert time.monotonic() < deadline_s, run.log()
                yield named
                time.sleep(0.1)
            assert health(run)["cameras"] == {"camera1": "blind"}

        with subprocess.Popen(command, cwd=tmp_path) as prometheus, server.accept()[0] as viewer:
            try:
                with viewer.makefile("wb", 0) as stream:
                    write_clip(stream, until_alerted(), fps=2, container="flv", options={"flush_packets": "1"})
                (group,) = ask("rules")["groups"]
            finally:
                prometheus.kill()
        assert {rule["health"] for rule in group["rules"]} == {"ok"}
        assert all(f"\n{name}" in run.metrics() for name in re.findall(r"streamsr_\w+", Path(rules[0]).read_text()))
        assert len(run.logged("camera blind")) == 1
        run.until(lambda: "FRONT GATE" in run.texts())


def test_systemd_is_told_of_the_start_and_the_watchdog_starves_when_no_camera_can_run(tmp_path, ppocr_model):
    model = Path(shutil.copy(ppocr_model, tmp_path))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0streamsr-test-{free_port()}")
        systemd.settimeout(PATIENCE_S)
        environment = {"NOTIFY_SOCKET": f"@{systemd.getsockname()[1:].decode()}", "WATCHDOG_USEC": "300000"}
        with daemon(tmp_path, f"rtsp://127.0.0.1:{free_port()}/", STREAMSR_PPOCR=str(model), **environment) as run:
            assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
            run.until(lambda: run.of_type("camera.offline"))
            model.rename(tmp_path / "away")
            os.kill(*titled(run.process.pid, "template"), signal.SIGKILL)
            run.until(lambda: health(run)["faults"] == ["no camera's process can start"])
            systemd.settimeout(1)
            with pytest.raises(TimeoutError):
                for _ in range(1000):
                    systemd.recv(99)
            (tmp_path / "away").rename(model)
            systemd.settimeout(PATIENCE_S)
            assert systemd.recv(99) == b"WATCHDOG=1"
            run.stop()
            wait_for(lambda: systemd.recv(99) == b"STOPPING=1", "the last word")


def test_the_unit_is_valid_and_hardened(tmp_path):
    require(shutil.which("systemd-analyze"), "systemd")
    require("--offline" in subprocess.check_output(["systemd-analyze", "--help"], text=True), "a newer systemd-analyze")
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/streamsr/bin/streamsr", sys.executable))
    node = tmp_path / "streamsr-node.service"
    node.write_text(UNIT.with_name(node.name).read_text().replace("/opt/streamsr/bin/streamsr", sys.executable))
    for arguments in (["verify", "--recursive-errors=no", node], ["security", "--offline=true", "--threshold=20"]):
        result = subprocess.run(["systemd-analyze", *arguments, unit], capture_output=True, text=True)
        assert result.returncode == 0 and UNIT.name not in result.stderr, result.stdout + result.stderr
