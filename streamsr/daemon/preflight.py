"""What is checked before the daemon starts, so that bad input gets one line and no more."""

import multiprocessing
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from streamsr import hub
from streamsr.config import CameraConfig
from streamsr.errors import InputError, SourceError
from streamsr.methods import Methods
from streamsr.video import hardware
from streamsr.video.decode import Video
from streamsr.video.source import locate

Given = TypeVar("Given")


def live_cameras(cameras: Mapping[str, CameraConfig]) -> set[str]:
    """The cameras that are worth trying for ever. One bad camera stops nothing, but there must be one that may work."""
    if not cameras:
        raise InputError("no camera: give a SOURCE, or a --config with a [cameras.NAME] table")
    live = set()
    for name, camera in cameras.items():
        with suppress(SourceError):  # Its process will report it.
            if locate(camera).live:
                live.add(name)
    if not live:
        _require_one_video(cameras)
    return live


def find_second_reader(configured: str | None) -> Path | None:
    """Loads it once here, so that a bad one fails the start and not every camera's process."""
    path = hub.find(configured)
    if path:
        _apart(hub.check, path)
    return path


def hardware_faults(cameras: Mapping[str, CameraConfig]) -> dict[str, str]:
    """The values of `hwaccel` that cannot be used, and why."""
    settings = {camera.hwaccel for camera in cameras.values() if camera.hwaccel}
    return {setting: fault for setting in settings if (fault := _apart(hardware.fault, setting))}


def _apart(check: Callable[[Given], str | None], given: Given) -> str | None:
    """In a process of its own, so that the daemon does not keep the libraries that it loads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(check, given).result()


def readers(methods: Methods, second_reader: Path | None) -> list[str]:
    """Their names. Tesseract is tried here, so that a missing language fails the start."""
    if not methods.tesseract_language:
        return ["builtin", "ppocr"] if second_reader else ["builtin"]
    from streamsr.recognize.tesseract import Tesseract

    Tesseract(methods.tesseract_language)
    return [f"tesseract {methods.tesseract_language}"]


def _require_one_video(cameras: Mapping[str, CameraConfig]) -> None:
    problems = []
    for name, camera in cameras.items():
        try:
            with Video(replace(locate(camera), hwaccel=None)) as video:
                next(iter(video))
            return
        except SourceError as error:
            problems.append(f"camera {name}: {error}")
    raise InputError("; ".join(problems))
