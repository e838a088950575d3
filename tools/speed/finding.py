"""Finding a text: on a long list, and among a million sightings."""

import random
import time
from contextlib import closing
from datetime import UTC, datetime
from string import ascii_uppercase

from streamsr.alerts.rule import Rule
from streamsr.config.rules import RuleConfig
from streamsr.config.settings import JournalConfig
from streamsr.events import TextEvent, envelop
from streamsr.journal.journal import Journal
from tools.pages import table
from tools.speed.clips import Clips
from tools.speed.usage import STREAMSR, usage

ENTRIES, SIGHTINGS, BATCH = 100_000, 1_000_000, 20_000


def _plate(rng: random.Random) -> str:
    return "{}{}{:02} {}{}{}".format(
        *rng.choices(ascii_uppercase, k=2), rng.randrange(100), *rng.choices(ascii_uppercase, k=3)
    )


def lists_and_search(clips: Clips) -> str:
    rng = random.Random(clips.seed)
    plates, path = [_plate(rng) for _ in range(SIGHTINGS)], clips.folder / "list.csv"
    path.write_text("Plate,Owner\n" + "".join(f"{plate},Owner {k}\n" for k, plate in enumerate(plates[:ENTRIES])))
    started_s = time.perf_counter()
    rule = Rule("list", RuleConfig(watchlist=path, near=1), {})
    rows = [["Loading a list of 100,000", f"{1000 * (time.perf_counter() - started_s):.0f}"]]
    for name, texts in {"An exact match on it": plates[:100], "A miss, with `near = 1`": plates[-100:]}.items():
        started_s = time.perf_counter()
        for text in texts:
            rule.match(text)
        rows.append([name, f"{1000 * (time.perf_counter() - started_s) / len(texts):.3f}"])

    folder = clips.folder / f"journal-{clips.seed}"
    with closing(Journal(folder, JournalConfig())) as journal:
        for first in range((journal.latest or 0) // 2, SIGHTINGS, BATCH):
            messages = []
            for number in range(first, first + BATCH):
                sighting, text = rng.randbytes(8).hex(), "NORTH GATE" if number % 5 == 0 else plates[number]
                event = TextEvent(
                    "text.new", sighting, sighting, number, 1.5, text, 0.97, [[410.2, 301.5]] * 4, 4.1, 24
                )
                new = envelop(event, f"camera{number % 8}", datetime.now(UTC))
                messages += [new, new | {"type": "text.end"}]
            journal.append(messages)
    searches = {
        "`search`, from start to exit, among a million sightings: a plate": [plates[1]],
        "Three of its characters": [plates[1][-3:]],
        "A sign seen 200,000 times": ["north gate"],
        "That sign, by a camera that never saw it": ["north gate", "--camera", "other"],
    }
    for name, arguments in searches.items():
        run = usage(*STREAMSR, "search", *arguments, "--data-dir", folder, "--json", times=3)
        rows.append([name, f"{1000 * run.wall_s:.0f}"])
    size_mb = (folder / "journal.sqlite3").stat().st_size / 1e6
    erasing = usage(*STREAMSR, "forget", plates[2], "--data-dir", folder)
    rows.append([f"`forget`, in that journal of {size_mb:.0f} MB", f"{1000 * erasing.wall_s:.0f}"])
    return table(["", "ms"], rows)
