import asyncio
import math
import os
import signal
import subprocess
import sys

import pytest

from streamsr.config.camera import CameraConfig
from streamsr.worker import watchdog
from streamsr.worker.job import Job
from streamsr.worker.process import CameraProcess
from tools.rig import free_port, wait_for
from tools.rig.commands import children


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")
def test_a_process_that_hangs_is_killed():
    others = set(children(os.getpid()))

    def freeze(_):
        (child,) = set(children(os.getpid())) - others
        os.kill(child, signal.SIGSTOP)

    camera = CameraProcess("gate", Job(CameraConfig(url=f"rtsp://127.0.0.1:{free_port()}/")), freeze)
    assert asyncio.run(camera.run(asyncio.Event())) == "hung"
    assert set(children(os.getpid())) == others


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")
def test_a_process_that_only_waits_for_a_core_is_spared_until_it_has_used_too_much(monkeypatch):
    with subprocess.Popen(
        [sys.executable, "-c", "print(flush=True)\nwhile True: pass"], stdout=subprocess.PIPE
    ) as spin:
        try:
            spin.stdout.readline()
            watcher = watchdog.Watchdog(spin.pid, strict=True)
            watcher.reset()
            assert not any(watcher.has_hung() for _ in range(round(5 * watchdog.IDLE_S / watchdog.TICK_S)))
            monkeypatch.setattr(watchdog, "BUSY_S", 0.2)
            monkeypatch.setattr(watchdog, "SILENCE_S", math.inf)
            wait_for(watcher.has_hung, "the spin to be noticed")
        finally:
            spin.kill()


def test_a_process_that_fails_leaves_its_output(tmp_path):
    camera = CameraProcess("gate", Job(CameraConfig(url="clip.mp4"), second_reader=tmp_path / "gone.onnx"), pytest.fail)
    assert asyncio.run(camera.run(asyncio.Event())) == "failed with status 1"
    assert "gone.onnx: no such file" in camera.output
