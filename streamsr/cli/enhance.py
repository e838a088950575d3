"""`streamsr enhance`"""

import itertools
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import PIL.Image

from streamsr.baselines.estimators import ESTIMATORS
from streamsr.cli.output import complain
from streamsr.cli.progress import ProgressBar
from streamsr.config.camera import CameraConfig
from streamsr.config.settings import Config, with_flags
from streamsr.core.frame import Frame
from streamsr.core.geometry import Box
from streamsr.core.redact import printable
from streamsr.errors import InputError
from streamsr.inference import download
from streamsr.inference.ppocr import load_ppocr
from streamsr.reconstruct.box import fuse_box, scale_for, tune_by_a_line
from streamsr.reconstruct.tuning import estimate_tuning
from streamsr.render.comparison import LINE_RIM_CELLS, Colour, draw
from streamsr.render.sighting_windows import sightings
from streamsr.track.grid import Grid
from streamsr.video.burst import burst, is_photograph, photographs_in
from streamsr.video.decode import Video
from streamsr.video.source import locate

BOX_S = 4.0
"""How long a box is followed, unless an end is given."""


def enhance_files(
    files: Sequence[str],
    out: Path | None,
    box: tuple[int, int, int, int] | None,
    scale: int | None,
    start_s: float | None,
    end_s: float | None,
    compare: bool,
    **flags: object,
) -> None:
    config = with_flags(Config(min_confidence=0), files, **flags)
    name, methods = next(iter(config.cameras)), config.methods
    if scale and not box:
        raise InputError("--scale is for a --box; each line has the scale that suits its height")
    if end_s is not None and end_s <= (start_s or 0):
        raise InputError("--end must come after --start")
    paths = [Path(file) for file in files]
    if len(files) == 1 and os.path.isdir(files[0]):
        name, paths = printable(paths[0].resolve().name) or name, photographs_in(paths[0])
    if len(paths) > 1 or is_photograph(paths[0]):
        if (start_s, end_s) != (None, None):
            raise InputError("--start and --end are for a video, and photographs have no times")
        frames = burst(paths)
    else:
        start_s = start_s or 0.0
        frames = _video(name, config.cameras[name], start_s, end_s or (start_s + BOX_S if box else math.inf))
    estimators = list(ESTIMATORS) if compare else [methods.estimator]
    save = _saver(out or Path(f"{name}-enhanced"), name)

    if box:
        scale = scale_for(*box[2:], scale)
        first, (left, top, width, height) = next(frames), box
        window = fuse_box(first, frames, *box, scale)
        _, pose = Grid.around(Box(left + (width - 1) / 2, top + (height - 1) / 2, width, height), height * scale)
        colour = Colour.of(first, pose, window.grid)
        print(save(draw(window, 0, estimators, methods, tune_by_a_line, colour)), flush=True)
        return
    model, count = download.find(), 0
    second_reader = load_ppocr(model) if model else None
    for event, window, hues in sightings(frames, config.min_confidence, second_reader, methods):
        path = save(draw(window, LINE_RIM_CELLS, estimators, methods, estimate_tuning, hues))
        print(path, f"{event.pts:.2f}", f"{event.confidence:.2f}", printable(event.text), sep="\t", flush=True)
        count += 1
    if not count:
        complain(f"{name}: no text found; --box X,Y,W,H enhances a place of your choice")


def _video(name: str, camera: CameraConfig, start_s: float, end_s: float) -> Iterator[Frame]:
    source, given = locate(camera), False
    with (
        Video(source, start_s=start_s) as video,
        ProgressBar(hidden=sys.stdout.isatty()) as bar,
    ):
        for frame in video:
            bar.show(name, frame.pts_s, video.duration_s)
            if frame.pts_s >= end_s and given:
                return
            if frame.pts_s >= start_s:
                given = True
                yield frame
        if not given:
            raise InputError(f"{source.label}: it ends before --start")
        if damage := video.damage():
            complain(f"{source.label}: {damage}")


def _saver(folder: Path, name: str) -> Callable[[PIL.Image.Image], str]:
    """Each picture takes the next number that is free, so nothing is overwritten. No text goes into a file's name."""
    paths = (folder / f"{name}-{number:03}.png" for number in itertools.count(1))

    def save(sheet: PIL.Image.Image) -> str:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            path = next(path for path in paths if not path.exists())
            sheet.save(path)
        except OSError as error:
            raise InputError(f"cannot write to {folder}: {error.strerror}") from None
        return printable(str(path))

    return save
