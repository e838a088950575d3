"""The net server runs on the CPU here, as it would on any other device."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from streamsr.api import frames_of
from streamsr.core import local_socket
from streamsr.inference.net import MODELS, Net
from streamsr.inference.serving import NetClient, NetServer
from streamsr.inference.session import Session
from streamsr.pipeline import Pipeline
from streamsr.simulate.clips import sign_pictures
from streamsr.simulate.codec import write_clip
from streamsr.worker.helpers import Keeper
from tools.rig import free_port, wait_for
from tools.rig.commands import complaint, daemon, streamsr, titled

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="an accelerator needs Linux")
MISSING = "cuda:99"


def test_waiting_requests_of_one_shape_are_one_batch_and_each_gets_its_own_result(ppocr_model, monkeypatch):
    rng = np.random.default_rng(0)
    requests = [rng.random((1, 3, 48, width), np.float32) for width in (32, 32, 48, 32)]
    alone = [Session(ppocr_model).run(images) for images in requests]
    batches, run = [], Session.run
    monkeypatch.setattr(Session, "run", lambda session, images: batches.append(len(images)) or run(session, images))
    server, (address, listener) = NetServer(at_once=1), local_socket.listen()
    with listener, ThreadPoolExecutor(len(requests)) as pool:
        with server.turns:  # The device is busy.
            answers = [pool.submit(NetClient(address, "cpu").run, ppocr_model, images) for images in requests]
            for _ in requests:
                threading.Thread(target=server.serve, args=(local_socket.accept(listener),), daemon=True).start()
            wait_for(lambda: sum(map(len, list(server._waiting.values()))) == len(requests), "the requests")
        for answer, (expected,) in zip(answers, alone, strict=True):
            np.testing.assert_allclose(answer.result()[0], expected, atol=1e-5)
    assert sorted(batches) == [1, 3]
    assert server._sessions.cache_info().misses == 1


def test_a_pipeline_reads_the_same_through_a_server_that_is_killed_on_the_way(monkeypatch):
    pictures = sign_pictures(["GATE 42"])

    def struck():
        for number, picture in enumerate(pictures):
            if number == 1:
                os.kill(*titled(os.getpid(), "net server"), signal.SIGKILL)
            yield picture

    def read(frames):
        return [(one.type, one.frame, one.text, one.confidence) for one in Pipeline().run(frames_of(frames, 0.04))]

    expected = read(pictures)
    with closing(Keeper("net_server")) as server:
        monkeypatch.setattr(Net, "client", NetClient(server.address, "cpu"))
        monkeypatch.setattr(Session, "run", pytest.fail)
        assert read(struck()) == expected != []
        with pytest.raises(RuntimeError, match=r"absent\.onnx on cpu"):
            Net(MODELS / "absent.onnx")
    assert titled(os.getpid(), "net server") == []


def test_a_missing_accelerator_is_said_at_the_start_and_the_cpu_is_used(tmp_path):
    write_clip(clip := tmp_path / "gate.mp4", sign_pictures(["GATE 42"]))
    result = streamsr("read", clip, "--accelerator", MISSING)
    assert result.returncode == 0 and "GATE 42" in result.stdout
    assert "no accelerator; using the CPU" in result.stderr

    (config := tmp_path / "streamsr.toml").write_text(f'accelerator = "{MISSING}"\n[cameras.gate]\nurl = "gate.mp4"')
    with daemon(tmp_path, "--config", config) as run:
        run.until(lambda: "GATE 42" in run.texts())
        assert titled(run.process.pid, "net server") == []
    assert [line["accelerator"] for line in run.logged("started") + run.logged("no accelerator")] == ["cpu", MISSING]
    addresses = "--publish", f"tcp://127.0.0.1:{free_port()}", "--http", f"127.0.0.1:{free_port()}"
    assert "FIX  accelerator" in streamsr("check", "--config", config, *addresses).stdout
    assert "--accelerator: expected cpu, cuda" in complaint(streamsr("read", clip, "--accelerator", "gpu"))
