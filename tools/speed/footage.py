"""The cost of the benchmark's clips, beside their bare decoding and the peer."""

import json
import queue
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from tools.methods.bench import scorer
from tools.pages import table
from tools.speed.clips import Clips
from tools.speed.usage import CORES, STREAMSR, Usage, decoding, duration_s, pinned, usage

REAL = {
    "field/watch-*": "Fixed cameras over roads",
    "field/notext-*": "No text: crowds, leaves, rain",
    "field/[bflrs]*": "Moving text: vehicles, roads, shops, labels",
}
SIMULATED = {
    "clips/street-1080p": "A street, in 1080p",
    "clips/traffic": "Plates that near and recede",
    "clips/ladder-*": "48 new lines of 2.5 to 7 px in each",
}
PEERS_MODULES = "colorlog", "omegaconf", "pyclipper", "requests", "shapely", "six", "tqdm"
"""RapidOCR is installed without its dependencies, and these are the ones that streamsr may lack."""


def peers_missing_modules() -> list[str]:
    return [name for name in PEERS_MODULES if not find_spec(name)]


class _Costs(NamedTuple):
    ours: Usage
    decoding_s: float
    peer_s: float


def _costs(bench: Path, videos: list[Path], core: int) -> _Costs:
    """Each program reads all the videos in one process, on one core."""
    ours = usage(*pinned(core), *STREAMSR, "read", "--json", *videos)
    peer = usage(*pinned(core), sys.executable, "-m", "tools.speed.peer", bench / "peer.py", *videos)
    return _Costs(ours, sum(decoding(video).cpu_s for video in videos), peer.cpu_s)


def _exact(videos: list[Path], output: str) -> tuple[int, int]:
    exact = lines = 0
    for video in videos:
        labels = video.with_suffix(".json")
        events = "\n".join(line for line in output.splitlines() if json.loads(line)["file"] == str(video))
        counts = scorer(labels).judge(json.loads(labels.read_text()), scorer(labels).sightings(events))[0]
        exact, lines = exact + counts["exact"], lines + counts["lines"]
    return exact, lines


def _compared(clips: Clips, groups: dict[str, str]) -> str:
    """Each group is dealt out among the cores, so that a core times all three programs on the same clips."""
    free = queue.SimpleQueue[int]()
    for core in CORES:
        free.put(core)

    def costs(videos: list[Path]) -> _Costs:
        core = free.get()
        try:
            return _costs(clips.bench, videos, core)
        finally:
            free.put(core)

    tiny, videos = clips.path("tiny"), {pattern: clips.of_bench(pattern) for pattern in groups}
    with ThreadPoolExecutor(len(CORES)) as pool:
        start_ups = [pool.submit(costs, [tiny]) for _ in range(2)]
        shares = {
            pattern: [pool.submit(costs, group[k :: len(CORES)]) for k in range(min(len(CORES), len(group)))]
            for pattern, group in videos.items()
        }
    ours_up, decoding_up_s, peer_up_s = map(min, zip(*(run.result() for run in start_ups), strict=True))
    rows = []
    for pattern, kind in groups.items():
        runs = [run.result() for run in shares[pattern]]
        ours_s, peer_s = (
            sum(run.ours.cpu_s - ours_up.cpu_s for run in runs),
            sum(run.peer_s - peer_up_s for run in runs),
        )
        decoding_s = sum(run.decoding_s for run in runs) - len(videos[pattern]) * decoding_up_s
        exact, lines = _exact(videos[pattern], "\n".join(run.ours.output for run in runs if run.ours.output))
        video_s = sum(map(duration_s, videos[pattern]))
        ratios = f"{ours_s / decoding_s:.1f}x", f"1/{peer_s / ours_s:.1f}", f"{ours_s / video_s:.2f}"
        rows.append(
            [
                f"`{pattern}`",
                kind,
                f"{video_s:.0f}",
                ours_s,
                decoding_s,
                peer_s,
                *ratios,
                f"{exact} of {lines}" * bool(lines),
            ]
        )
    header = ["Clips", "What they show", "Video, s", "streamsr, s", "Decoding, s", "The peer, s"]
    return table([*header, "To decoding", "To the peer", "Cores for a camera", "Exact"], rows)


def real(clips: Clips) -> str:
    return _compared(clips, REAL)


def simulated(clips: Clips) -> str:
    return _compared(clips, SIMULATED)
