import asyncio
import math
import os
import signal
import subprocess
import sys

import pytest

from streamsr.config.camera import CameraConfig
from streamsr.worker import watchdog
from streamsr.worker.forked import ForkedProcess
from streamsr.worker.helpers import keep_helpers
from streamsr.worker.job import Job
from streamsr.worker.process import CameraProcess
from tools.rig import free_port, wait_for
from tools.rig.commands import children, parent, titled, workers
from tools.speed.usage import memory_mb

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")


@pytest.fixture(params=["forked", "a child"])
def helpers(request):
    with keep_helpers() as kept:
        yield kept if request.param == "forked" else None


def unreachable():
    return Job(CameraConfig(url=f"rtsp://127.0.0.1:{free_port()}/"))


@linux_only
def test_a_process_that_hangs_is_killed(helpers):
    others, frozen = set(children(os.getpid())), set()

    def freeze(_):
        (child,) = workers(os.getpid()).values() if helpers else set(children(os.getpid())) - others
        os.kill(child, signal.SIGSTOP)
        frozen.add(child)

    assert asyncio.run(CameraProcess("gate", unreachable(), freeze, helpers).run(asyncio.Event())) == "hung"
    assert [parent(child) for child in frozen] == [None]


@linux_only
def test_workers_share_the_templates_memory_and_a_template_that_dies_or_hangs_is_replaced(monkeypatch):
    async def start(names):
        stop, cameras = asyncio.Event(), [CameraProcess(name, unreachable(), lambda _: None, kept) for name in names]
        runs = asyncio.gather(*(camera.run(stop) for camera in cameras))
        await asyncio.to_thread(wait_for, lambda: all(camera.started for camera in cameras), "the workers")
        return stop, runs, *titled(os.getpid(), "template")

    async def main():
        _, runs, first = await start("ab")
        memory = memory_mb(workers(os.getpid())["b"])
        assert memory["Private_Dirty"] < memory["Anonymous"] / 3
        assert len(os.listdir(f"/proc/{first}/task")) == 1
        os.kill(first, signal.SIGKILL)
        assert await runs == 2 * ["died: Killed"]

        _, runs, second = await start("a")
        os.kill(second, signal.SIGSTOP)
        with monkeypatch.context() as patch:
            patch.setattr(watchdog, "SILENCE_S", 1)
            assert await runs == ["died: Killed"]

        stop, runs, _ = await start("ab")
        stop.set()
        assert await runs == [None, None]

    others = set(children(os.getpid()))
    with keep_helpers() as kept:
        asyncio.run(main())
    assert set(children(os.getpid())) == others


@linux_only
def test_a_worker_is_killed_when_its_supervisor_hangs_up():
    async def main():
        process = await ForkedProcess.start(kept.template, "gate", unreachable(), 1000)
        os.kill(process.pid, signal.SIGSTOP)
        process.close()
        return process.pid

    with keep_helpers() as kept:
        pid = asyncio.run(main())
        wait_for(lambda: parent(pid) is None, "the worker to die")


@linux_only
def test_a_template_that_cannot_start_fails_the_camera_and_a_slow_one_delays_no_stop(monkeypatch):
    stopped = asyncio.Event()
    stopped.set()
    with keep_helpers() as kept:
        camera = CameraProcess("gate", unreachable(), pytest.fail, kept)
        monkeypatch.setattr(sys, "executable", "/no/such/python")
        assert asyncio.run(camera.run(asyncio.Event())) == "could not start: its template ended"
        monkeypatch.undo()
        assert asyncio.run(camera.run(stopped)) == "was stopped before it began"


@linux_only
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


def test_a_process_that_fails_leaves_its_output(tmp_path, helpers):
    job = Job(CameraConfig(url="clip.mp4"), second_reader=tmp_path / "gone.onnx")
    camera = CameraProcess("gate", job, pytest.fail, helpers)
    assert asyncio.run(camera.run(asyncio.Event())) == "failed with status 1"
    assert "gone.onnx: no such file" in camera.output
