"""Times the HTTP API's pages in a journal of a million sightings, which takes 540 MB."""

import json
import shutil
import sqlite3
import statistics
import time
from contextlib import closing
from functools import cache
from pathlib import Path

from streamsr.config.settings import JournalConfig
from streamsr.journal.database import FILE_NAME
from streamsr.journal.journal import Journal
from tools.pages import table
from tools.rig import free_port
from tools.rig.commands import Daemon, daemon
from tools.speed.clips import Clips
from tools.speed.usage import cpu_s

SIGHTINGS, EVERY_S, PAGES = 1_000_000, 2, 9
SIGN = "EASTGATE"
"""One sighting in five is of this."""

# The plates are two letters, two digits and three letters, from a multiplicative hash of each sighting's number.
_SIGHTINGS = """
INSERT INTO sightings
WITH RECURSIVE counted(n, h) AS
  (SELECT 1, 0 UNION ALL SELECT n + 1, n * 2654435761 % 3486784400 FROM counted LIMIT :all)
SELECT n, CASE WHEN n % 5 = 1 THEN :sign ELSE printf('%s%02d%s', char(65 + h % 8, 80 + h / 8 % 10), h / 80 % 100,
    char(80 + h / 8000 % 10, 65 + h / 80000 % 8, 80 + h / 640000 % 10)) END,
  CASE WHEN n % 20000 THEN 'gate' || (n % 8) ELSE 'rare' END, :start + :every * n, n, printf('%016x', n),
  printf('%016x', n), 1, 0
FROM counted
"""
_EVENTS = """
INSERT INTO events SELECT seq, time_s, json_object('v', 1, 'type', 'text.end', 'seq', seq,
  'time', strftime('%Y-%m-%dT%H:%M:%fZ', time_s, 'unixepoch'), 'camera', camera, 'id', id, 'block', block, 'frame', seq,
  'pts', 0.0, 'text', normalized, 'confidence', 0.97, 'polygon', json('[[0,0],[60,0],[60,9],[0,9]]'), 'height_px', 9.0,
  'frames', 12, 'first_seen', 0.0, 'last_seen', 1.0)
FROM sightings
"""


@cache
def journal_in(clips: Clips) -> Path:
    """Makes it anew, since its times count back from now. Returns its data folder."""
    shutil.rmtree(folder := clips.folder / "history" / "data", ignore_errors=True)
    folder.parent.mkdir(exist_ok=True)
    Journal(folder, JournalConfig()).close()
    with closing(sqlite3.connect(folder / FILE_NAME)) as db, db:
        db.execute("PRAGMA cache_size = -500000")
        db.execute(
            _SIGHTINGS, {"sign": SIGN, "all": SIGHTINGS, "every": EVERY_S, "start": time.time() - EVERY_S * SIGHTINGS}
        )
        db.execute(_EVENTS)
    return folder


def a_plate(folder: Path) -> str:
    """It was seen eleven days ago."""
    with closing(sqlite3.connect(folder / FILE_NAME)) as db:
        return db.execute("SELECT normalized FROM sightings WHERE seq = ?", (SIGHTINGS // 2 + 2,)).fetchone()[0]


def timed(run: Daemon, query: str) -> tuple[int, float, float]:
    """Follows the cursor, or starts again at the end. Returns the first page's size, and the medians in ms."""
    times_ms, cpus_ms, sizes, cursor = [], [], [], ""
    for _ in range(PAGES):
        started_s, used_s = time.perf_counter(), cpu_s(run.process.pid)
        page = json.loads(run.get(f"/api/v1/sightings?{query}&cursor={cursor}")[1])
        times_ms.append(1000 * (time.perf_counter() - started_s))
        cpus_ms.append(1000 * (cpu_s(run.process.pid) - used_s))
        sizes.append(len(page["items"]))
        cursor = page["next"] or ""
    return sizes[0], statistics.median(cpus_ms), statistics.median(times_ms)


def _is_idle(run: Daemon) -> bool:
    used_s = cpu_s(run.process.pid)
    time.sleep(0.5)
    return cpu_s(run.process.pid) - used_s < 0.02


def pages(clips: Clips) -> str:
    folder = journal_in(clips).parent
    config = folder / "streamsr.toml"
    config.write_text(f'journal.max_size_mb = 9000\n[cameras.rare]\nurl = "rtsp://127.0.0.1:{free_port()}/"\n')
    with daemon(folder, "--config", config) as run:
        run.until(lambda: run.of_type("camera.offline") and _is_idle(run))  # It checks its journal after a start.
        plate = a_plate(folder / "data")
        queries = {
            "Newest": "limit=50",
            "The oldest day": "until=22d",
            "A camera with one sighting in 20,000": "camera=rare",
            "A camera and a day": "camera=gate3&since=11d&until=10d",
            "A whole plate, `match=exact`": f"text={plate}&match=exact",
            "Whatever holds that plate": f"text={plate}",
            "The same in the last 14 days": f"text={plate}&since=14d",
            "The same at any time, with near matches": f"text={plate}&match=near",
            "Whatever holds its first four characters": f"text={plate[:4]}",
        }
        rows = [(name, *timed(run, query)) for name, query in queries.items()]
    return table(["A page of up to 50", "Items", "CPU ms", "Elapsed ms"], rows)
