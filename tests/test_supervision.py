import asyncio
import os
import signal
import sys

import pytest
from streamsr.daemon.backoff import STEADY_S, Backoff

from streamsr.daemon import process
from streamsr.daemon.process import CameraProcess
from streamsr.daemon.protocol import Job
from streamsr.methods import Methods
from tests.rig import free_port
from tests.rig.commands import children


def test_waits_grow_to_a_limit_and_start_again_after_a_steady_run():
    backoff = Backoff(first_s=1, longest_s=5)
    assert [backoff.after(lasted_s) for lasted_s in (0, 0, 1, 0, 0, STEADY_S, 0)] == [1, 2, 4, 5, 5, 1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")
def test_a_process_that_hangs_is_killed(monkeypatch):
    monkeypatch.setattr(process, "SILENCE_S", 1.0)
    others = set(children(os.getpid()))

    def freeze(_):
        (child,) = set(children(os.getpid())) - others
        os.kill(child, signal.SIGSTOP)

    camera = CameraProcess(Job(f"rtsp://127.0.0.1:{free_port()}/", None, False, [], 0.9, None, Methods()), freeze)
    assert asyncio.run(camera.run(asyncio.Event())) == "hung"
    assert set(children(os.getpid())) == others


def test_a_process_that_fails_leaves_its_last_words(tmp_path):
    camera = CameraProcess(Job("clip.mp4", None, False, [], 0.9, str(tmp_path / "gone.onnx"), Methods()), pytest.fail)
    assert asyncio.run(camera.run(asyncio.Event())) == "failed with status 1"
    assert "gone.onnx: no such file" in camera.output
