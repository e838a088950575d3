"""`streamsr search`, `streamsr correct` and `streamsr forget`"""

import json
import math
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

from streamsr.cli.output import complain
from streamsr.config import defaults
from streamsr.core.moment import moment_s
from streamsr.core.redact import printable
from streamsr.errors import InputError
from streamsr.journal import archive, corrections, history
from streamsr.journal.database import read_only
from streamsr.journal.history import Filters, Item, Kind
from streamsr.render.csv_table import CsvTable

DEFAULT_LIMIT, MAX_LIMIT, PAGE_ITEMS = 50, 1_000_000, 2000
_CSV_COLUMNS: dict[Kind, str] = {
    "sightings": "text match confidence ended id seq original",
    "passages": "plate text lines zones alerts confidence seconds original id seq",
    "values": "name value unit text confidence seq",
    "alerts": "rule text state name value listed confidence id seq",
}
_TABLE_COLUMNS: dict[Kind, dict[str, str]] = {
    "sightings": {"Match": "match", "Sure": "confidence", "Text": "text"},
    "passages": {"Id": "id", "Zones": "zones", "Sure": "confidence", "Plate": "plate", "Lines": "lines"},
    "values": {"Name": "name", "Value": "value", "Unit": "unit"},
    "alerts": {"Rule": "rule", "State": "state", "Text": "text"},
}
_FILTERS: dict[str, tuple[Kind, ...]] = {
    "zone": ("passages",),
    "name": ("values",),
    "rule": ("sightings", "passages", "alerts"),
}
"""Each of these flags has the kinds that it can filter."""


def search(
    text: str,
    config: Path | None,
    data_dir: Path | None,
    kind: Kind | None,
    since: str | None,
    until: str | None,
    limit: int | None,
    form: str,
    *,
    camera: str,
    rule: str,
    zone: str,
    name: str,
) -> None:
    since_s = moment_s("--since", since, whole_day=False) if since else -math.inf
    until_s = moment_s("--until", until, whole_day=True) if until else math.inf
    filters = Filters(text, "near", camera, since_s, until_s, rule=rule, zone=zone, name=name)
    kind = kind or ("passages" if zone else "values" if name else "sightings")
    for flag, kinds in _FILTERS.items():
        if getattr(filters, flag) and kind not in kinds:
            raise InputError(f"--{flag} is for {' and '.join(kinds)}, and not for {kind}")
    limit = limit or (MAX_LIMIT if form == "csv" else DEFAULT_LIMIT)
    archive.normalized_query(text)
    folder = _folder(config, data_dir)
    try:
        with closing(read_only(archive.journal_in(folder))) as db:
            items = _items(db, kind, filters, min(limit + 1, PAGE_ITEMS))
            _print(map(_result, islice(items, limit)), kind, form)
            if next(items, None):
                complain(f"these are the first {limit}; --limit gives more")
    except (sqlite3.Error, ValueError) as error:
        raise InputError(f"cannot read the journal in {folder}: {error}") from None


def correct(subject: str, text: str, config: Path | None, data_dir: Path | None) -> None:
    if not archive.normalized_query(text) and text.strip():
        raise InputError("a correction needs a letter or a digit; to take one back, give an empty text")
    folder = _folder(config, data_dir)
    try:
        read = corrections.correct(archive.journal_in(folder), printable(subject), text)
    except (sqlite3.Error, ValueError) as error:
        raise InputError(f"cannot write the journal in {folder}: {error}") from None
    if read is None:
        raise InputError(f"no sighting or passage has the id {subject}; `streamsr search --json` shows the ids")
    print(printable(f"{'Corrected' if text.strip() else 'It has no correction now'}. It was read as: {read}"))


def forget(text: str, config: Path | None, data_dir: Path | None) -> None:
    from streamsr.journal.forget import forget

    if not archive.normalized_query(text):
        raise InputError("give the text to forget")
    folder = _folder(config, data_dir)
    try:
        path = archive.journal_in(folder)
        erased = forget(path, text)
        with closing(read_only(path)) as db:
            similar = history.page(db, "sightings", Filters(text, "near"), 1).items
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


def _items(db: sqlite3.Connection, kind: Kind, filters: Filters, page_items: int) -> Iterator[Item]:
    page = history.page(db, kind, filters, page_items)
    yield from page.items
    while page.next:
        page = history.page(db, kind, filters, page_items, page.next)
        yield from page.items


def _result(item: Item) -> Item:
    """The time of a result from a recording is that of filming, or None, and never that of storing."""
    result = {"match": ""} | {key: value for key, value in item.items() if key not in ("v", "type", "pictures")}
    if "file" in item:
        result |= {"time": item["recorded"]} | ({} if item["recorded"] or "ended" not in item else {"ended": None})
    return result


def _print(results: Iterable[Item], kind: Kind, form: str) -> None:
    if form == "json":
        sys.stdout.writelines(json.dumps(result) + "\n" for result in results)
    elif form == "csv":
        table = CsvTable(sys.stdout, ["time", "camera", *_CSV_COLUMNS[kind].split(), "file", "first_seen", "recorded"])
        for result in results:
            table.add(_flat(result, kind))
    elif rows := [_flat(result, kind) for result in results]:
        _print_table(rows, _TABLE_COLUMNS[kind])
    else:
        complain(f"no {kind.removesuffix('s')} matches")


def _flat(result: Item, kind: Kind) -> Item:
    """`first_seen` is kept only as a place in a file."""
    row = result | {"first_seen": result.get("first_seen", result.get("pts")) if "file" in result else None}
    if kind == "passages":
        row["lines"] = [line["text"] for line in result["lines"]]
        row["seconds"] = round(result["last_seen"] - result["first_seen"], 1)
    return row


def _print_table(rows: list[Item], columns: dict[str, str]) -> None:
    from rich.cells import cell_len, set_cell_size

    def cell(row: Item, key: str) -> str:
        value = row.get(key)
        if key == "time":
            return f"{datetime.fromisoformat(value).astimezone():%Y-%m-%d %H:%M:%S}" if value else "unknown"
        if value is None or isinstance(value, list):
            return ", ".join(value or ())
        if key == "first_seen":
            return str(timedelta(seconds=int(value)))
        return f"{value:.2f}" if key == "confidence" else str(value)

    in_files = {"File": "file", "At": "first_seen"} if any("file" in row for row in rows) else {}
    columns = {"Time": "time", "Camera": "camera", **in_files, **columns}
    cells = [list(columns), *([cell(row, key) for key in columns.values()] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        print(printable("  ".join(map(set_cell_size, line, widths)).rstrip()))
