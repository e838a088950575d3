"""The cost of many short files, and the gain from a second core: python -m tools.speed.recordings

It needs Linux. Run it on an idle machine.
"""

import argparse
import random
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import av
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


def footage(folder: Path, name: str, start_s: int, seconds: int) -> Path:
    """Writes a stretch of a loop in which two signs stand and one plate passes. Each second has a key frame."""
    loop, path = folder / "gate.mp4", folder / name
    if not loop.exists():
        rng, places = np.random.default_rng(0), random.Random(0)
        scene = Scene(landscape(rng, WIDTH, HEIGHT))
        for text in ("NORTH GATE", "MAX 10"):
            scene.signs.append(
                Placed(draw_sign([text], Style()), places.uniform(100, 1100), places.uniform(120, 300), 10)
            )
        plate = draw_sign(["KX42 PRT"], Style())
        scene.signs.append(Placed(plate, 300, 500, 10, velocity=(6, 0), frames=range(3 * FPS, 7 * FPS)))
        write_clip(loop, film(scene, Camera(), LOOP_S * FPS, rng), fps=FPS, quality=26)
    with av.open(loop) as source, av.open(path, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux() if packet.size]
        for number in range(seconds * FPS):
            old = packets[(start_s * FPS + number) % len(packets)]
            new = av.Packet(bytes(old))
            new.stream, new.time_base, new.is_keyframe = stream, Fraction(1, FPS), old.is_keyframe
            new.pts, new.dts, new.duration = number, number, 1
            output.mux(new)
    return path


def many_files(folder: Path, count: int, each_s: int) -> list[object]:
    whole, pieces = footage(folder, "whole.mp4", 0, count * each_s), _emptied(folder / "pieces")
    for number in range(count):
        footage(folder, f"pieces/{number}.mp4", number * each_s, each_s)
    return _compared(whole, pieces, f"The gate, {count} of {each_s} s")


def real_files(clips: Clips, name: str, seconds: int, each_s: int) -> list[object]:
    """Loops one of the benchmark's clips, and cuts it at the key frames, as a recorder does."""
    (clip,), pieces = clips.of_bench(name), _emptied(clips.folder / "pieces")
    whole, cutting = clips.looped(clip, seconds), ["-f", "segment", "-segment_time", each_s, "-reset_timestamps", 1]
    ffmpeg("-i", whole, "-c", "copy", *cutting, pieces / "%d.mp4")
    return _compared(whole, pieces, f"`{name}`, {len(list(pieces.iterdir()))} of about {each_s} s")


def _emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def many_scenes(folder: Path, count: int) -> list[object]:
    """Each file is one second of another sign, as from a camera that records only events."""
    pieces = _emptied(folder / "scenes")

    def pictures() -> Iterator[np.ndarray]:
        for number in range(count):
            clip = sign_pictures([f"BAY {number * 7919 % 9000 + 1000}"], frames=25, seed=number)
            write_clip(pieces / f"{number}.mp4", clip)
            yield from clip

    write_clip(folder / "scenes.mp4", pictures())
    return _compared(folder / "scenes.mp4", pieces, f"{count} scenes of 1 s")


def _compared(whole: Path, pieces: Path, name: str) -> list[object]:
    """Each is read on one core, so that the long file is not cut. They run at once, and so meet the same load."""
    with ThreadPoolExecutor() as pool:
        one, many = pool.map(_read_on, ([CORES[0]], [CORES[-1]]), (whole, pieces))
    up_s, count = start_up_s(Clips(whole.parent, 0, whole.parent).path("tiny")), len(list(pieces.iterdir()))
    one_s, many_s = one.cpu_s - up_s, many.cpu_s - up_s
    sightings = f"{_sightings(one)} and {_sightings(many)}"
    return [name, one_s, many_s, f"{many_s / one_s:.2f}x", f"{1000 * (many_s - one_s) / (count - 1):.0f}", sightings]


def _comparisons(*rows: list[object]) -> str:
    return table(["Files", "As one file, s", "As a folder, s", "Ratio", "More for each file, ms", "Sightings"], rows)


def _read_on(cores: list[int], path: Path) -> Usage:
    return usage(*pinned(*cores), *STREAMSR, "read", "--json", path)


def two_cores(folder: Path, seconds: int) -> str:
    path = footage(folder, "long.mp4", 0, seconds)
    one, two = (_read_on(CORES[:count], path) for count in (1, 2))
    rows = [[name, run.wall_s, run.cpu_s, run.peak_mb, _sightings(run)] for name, run in (("1", one), ("2", two))]
    gain = ["Gain", f"{one.wall_s / two.wall_s:.2f}x", "", "", ""]
    return table([f"Cores, for {seconds} s in one file", "Wall, s", "CPU, s", "Peak MB", "Sightings"], [*rows, gain])


def _sightings(run: Usage) -> int:
    return run.output.count('"text.new"')


def in_brief(clips: Clips) -> str:
    """Start-up is left out, so a few files give the ratio that a thousand would."""
    folders = _comparisons(many_files(clips.folder, 20, 10), real_files(clips, "field/watch-motorway-uk", 70, 10))
    return f"{folders}\n\n{two_cores(clips.folder, 600)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000, help="0 leaves this out")
    parser.add_argument("--each", type=int, default=10, help="the seconds in each short file")
    parser.add_argument("--scenes", type=int, default=1000, help="0 leaves this out")
    parser.add_argument("--long", type=int, default=3600, help="the seconds in the long file; 0 leaves this out")
    parser.add_argument("--work", type=Path, default=Path("build/speed"), help="where the clips are kept")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    if args.files:
        print(_comparisons(many_files(args.work, args.files, args.each)), end="\n\n", flush=True)
    if args.scenes:
        print(_comparisons(many_scenes(args.work, args.scenes)), end="\n\n", flush=True)
    if args.long:
        print(two_cores(args.work, args.long))


if __name__ == "__main__":
    main()
