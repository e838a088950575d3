"""What is checked before the daemon starts, so that bad input gets one line and no more."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from streamsr import hub
from streamsr.config import CameraConfig
from streamsr.errors import InputError, SourceError
from streamsr.methods import Methods
from streamsr.video.decode import Video
from streamsr.video.source import locate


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
        hub.load(path)
    return path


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
            with Video(locate(camera)) as video:
                next(iter(video))
            return
        except SourceError as error:
            problems.append(f"camera {name}: {error}")
    raise InputError("; ".join(problems))
