"""The cost of reading files, through each interface."""

import json
import sys
import tempfile
from functools import cache
from pathlib import Path

from tools.methods.bench import ladders, scorer
from tools.pages import table
from tools.speed.clips import Clips
from tools.speed.usage import STREAMSR, Usage, decoding, reading, usage

_API = "import streamsr, sys; list(streamsr.read(sys.argv[1]))"


@cache
def _start_up_s(clips: Clips) -> float:
    return reading(clips.path("tiny"), times=3).cpu_s


def _exact(clip: Path, run: Usage) -> tuple[int, int]:
    labels = clip.with_suffix(".json")
    counts = scorer(labels).judge(json.loads(labels.read_text()), scorer(labels).sightings(run.output))[0]
    return counts["exact"], counts["lines"]


def against_peer(clips: Clips) -> str:
    def peer(clip: Path) -> float:
        return usage(sys.executable, clips.bench / "peer.py", clip).cpu_s

    groups = {name: [clips.of_bench(name)] for name in ("street-1080p", "traffic")}
    groups["ladder-*"] = [clips.of_bench(labels.stem) for labels in ladders(clips.bench)]
    peer_start_up_s, rows = peer(clips.path("tiny")), []
    for name, group in groups.items():
        runs = [reading(clip, times=2) for clip in group]
        ours_s = sum(run.cpu_s - _start_up_s(clips) for run in runs)
        decoding_s, peer_s = sum(decoding(c).cpu_s for c in group), sum(peer(c) - peer_start_up_s for c in group)
        exact, lines = map(sum, zip(*map(_exact, group, runs), strict=True))
        ratios = f"{ours_s / decoding_s:.2f}x", f"1/{peer_s / ours_s:.1f}"
        rows.append([f"`{name}`", ours_s, decoding_s, peer_s, *ratios, f"{exact} of {lines}"])
    return table(["Clips", "streamsr, s", "Decoding, s", "The peer, s", "To decoding", "To the peer", "Exact"], rows)


def against_decoding(clips: Clips) -> str:
    kinds = {
        "signs": "20 signs, nothing new, a swaying camera",
        "signs-fixed": "The same, a fixed camera",
        "street": "10 signs, and a new one each 1.2 s",
    }
    rows = []
    for kind, name in kinds.items():
        minute, two = (reading(clips.path(kind, s), times=2).cpu_s - _start_up_s(clips) for s in (60, 120))
        decoding_s, megabits = decoding(clips.path(kind, 60)).cpu_s, clips.path(kind, 60).stat().st_size * 8e-6
        ratios = f"{minute / decoding_s:.2f}x", f"{(two - minute) / decoding_s:.2f}x"
        rows.append([name, megabits / 60, decoding_s, *ratios])
    return table(["1080p scene", "Mbit/s", "Decoding a minute, s", "The first minute", "The second"], rows)


def scaling(clips: Clips) -> str:
    pairs = {
        "Ten times the length": (clips.path("street", 12), clips.path("street", 120)),
        "Ten times the signs": (clips.path("signs", 12), clips.path("signs-200", 12)),
        "4K, with four times the pixels and the text": (clips.path("street", 12), clips.path("street-4k", 12)),
    }
    rows = []
    for name, (small, large) in pairs.items():
        before, after = reading(small), reading(large)
        growth = (after.cpu_s - _start_up_s(clips)) / (before.cpu_s - _start_up_s(clips))
        sightings = (run.output.count('"text.new"') for run in (before, after))
        rows.append(
            [name, f"{growth:.1f}x", f"{before.peak_mb:.0f} to {after.peak_mb:.0f}", "{} to {}".format(*sightings)]
        )
    return table(["", "CPU", "Peak resident MB", "Sightings"], rows)


def interfaces(clips: Clips) -> str:
    small, large = clips.path("tiny"), clips.path("street", 30)
    with tempfile.TemporaryDirectory() as out:
        commands = {
            "`read`": (*STREAMSR, "read"),
            "`streamsr.read`": (sys.executable, "-c", _API),
            "`enhance`": (*STREAMSR, "enhance", "--out", out),
            "`enhance --box`": (*STREAMSR, "enhance", "--out", out, "--box", "8,8,48,16"),
        }
        rows = [
            [name, *(usage(*command, clip).wall_s for clip in (small, large))] for name, command in commands.items()
        ]
    rows.append(["`read`, four such files", *(reading(*4 * [clip]).wall_s for clip in (small, large))])
    rows.append(["`ffmpeg -threads 1`", *(decoding(clip).wall_s for clip in (small, large))])
    rows.append(["`streamsr --help`", f"{usage(*STREAMSR, '--help', times=3).wall_s:.2f}", ""])
    return table(["Seconds from start to exit", "Five tiny frames", "30 s of the 1080p street"], rows)
