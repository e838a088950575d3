"""`streamsr search` and `streamsr forget`"""

import csv
import json
import math
import re
import sqlite3
import sys
from datetime import UTC, datetime
from pathlib import Path

from streamsr.cli.output import complain
from streamsr.config import defaults
from streamsr.core.moment import moment_s
from streamsr.core.redact import printable
from streamsr.errors import InputError
from streamsr.events import stamp
from streamsr.journal import archive
from streamsr.journal.archive import Found, Query

FIELDS = "time", "camera", "text", "match", "confidence", "ended", "id", "seq"


def search(
    text: str,
    config: Path | None,
    data_dir: Path | None,
    camera: str | None,
    since: str | None,
    until: str | None,
    limit: int,
    form: str,
) -> None:
    since_s = moment_s("--since", since, whole_day=False) if since else -math.inf
    until_s = moment_s("--until", until, whole_day=True) if until else math.inf
    folder = _folder(config, data_dir)
    try:
        with archive.opened(archive.journal_in(folder)) as journal:
            found = journal.search(Query(text, camera, since_s, until_s, limit + 1))
    except (sqlite3.Error, ValueError) as error:
        raise InputError(f"cannot read the journal in {folder}: {error}") from None
    rows = list(map(_row, found[:limit]))
    if form == "json":
        sys.stdout.writelines(json.dumps(row) + "\n" for row in rows)
    elif form == "csv":
        writer = csv.writer(sys.stdout)
        writer.writerows([FIELDS, *([_inert(row[name]) for name in FIELDS] for row in rows)])
    else:
        _print_table(rows)
    if len(found) > limit:
        complain(f"these are the first {limit}; --limit gives more")


def forget(text: str, config: Path | None, data_dir: Path | None) -> None:
    from streamsr.journal.forget import forget

    if not archive.normalized_query(text):
        raise InputError("give the text to forget")
    folder = _folder(config, data_dir)
    try:
        path = archive.journal_in(folder)
        erased = forget(path, text)
        with archive.opened(path) as journal:
            similar = journal.search(Query(text, limit=1))
    except (sqlite3.Error, ValueError) as error:
        raise InputError(
            f"the text may not be wholly erased from {folder}: {error}; mend that, and try again"
        ) from None
    print(f"Erased, with their pictures. Sightings: {erased.sightings}. Alerts: {erased.alerts}.")
    if similar:
        complain("similar texts are still kept; `streamsr search` shows them")
    if any(folder.glob("journal-damaged-*")):
        complain(f"the damaged journals in {folder} may still hold it; delete them")


def _folder(config: Path | None, data_dir: Path | None) -> Path:
    if data_dir or not config:
        return data_dir or defaults.data_dir()
    from streamsr.config.settings import data_dir_in

    return data_dir_in(config)


def _row(found: Found) -> Found:
    first = stamp(datetime.fromtimestamp(found["first_s"], UTC))
    ended = found["time"] if found["type"] == "text.end" else None
    whole = found | {"time": first, "ended": ended, "seq": found["first_seq"]}
    return {name: whole[name] for name in (*FIELDS, "block", "polygon", "height_px", "frames")}


def _inert(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    if not isinstance(value, str):
        return value
    return (
        "'" + printable(value)
        if re.match(r"\s*[=+@\uff1d\uff0b\uff20\uff0d-]", value)
        else re.sub(r"(?<=[;,])(?=\s*[=+@-])", "'", printable(value))
    )


def _print_table(rows: list[Found]) -> None:
    if not rows:
        complain("no sighting matches")
        return
    from rich.cells import cell_len, set_cell_size

    cells = [("Time", "Camera", "Match", "Sure", "Text")]
    for row in rows:
        local = f"{datetime.fromisoformat(row['time']).astimezone():%Y-%m-%d %H:%M:%S}"
        cells.append((local, row["camera"], row["match"], f"{row['confidence']:.2f}", row["text"]))
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        print(printable("  ".join(map(set_cell_size, line, widths)).rstrip()))
