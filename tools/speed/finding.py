"""Finding a text: on a long list, and among a million sightings."""

import random
import time
from string import ascii_uppercase

from streamsr.alerts.rule import Rule
from streamsr.config.rules import RuleConfig
from tools.pages import table
from tools.speed.clips import Clips
from tools.speed.history import SIGN, a_plate, journal_in
from tools.speed.usage import STREAMSR, usage

ENTRIES = 100_000


def _plate(rng: random.Random) -> str:
    return "{}{}{:02} {}{}{}".format(
        *rng.choices(ascii_uppercase, k=2), rng.randrange(100), *rng.choices(ascii_uppercase, k=3)
    )


def lists_and_search(clips: Clips) -> str:
    rng = random.Random(clips.seed)
    plates, path = [_plate(rng) for _ in range(ENTRIES + 100)], clips.folder / "list.csv"
    path.write_text("Plate,Owner\n" + "".join(f"{plate},Owner {k}\n" for k, plate in enumerate(plates[:ENTRIES])))
    started_s = time.perf_counter()
    rule = Rule("list", RuleConfig(watchlist=path, near=1), {})
    rows = [["Loading a list of 100,000", f"{1000 * (time.perf_counter() - started_s):.0f}"]]
    for name, texts in {"An exact match on it": plates[:100], "A miss, with `near = 1`": plates[-100:]}.items():
        started_s = time.perf_counter()
        for text in texts:
            rule.match(text)
        rows.append([name, f"{1000 * (time.perf_counter() - started_s) / len(texts):.3f}"])

    plate = a_plate(folder := journal_in(clips))
    searches = {
        "`search`, from start to exit, among a million sightings: a plate": [plate],
        "Three of its characters": [plate[-3:]],
        "A sign seen 200,000 times": [SIGN],
        "That sign, by a camera that never saw it": [SIGN, "--camera", "other"],
    }
    for name, arguments in searches.items():
        run = usage(*STREAMSR, "search", *arguments, "--data-dir", folder, "--json", times=3)
        rows.append([name, f"{1000 * run.wall_s:.0f}"])
    size_mb = (folder / "journal.sqlite3").stat().st_size / 1e6
    erasing = usage(*STREAMSR, "forget", plate, "--data-dir", folder)
    rows.append([f"`forget`, in that journal of {size_mb:.0f} MB", f"{1000 * erasing.wall_s:.0f}"])
    return table(["", "ms"], rows)
