"""Tries something in a process of its own, which takes any crash or hang, and the libraries that it needs, with it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from streamsr.errors import InputError
from streamsr.worker import children

TIMEOUT_S = 45


def ask(probe: str, *arguments: object) -> str:
    """What the function of that name, below, says of its arguments. Raises InputError as it does."""
    question = json.dumps([probe, *arguments], default=str).encode()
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
        raise InputError(f"the process that tried the {probe} {children.fate(child.returncode)}")
    sound, answer = json.loads(child.stdout)
    if not sound:
        raise InputError(answer)
    return str(answer)


def _second_reader(path: str) -> str:
    from streamsr.inference.ppocr import load_ppocr

    load_ppocr(Path(path))
    return path


def _decoder(hwaccel: str) -> str:
    from streamsr.video import hardware

    if fault := hardware.fault(hwaccel):
        raise InputError(fault)
    return hwaccel


def _camera(settings: dict[str, Any], strict: bool) -> str:
    """With `strict`, a picture that leaves nothing to read is a fault too."""
    from streamsr.config.camera import CameraConfig
    from streamsr.video.decode import Video
    from streamsr.video.source import locate

    camera = CameraConfig.model_construct(**settings | {"hwaccel": None})
    with Video(locate(camera)) as video:
        frame = next(iter(video))
        if strict:
            from streamsr.core.zones import Area, Zones
            from streamsr.video.blind import is_blank

            faults = Area(Zones(list(camera.zones.values()), camera.masks), frame.luma.shape).faults
            if video.source.live and is_blank(frame):
                faults.append("its picture is black or blank; check the lens and the light")
            if faults:
                raise InputError(f"{video.source.label}: {'; '.join(faults)}")
        return f"{video.source.label} gives {frame.luma.shape[1]}x{frame.luma.shape[0]}"


def main() -> None:
    pipe = children.settle_in()
    signal.alarm(TIMEOUT_S)
    probe, *arguments = json.load(sys.stdin)
    probes: dict[str, Any] = {"second reader": _second_reader, "decoder": _decoder, "camera": _camera}
    try:
        answer = True, probes[probe](*arguments)
    except InputError as error:
        answer = False, str(error)
    pipe.write(json.dumps(answer).encode())
    pipe.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
