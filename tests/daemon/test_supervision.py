import asyncio
import math
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from streamsr.config.methods import Methods
from streamsr.core.backoff import STEADY_S, Backoff
from streamsr.daemon import camera_log
from streamsr.worker import watchdog
from streamsr.worker.process import CameraProcess
from streamsr.worker.protocol import Job
from tools.rig import free_port, wait_for
from tools.rig.commands import children


def test_waits_grow_to_a_limit_and_start_again_after_a_steady_run():
    backoff = Backoff(first_s=1, longest_s=5)
    assert [backoff.after(lasted_s) for lasted_s in (0, 0, 1, 0, 0, STEADY_S, 0)] == [1, 2, 4, 5, 5, 1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")
def test_a_process_that_hangs_is_killed():
    others = set(children(os.getpid()))

    def freeze(_):
        (child,) = set(children(os.getpid())) - others
        os.kill(child, signal.SIGSTOP)

    camera = CameraProcess(
        "gate", Job(f"rtsp://127.0.0.1:{free_port()}/", None, False, [], 0.9, None, Methods()), freeze
    )
    assert asyncio.run(camera.run(asyncio.Event())) == "hung"
    assert set(children(os.getpid())) == others


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")
def test_a_process_that_only_waits_for_a_core_is_spared_until_it_has_used_too_much(monkeypatch):
    with subprocess.Popen(
        [sys.executable, "-c", "print(flush=True)\nwhile True: pass"], stdout=subprocess.PIPE
    ) as spin:
        try:
            spin.stdout.readline()
            watcher = watchdog.Vigil(spin.pid, brisk=True)
            watcher.heard()
            assert not any(watcher.has_hung() for _ in range(round(5 * watchdog.IDLE_S / watchdog.TICK_S)))
            monkeypatch.setattr(watchdog, "BUSY_S", 0.2)
            monkeypatch.setattr(watchdog, "SILENCE_S", math.inf)
            wait_for(watcher.has_hung, "the spin to be noticed")
        finally:
            spin.kill()


def test_a_camera_that_flaps_costs_a_few_lines_and_the_last_is_told(monkeypatch):
    now_s = 0.0
    monkeypatch.setattr(camera_log, "time", SimpleNamespace(monotonic=lambda: now_s))
    with capture_logs() as lines:
        log = camera_log.CameraLog("gate")
        for _ in range(500):
            log.say("info", "camera online")
            log.offline("timed out", news=True)
        assert len(lines) == camera_log.MAX_LINES + 1
        now_s = camera_log.WINDOW_S
        log.tick()
        assert (lines[-1]["event"], lines[-1]["lines_skipped"]) == ("camera offline", 999 - camera_log.MAX_LINES)
        lines.clear()
        for _ in range(5000):
            now_s += 1
            log.offline("timed out", news=False)
        assert lines == []


def test_a_process_that_fails_leaves_its_last_words(tmp_path):
    camera = CameraProcess(
        "gate", Job("clip.mp4", None, False, [], 0.9, str(tmp_path / "gone.onnx"), Methods()), pytest.fail
    )
    assert asyncio.run(camera.run(asyncio.Event())) == "failed with status 1"
    assert "gone.onnx: no such file" in camera.output
