"""The cost of reading files: through each interface, and as they grow."""

import sys
import tempfile
from pathlib import Path

from tools.pages import table
from tools.speed.clips import Clips
from tools.speed.usage import STREAMSR, reading, start_up_s, usage

_API = "import streamsr, sys; list(streamsr.read(sys.argv[1]))"
DISPLAY_BOX = [175, 103, 130, 44]


def scaling(clips: Clips) -> str:
    pairs = {
        "Ten times the length": (clips.path("street", 12), clips.path("street", 120)),
        "Ten times the signs": (clips.path("signs", 6), clips.path("signs-200", 6)),
        "4K, with four times the pixels and the text": (clips.path("signs", 6), clips.path("signs-4k", 6)),
    }
    rows, up_s = [], start_up_s(clips.path("tiny"))
    for name, (small, large) in pairs.items():
        before, after = reading(small), reading(large)
        growth = (after.cpu_s - up_s) / (before.cpu_s - up_s)
        sightings = (run.output.count('"text.new"') for run in (before, after))
        rows.append(
            [name, f"{growth:.1f}x", f"{before.peak_mb:.0f} to {after.peak_mb:.0f}", "{} to {}".format(*sightings)]
        )
    return table(["", "CPU", "Peak resident MB", "Sightings"], rows)


def interfaces(clips: Clips) -> str:
    """Each is timed on a tiny clip, which gives its start-up, and then on a clip of the kind that it is for."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def set_up(name: str, setting: str) -> tuple[object, ...]:
            (folder / name).write_text(f'[cameras.one]\nurl = "-"\n{setting}')
            return *STREAMSR, "read", "--csv", "--config", folder / name

        plain = *STREAMSR, "read"
        commands = {
            "field/watch-motorway-uk": {
                "`read`": plain,
                "`streamsr.read`": (sys.executable, "-c", _API),
                "`read --data-dir`": (*plain, "--data-dir", folder / "data"),
            },
            "field/shop-prices-br": {
                "`read`": plain,
                "`read --srt`": (*plain, "--srt"),
                "`read --data-dir`": (*plain, "--data-dir", folder / "data"),
                "`enhance`": (*STREAMSR, "enhance", "--out", folder / "lines"),
                "`enhance --box`": (*STREAMSR, "enhance", "--out", folder / "box", "--box", "8,8,48,16"),
            },
            "jobs/gate": {"`read`": plain, "Passages, as CSV": set_up("gate.toml", 'plates = ["GB"]')},
            "jobs/thaw": {"`read`": plain, "A value, as CSV": set_up("thaw.toml", f"values.one.box = {DISPLAY_BOX}")},
        }
        rows, start_ups = [], {}
        for pattern, ways in commands.items():
            (clip,), costs_s = clips.of_bench(pattern), []
            for way, command in ways.items():
                if command not in start_ups:
                    start_ups[command] = usage(*command, clips.path("tiny"))
                costs_s.append(usage(*command, clip).cpu_s - start_ups[command].cpu_s)
                rows.append(
                    [f"`{pattern}`", way, start_ups[command].wall_s, costs_s[-1], f"{costs_s[-1] / costs_s[0]:.2f}x"]
                )
    help_s = usage(*STREAMSR, "--help", times=3).wall_s
    header = ["Clip", "Interface", "Start-up, s", "CPU beyond that, s", "To plain `read`"]
    return f"{table(header, rows)}\n\n`streamsr --help` takes {help_s:.2f} s."
