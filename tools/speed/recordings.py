"""The cost of many short files, and the gain from a second core: python -m tools.speed.recordings

It needs Linux. Run it on an idle machine.
"""

import argparse
import random
import shutil
from collections.abc import Iterator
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
from tools.speed.usage import STREAMSR, Usage, reading, usage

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


def many_files(folder: Path, count: int, each_s: int) -> str:
    whole, pieces = footage(folder, "whole.mp4", 0, count * each_s), folder / "pieces"
    shutil.rmtree(pieces, ignore_errors=True)
    pieces.mkdir()
    for number in range(count):
        footage(folder, f"pieces/{number}.mp4", number * each_s, each_s)
    return _compared(whole, pieces, f"{count} of {each_s} s")


def many_scenes(folder: Path, count: int) -> str:
    """Each file is one second of another sign, as from a camera that records only events."""
    pieces = folder / "scenes"
    shutil.rmtree(pieces, ignore_errors=True)
    pieces.mkdir()

    def pictures() -> Iterator[np.ndarray]:
        for number in range(count):
            clip = sign_pictures([f"BAY {number * 7919 % 9000 + 1000}"], frames=25, seed=number)
            write_clip(pieces / f"{number}.mp4", clip)
            yield from clip

    write_clip(folder / "scenes.mp4", pictures())
    return _compared(folder / "scenes.mp4", pieces, f"{count} scenes of 1 s")


def _compared(whole: Path, pieces: Path, name: str) -> str:
    one, many = reading(whole), reading(pieces)
    rows = [[name, run.cpu_s, _sightings(run)] for name, run in (("One file", one), (name, many))]
    return table(["Footage", "CPU, s", "Sightings"], [*rows, ["Ratio", f"{many.cpu_s / one.cpu_s:.2f}x", ""]])


def two_cores(folder: Path, seconds: int) -> str:
    path = footage(folder, "long.mp4", 0, seconds)
    one, two = (usage("taskset", "--cpu-list", cores, *STREAMSR, "read", "--json", path) for cores in ("0", "0,1"))
    rows = [[name, run.wall_s, run.cpu_s, run.peak_mb, _sightings(run)] for name, run in (("1", one), ("2", two))]
    gain = ["Gain", f"{one.wall_s / two.wall_s:.2f}x", "", "", ""]
    return table([f"Cores, for {seconds} s in one file", "Wall, s", "CPU, s", "Peak MB", "Sightings"], [*rows, gain])


def _sightings(run: Usage) -> int:
    return run.output.count('"text.new"')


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
        print(many_files(args.work, args.files, args.each), end="\n\n", flush=True)
    if args.scenes:
        print(many_scenes(args.work, args.scenes), end="\n\n", flush=True)
    if args.long:
        print(two_cores(args.work, args.long))


if __name__ == "__main__":
    main()
