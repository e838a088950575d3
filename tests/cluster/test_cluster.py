"""Ray starts only inside the trial's own namespaces, which have no route out."""

import asyncio
import importlib.util
import shutil
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace

import pytest
import zmq

from streamsr.cluster import uplink
from streamsr.cluster.exchange import Exchange
from streamsr.cluster.uplink import Uplink
from streamsr.worker.protocol import Report
from tools.cluster.hosts import can_isolate
from tools.cluster.load import load
from tools.rig import PATIENCE_S, require
from tools.rig.commands import complaint, streamsr


@pytest.mark.long
def test_three_nodes_outlast_a_killed_node_and_partitions():
    require(shutil.which("ip"), "iproute2")
    require(shutil.which("unshare"), "unshare")
    require(shutil.which("mediamtx"), "mediamtx")
    require(importlib.util.find_spec("ray"), "Ray")
    if not can_isolate():
        pytest.skip("namespaces cannot be made here")
    trial = subprocess.run([sys.executable, "-m", "tools.cluster.trial"], capture_output=True, text=True, timeout=600)
    assert trial.returncode == 0, trial.stderr[-5000:]


def test_many_workers_events_all_arrive(tmp_path):
    outcome = load(tmp_path, workers=50, rate=300, seconds=2, pictures=True)
    assert len(outcome.delays_s) == outcome.sent > 400


class Counting:
    """In place of a camera's process: 60 numbered reports."""

    output = "last words"

    def __init__(self, _name, _job, on_report, _helpers):
        self._on_report = on_report

    async def run(self, _stop):
        for number in range(60):
            self._on_report(Report([], None, [str(number)]))
            await asyncio.sleep(0.01)


def test_reports_that_are_lost_on_the_way_come_again_once_and_in_order(monkeypatch):
    monkeypatch.setattr(uplink, "CameraProcess", Counting)
    monkeypatch.setattr(uplink, "RESEND_S", 0.2)
    lost, got = {b"7", b"30", b"61"}, []

    async def main():
        with closing(Exchange("127.0.0.1")) as exchange, exchange.expecting(got.append) as run:
            take = exchange._take
            exchange._take = lambda *frames: lost.remove(frames[2]) if frames[2] in lost else take(*frames)
            serving = asyncio.create_task(exchange.serve())
            public_key, secret_key = zmq.curve_keypair()
            stranger = Uplink("gate", None, replace(run.ticket, public_key=public_key, secret_key=secret_key))
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(stranger.run(), 1)
            assert not run.heard
            await asyncio.wait_for(Uplink("gate", None, run.ticket).run(), PATIENCE_S)
            await asyncio.wait_for(Uplink("gate", None, replace(run.ticket, run=b"given up")).run(), PATIENCE_S)
            with exchange.expecting(got.append) as quiet, zmq.Context() as context, context.socket(zmq.DEALER) as actor:
                quiet.ticket.connect(actor)
                for _ in range(3):  # Asking for a view must not make it deaf to what has just come.
                    quiet.heard = False
                    actor.send_multipart([quiet.ticket.run, b"0", b""])
                    time.sleep(0.1)  # noqa: ASYNC251
                    exchange.acknowledge(quiet, view=True)
                    async with asyncio.timeout(PATIENCE_S):
                        while not quiet.heard:  # noqa: ASYNC110
                            await asyncio.sleep(0.01)
            serving.cancel()
            return run.exit.result()

    assert asyncio.run(main()) == (None, "last words")
    assert ([report.warnings[0] for report in got], lost) == (list(map(str, range(60))), set())


@pytest.mark.parametrize("cluster", ["127.0.0.1:6379", "0.0.0.0:6379", "head.example:6379", "6379"])
def test_an_address_that_ray_would_guess_at_is_refused_before_it_is_imported(cluster):
    assert "expected IP:PORT" in complaint(streamsr("node", cluster))
