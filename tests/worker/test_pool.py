import gc
import os
import sys

import pytest

from streamsr.config.camera import CameraConfig
from streamsr.simulate.clips import sign_pictures
from streamsr.simulate.codec import write_clip
from streamsr.worker import pool
from streamsr.worker.job import Job
from tools.rig.commands import children


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clips") / "dock.mp4"
    write_clip(path, sign_pictures(["DOCK 7"]))
    return str(path)


def final_texts(reports):
    return [event.text for report in reports for event in report.events if event.type == "text.end"]


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")
def test_one_worker_reads_file_after_file_with_each_cameras_settings(clip, monkeypatch):
    monkeypatch.setattr(pool, "cores", lambda: 1)
    cameras = [
        CameraConfig(url=clip, zones={"all": [[0, 0], [1, 0], [1, 1], [0, 1]]}),
        CameraConfig(url=f"{clip}.missing"),
        CameraConfig(url=clip, patterns=["Dock-7"]),
    ]
    others, workers, files = set(children(os.getpid())), set(), []
    with pool.WorkerPool(Job(camera, realtime=False) for camera in cameras) as files_read:
        for reports in files_read:
            files.append(list(reports))
            workers |= set(children(os.getpid())) - others
    assert len(workers) == 1
    assert set(children(os.getpid())) == others
    assert list(map(final_texts, files)) == [["DOCK 7"], [], ["Dock-7"]]
    assert [bool(reports[-1].outcome.error) for reports in files] == [False, True, False]
    evidence = next(report.evidence for report in files[0] if report.evidence)
    assert [placement.zones for placement in evidence.placements.values()] == [["all"]]


def test_no_file_is_lost_when_the_buffer_is_full(clip, monkeypatch):
    monkeypatch.setattr(pool, "cores", lambda: 2)
    monkeypatch.setattr(pool, "MAX_BUFFERED_BYTES", 1)
    with pool.WorkerPool(3 * [Job(CameraConfig(url=clip), realtime=False)]) as files_read:
        assert list(map(final_texts, files_read)) == 3 * [["DOCK 7"]]


def test_a_worker_leaves_its_parents_garbage_alone(clip, monkeypatch, tmp_path):
    """To free one of FFmpeg's filters, it would wait for ever for threads that only the parent has."""

    class Garbage:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            (tmp_path / str(os.getpid())).touch()

    def collect_and_serve(*pipes, serve=pool.serve):
        gc.collect()
        serve(*pipes)

    monkeypatch.setattr(pool, "serve", collect_and_serve)
    gc.disable()
    try:
        Garbage()
        with pool.WorkerPool([Job(CameraConfig(url=clip), realtime=False)]) as files_read:
            assert list(map(final_texts, files_read)) == [["DOCK 7"]]
    finally:
        gc.enable()
    gc.collect()
    assert [path.name for path in tmp_path.iterdir()] == [str(os.getpid())]
