"""The cost of many short files, and the gain from a second core: python -m tools.speed.recordings

It needs Linux and ffmpeg. Run it on an idle machine.
"""

import argparse
import random
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from streamsr.simulate.camera import Camera, film
from streamsr.simulate.clips import sign_pictures
from streamsr.simulate.codec import write_clip
from streamsr.simulate.scene import Placed, Scene, landscape
from streamsr.simulate.sign import Style, draw_sign
from tools.pages import table
from tools.speed.clips import Clips
from tools.speed.usage import CORES, STREAMSR, Usage, ffmpeg, pinned, start_up_s, usage

WIDTH, HEIGHT, FPS, LOOP_S = 1280, 720, 15, 20
REAL = "field/watch-motorway-uk"


def gate(clips: Clips) -> Path:
    """Returns a loop in which two signs stand and one plate passes. Each second begins with a key frame."""
    path, master = clips.folder / "gate.mp4", clips.folder / "gate-master.mp4"
    if not path.exists():
        rng, places = np.random.default_rng(0), random.Random(0)
        scene = Scene(landscape(rng, WIDTH, HEIGHT))
        for text in ("NORTH GATE", "MAX 10"):
            sign = draw_sign([text], Style())
            scene.signs.append(Placed(sign, places.uniform(100, 1100), places.uniform(120, 300), 10))
        plate = draw_sign(["KX42 PRT"], Style())
        scene.signs.append(Placed(plate, 300, 500, 10, velocity=(6, 0), frames=range(3 * FPS, 7 * FPS)))
        write_clip(master, film(scene, Camera(), LOOP_S * FPS, rng), fps=FPS)
        ffmpeg("-i", master, "-preset", "veryfast", "-crf", 26, "-g", FPS, "-bf", 0, "-sc_threshold", 0, path)
        master.unlink()
    return path


def many_files(clips: Clips, name: str, clip: Path, count: int, each_s: int) -> list[object]:
    """Loops the clip, and cuts it at its key frames, as a recorder does."""
    whole, pieces = clips.looped(clip, count * each_s), _emptied(clips.folder / "pieces")
    cutting = "-f", "segment", "-segment_time", each_s, "-reset_timestamps", 1
    ffmpeg("-i", whole, "-c", "copy", *cutting, pieces / "%d.mp4")
    return _compared(clips, whole, pieces, f"{name}, {count} of {each_s} s")


def many_scenes(clips: Clips, count: int) -> list[object]:
    """Each file is one second of another sign, as from a camera that records only events."""
    whole, pieces = clips.folder / "scenes.mp4", _emptied(clips.folder / "scenes")

    def pictures() -> Iterator[np.ndarray]:
        for number in range(count):
            clip = sign_pictures([f"BAY {number * 7919 % 9000 + 1000}"], frames=25, seed=number)
            write_clip(pieces / f"{number}.mp4", clip)
            yield from clip

    write_clip(whole, pictures())
    return _compared(clips, whole, pieces, f"A new scene in each, {count} of 1 s")


def _emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def _compared(clips: Clips, whole: Path, pieces: Path, name: str) -> list[object]:
    """Each is read on one core, so that the long file is not cut. They run at once, and so meet the same load."""
    with ThreadPoolExecutor() as pool:
        one, many = pool.map(_read_on, (CORES[:1], CORES[-1:]), (whole, pieces))
    up_s, count = start_up_s(clips.path("tiny")), len(list(pieces.iterdir()))
    one_s, many_s = one.cpu_s - up_s, many.cpu_s - up_s
    sightings = f"{_sightings(one)} and {_sightings(many)}"
    return [name, one_s, many_s, f"{many_s / one_s:.2f}x", f"{1000 * (many_s - one_s) / (count - 1):.0f}", sightings]


def _comparisons(*rows: list[object]) -> str:
    return table(["Files", "As one file, s", "As a folder, s", "Ratio", "More for each file, ms", "Sightings"], rows)


def _read_on(cores: list[int], path: Path) -> Usage:
    return usage(*pinned(*cores), *STREAMSR, "read", "--json", path)


def two_cores(clips: Clips, seconds: int) -> str:
    path = clips.looped(gate(clips), seconds)
    one, two = (_read_on(CORES[:count], path) for count in (1, 2))
    rows = [[name, run.wall_s, run.cpu_s, run.peak_mb, _sightings(run)] for name, run in (("1", one), ("2", two))]
    gain = ["Gain", f"{one.wall_s / two.wall_s:.2f}x", "", "", ""]
    return table([f"Cores, for {seconds} s in one file", "Wall, s", "CPU, s", "Peak MB", "Sightings"], [*rows, gain])


def _sightings(run: Usage) -> int:
    return run.output.count('"text.new"')


def in_brief(clips: Clips) -> str:
    """Start-up is left out, so a few files give the ratio that a thousand would."""
    folders = _comparisons(
        many_files(clips, "The gate", gate(clips), 20, 10),
        many_files(clips, "The gate", gate(clips), 50, 2),
        many_files(clips, f"`{REAL}`", *clips.of_bench(REAL), 7, 10),
    )
    return f"{folders}\n\n{two_cores(clips, 600)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000, help="0 leaves this out")
    parser.add_argument("--each", type=int, default=10, help="the seconds in each short file")
    parser.add_argument("--scenes", type=int, default=1000, help="0 leaves this out")
    parser.add_argument("--long", type=int, default=3600, help="the seconds in the long file; 0 leaves this out")
    parser.add_argument("--work", type=Path, default=Path("build/speed"), help="where the clips are kept")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    clips = Clips(args.work, seed=0, bench=Path())  # Nothing here is drawn from the benchmark.
    if args.files:
        print(_comparisons(many_files(clips, "The gate", gate(clips), args.files, args.each)), end="\n\n", flush=True)
    if args.scenes:
        print(_comparisons(many_scenes(clips, args.scenes)), end="\n\n", flush=True)
    if args.long:
        print(two_cores(clips, args.long))


if __name__ == "__main__":
    main()
