"""Mistreats a daemon for an hour, and rewrites the results in docs/operations.md: python -m tools.soak.run

It needs Linux, mediamtx and libfaketime. Its exit status is 1 if an event was lost, repeated or out of place, or if a
process grew by over 5%.
"""

import argparse
import json
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from streamsr.worker.loop import COLLECT_INTERVAL_S
from tools.pages import DOCS, fill, table
from tools.rig import wait_for
from tools.rig.events import assert_consistent
from tools.soak.faults import FAULTS
from tools.soak.site import Footprint, Site

KILL = "the daemon is killed"
LINGER_S = 21.0
"""An attempt to connect that was given up keeps its thread until FFmpeg's time-out."""
SAMPLES, MAX_GROWTH = 121, 1.05


@dataclass
class Result:
    """This is the result of a soak."""

    back_s: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """For each fault that causes an outage: from when it was mended, or struck the process, to `camera.online`."""
    counts: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    problems: list[str] = field(default_factory=list)
    warm: dict[str, Footprint] = field(default_factory=dict)
    end: dict[str, Footprint] = field(default_factory=dict)
    events: int = 0


def soak(folder: Path, seconds: float, faults: int, kills: int, seed: int) -> Result:
    """Every kind of fault comes once before any comes twice. The daemon is killed only in the first half, and the
    first camera's process never by itself, so that leaks have time to show."""
    rng, result = random.Random(seed), Result()
    names = [name for _ in range(faults // len(FAULTS) + 1) for name in rng.sample(list(FAULTS), len(FAULTS))][:faults]
    for _ in range(kills):
        names.insert(rng.randrange(faults // 2), KILL)
    with Site(folder) as site:
        _start(site)
        result.warm, started_s = _settled(site, seconds / 30), time.monotonic()
        for number, name in enumerate(names):
            time.sleep(max(0.0, started_s + 0.95 * seconds * number / len(names) - time.monotonic()))
            since, patience_s = len(site.events), min(seconds / len(names) / 2, 12)
            pids = site.pids()
            down = _kill(site, rng, result) if name == KILL else _strike(site, name, patience_s, rng, result)
            expected = sorted((camera, kind) for camera in down for kind in ("camera.offline", "camera.online"))
            if (found := _outages(site.events[since:])) != expected:
                result.problems.append(f"{number}, {name}: expected {expected}, and got {found}")
            if name != KILL and (restarted := pids.items() - site.pids().items()) and not FAULTS[name].restarts:
                result.problems.append(f"{number}, {name}: these processes ended: {restarted}")
            result.counts[name] += 1
            print(number, name, *down, *(f"{s:.1f} s" for s in result.back_s[name][-1:]), file=sys.stderr, flush=True)
        result.end = _settled(site, max(LINGER_S, started_s + seconds - time.monotonic()))
        site.stop()
        _audit(site, result)
    result.problems += _growth(result)
    return result


def _start(site: Site) -> None:
    """The last camera is down at first."""
    *others, late = site.cameras
    for camera in others:
        camera.start()
    site.start()
    site.await_event(0, "camera.offline", late.name)
    late.start()
    for camera in site.cameras:
        site.await_event(0, "text.new", camera.name)


def _settled(site: Site, seconds: float) -> dict[str, Footprint]:
    """A camera's memory swings with its work. What it really holds is the least over two rounds of its garbage
    collector. The counts are medians."""
    time.sleep(seconds)
    samples = [time.sleep(2 * COLLECT_INTERVAL_S / SAMPLES) or site.footprints() for _ in range(SAMPLES)]
    series = {name: list(zip(*(sample[name] for sample in samples), strict=True)) for name in samples[0]}
    return {name: Footprint(min(own), *map(statistics.median, counts)) for name, (own, *counts) in series.items()}


def _outages(events: list[dict]) -> list[tuple[str, str]]:
    return sorted((event["camera"], event["type"]) for event in events if event["type"].startswith("camera."))


def _kill(site: Site, rng: random.Random, result: Result) -> list[str]:
    since = len(site.events)
    time.sleep(rng.random())
    site.kill()
    site.start()
    started_s = time.monotonic()
    result.back_s[KILL].append(max(site.await_event(since, "camera.online", c.name) for c in site.cameras) - started_s)
    return [camera.name for camera in site.cameras]


def _strike(site: Site, name: str, patience_s: float, rng: random.Random, result: Result) -> list[str]:
    fault, since = FAULTS[name], len(site.events)
    camera, mended_s = rng.choice(site.cameras[fault.restarts :]), time.monotonic()
    with fault.during(site, camera, rng):
        if fault.outage:
            site.await_event(since, "camera.offline", camera.name)
        time.sleep(0 if fault.in_process else rng.uniform(0, patience_s) if fault.outage else 3)
    if not fault.outage:
        site.await_event(len(site.events), "text.new", camera.name)
        return []
    mended_s = mended_s if fault.in_process else time.monotonic()
    result.back_s[name].append(site.await_event(since, "camera.online", camera.name) - mended_s)
    site.await_event(len(site.events), "text.new", camera.name)
    return [camera.name]


def _audit(site: Site, result: Result) -> None:
    with closing(sqlite3.connect(site.folder / "data" / "journal.sqlite3")) as journal:
        stored = [json.loads(body) for (body,) in journal.execute("SELECT body FROM events ORDER BY seq")]
    wait_for(lambda: min(len(site.events), len(site.tailed())) >= len(stored), "the subscribers to catch up")
    result.events = len(stored)
    assert_consistent(stored)
    written = [site.folder / "daemon.log", *(site.folder / "data").iterdir()]
    checks = {
        "seq does not start at 1": stored[0]["seq"] == 1,
        "the Python client's events are not the journal's": site.events == stored,
        "tail's events are not the journal's": site.tailed() == stored,
        "no passage was published": any(event["type"] == "passage" for event in stored),
        "the display's values were not published": {21.5, 34.8} <= {event.get("value") for event in stored},
        "a process failed by itself": "Traceback" not in (site.folder / "daemon.log").read_text(),
        "a secret was written": not any(b"s3cr" in path.read_bytes() for path in written),
    }
    result.problems += [problem for problem, sound in checks.items() if not sound]
    outages = sum(len(times) * (len(site.cameras) if name == KILL else 1) for name, times in result.back_s.items())
    if (online := sum(event["type"] == "camera.online" for event in stored)) != outages + len(site.cameras):
        result.problems.append(f"{online} camera.online for {outages} outages")


def _growth(result: Result) -> list[str]:
    return [
        f"{name}: {kind} grew from {before:.1f} to {after:.1f}"
        for name, warm in result.warm.items()
        for kind, before, after in zip(Footprint._fields, warm, result.end[name], strict=True)
        if after > MAX_GROWTH * before
    ]


def report(result: Result) -> str:
    rows = [
        [name.capitalize(), len(times), statistics.median(times), max(times)]
        for name in (*FAULTS, KILL)
        if (times := result.back_s[name])
    ]
    others = sum(count for name, count in result.counts.items() if not result.back_s[name])
    verdict = "; ".join(result.problems) or (
        f"Both clients got each of the {result.events:,} events once. Each outage gave one `camera.offline` and one"
        f" `camera.online`.\nNo other camera noticed, and the other {others} faults caused no outage."
    )
    footprints = [
        [name, *(f"{round(a, 1)} to {round(b, 1)}" for a, b in zip(warm, result.end[name], strict=True))]
        for name, warm in result.warm.items()
    ]
    return "\n\n".join(
        [
            verdict,
            table(["The camera", "Times", "Back after, median s", "Most"], rows),
            table(["From warm to the end", "MB", "Threads", "Open files"], footprints),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="streamsr-soak-"))
    print(f"The journal and the log are kept in {folder}", file=sys.stderr)
    result = soak(folder, 60 * args.minutes, args.faults, args.kills, args.seed)
    if all(getattr(args, name) == parser.get_default(name) for name in ("minutes", "faults", "kills")):
        fill(DOCS / "operations.md", "soak", report(result))
    else:
        print(report(result))
    sys.exit(bool(result.problems))


if __name__ == "__main__":
    main()
