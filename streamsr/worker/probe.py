"""Runs a check in a child process, so that the caller is spared its crashes, its hangs and its imports."""

import json
import os
import pickle
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamsr.config.camera import CameraConfig
from streamsr.core.process import limit_process
from streamsr.errors import InputError
from streamsr.worker import children
from streamsr.worker.job import Job

TIMEOUT_S = 45


def ask(probe: str, *arguments: object) -> str:
    """Calls the check of that name in a child process. Returns its answer, or raises its InputError."""
    question = pickle.dumps([probe, *arguments])
    try:
        child = subprocess.run(
            children.command("probe"),
            input=question,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=children.environment(),
        )
    except OSError as error:
        raise InputError(f"cannot start a process to try the {probe}: {error.strerror}") from None
    if child.returncode == -signal.SIGALRM:
        raise InputError(f"no answer from the {probe} in {TIMEOUT_S} s")
    if child.returncode:
        raise InputError(f"the process that tried the {probe} {children.describe_exit(child.returncode)}")
    passed, answer = json.loads(child.stdout)
    if not passed:
        raise InputError(answer)
    return str(answer)


def accelerator_fault(accelerator: str) -> str | None:
    """Returns why the nets cannot run there, or None if they can."""
    return None if accelerator == "cpu" else _fault("accelerator", accelerator)


def decoder_fault(hwaccel: str | None) -> str | None:
    """Returns why that device cannot decode, or None if it can."""
    return _fault("decoder", hwaccel) if hwaccel else None


def on_usable_devices(job: Job) -> tuple[Job, list[str]]:
    """Returns the job with the CPU in place of each device that this machine lacks, and a warning for each."""
    warnings = []
    if fault := accelerator_fault(job.accelerator):
        job = replace(job, accelerator="cpu")
        warnings.append(f"no accelerator; using the CPU: {fault}")
    if fault := decoder_fault(job.camera.hwaccel):
        job = job.with_camera(hwaccel=None)
        warnings.append(f"no hardware decoding; using the CPU: {fault}")
    return job, warnings


def _fault(probe: str, setting: str) -> str | None:
    try:
        ask(probe, setting)
    except InputError as error:
        return str(error)
    return None


def _accelerator(accelerator: str) -> str:
    import numpy as np

    from streamsr.inference.net import MODELS
    from streamsr.inference.session import Session

    if sys.platform != "linux":
        raise InputError("an accelerator needs Linux")
    try:
        Session(MODELS / "detector.onnx", accelerator).run(np.zeros((1, 1, 64, 64), np.float32))
    except InputError:
        raise
    except Exception as error:  # onnxruntime's errors have no common base.
        raise InputError(f"{accelerator} cannot run a net: {str(error).strip().splitlines()[0][-200:]}") from None
    return accelerator


def _second_reader(path: Path) -> str:
    from streamsr.inference.ppocr import load_ppocr

    load_ppocr(path)
    return str(path)


def _decoder(hwaccel: str) -> str:
    from streamsr.video import hardware

    if fault := hardware.fault(hwaccel):
        raise InputError(fault)
    return hwaccel


def _camera(camera: CameraConfig, strict: bool) -> str:
    """With `strict`, a picture that leaves nothing to read is a fault too."""
    from streamsr.video.decode import Video
    from streamsr.video.source import locate

    with Video(locate(camera.model_copy(update={"hwaccel": None}))) as video:
        frame = next(iter(video))
        if strict:
            from streamsr.core.zones import Area, Zones
            from streamsr.video.blind import is_blank

            faults = Area(Zones(list(camera.zones.values()), list(camera.masks.values())), frame.luma.shape).faults
            if video.source.live and is_blank(frame):
                faults.append("its picture is black or blank; check the lens and the light")
            if faults:
                raise InputError(f"{video.source.label}: {'; '.join(faults)}")
        return f"{video.source.label} gives {frame.luma.shape[1]}x{frame.luma.shape[0]}"


def main() -> None:
    pipe = children.take_stdout()
    children.attach_to_parent()
    signal.alarm(TIMEOUT_S)
    probe, *arguments = pickle.load(sys.stdin.buffer)
    limit_process(video=probe == "camera")
    probes: dict[str, Any] = {
        "accelerator": _accelerator,
        "second reader": _second_reader,
        "decoder": _decoder,
        "camera": _camera,
    }
    try:
        answer = True, probes[probe](*arguments)
    except InputError as error:
        answer = False, str(error)
    pipe.write(json.dumps(answer).encode())
    pipe.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
