"""The API's operations on the journal: its lists, its pictures, and corrections."""

import asyncio
import io
import math
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from aiohttp import web
from pydantic import BaseModel, Field

from streamsr.core.moment import moment_s
from streamsr.daemon.service import Daemon
from streamsr.errors import InputError
from streamsr.journal import corrections, history, series
from streamsr.journal.archive import Archive, normalized_query
from streamsr.journal.database import FILE_NAME, read_only
from streamsr.journal.history import Filters, Item, Kind, Match
from streamsr.journal.index import ids_in
from streamsr.render.csv_table import CsvTable
from streamsr.web import answers
from streamsr.web.operation import Input, Operation

READERS, MAX_READ_S = 3, 20.0
MAX_LIMIT = 1000
PICTURES = {
    "scene": "The scene, with the text marked.",
    "frame": "The text in one frame.",
    "reconstruction": "The reconstruction that was read, labelled as an estimate.",
    "proof": "One sheet with the text, the camera, the time and the three pictures.",
}
_COLUMNS: dict[Kind, str] = {
    "sightings": "text original confidence alerts ended id",
    "passages": "plate text original confidence zones alerts id",
    "alerts": "rule text state name value unit listed confidence id",
    "values": "name value unit text confidence",
}

Result = TypeVar("Result")


class _Span(Input):
    since: str = Field("", description="A time such as 2027-01-31T14:00:00Z, a date, or an age such as 2h.")
    until: str = Field("", description="The same. A date means the end of that day, in the daemon's time zone.")

    def span_s(self) -> tuple[float, float]:
        since_s = moment_s("since", self.since, whole_day=False) if self.since else -math.inf
        return since_s, moment_s("until", self.until, whole_day=True) if self.until else math.inf


class _Filters(_Span):
    text: str = Field("", description="Case and spaces do not count. A value is found by its name.")
    match: Match = Field("part", description="The loosest match to give. Each comes after all the closer ones.")
    camera: str = ""
    rule: str = Field("", description="Only what this rule matched, or the value that it watches.")
    zone: str = Field("", description="Only passages through this zone.")
    name: str = Field("", description="Only values of this name.")
    id: list[str] = Field([], max_length=100, description="Only these sightings or passages.")


class _Paging(_Filters):
    limit: int = Field(50, ge=1, le=MAX_LIMIT)
    cursor: str = Field("", description="The `next` of the page before.")


class _Series(_Span):
    camera: str
    name: str


class Correction(Input):
    """A correction is the right text. An empty one takes an earlier correction back."""

    text: str


class HistoryApi:
    """This reads the journal through connections and threads of its own, so that no request delays an event."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._path = daemon, daemon.config.data_dir / FILE_NAME
        self._readers = ThreadPoolExecutor(READERS, "history")

    def operations(self) -> Iterator[Operation]:
        pages: dict[Kind, type[BaseModel]] = {
            "sightings": answers.Sightings,
            "passages": answers.Passages,
            "alerts": answers.Alerts,
            "values": answers.Values,
        }
        for kind, page in pages.items():
            listing, export = partial(self._list, kind), partial(self._export, kind)
            yield Operation("GET", f"/{kind}", f"A page of {kind}, newest first.", listing, page, _Paging)
            yield Operation("GET", f"/{kind}.csv", f"All the {kind} that match.", export, "text/csv", _Filters)
        singles: dict[Kind, type[BaseModel]] = {"sightings": answers.Sighting, "passages": answers.Passage}
        for kind, one in singles.items():
            path, correct = f"/{kind}/{{id}}", partial(self._correct, kind)
            yield Operation("GET", path, f"One of the {kind}.", partial(self._show, kind), one)
            yield Operation("PUT", f"{path}/correction", "Corrects its text.", correct, one, Correction)
            for name, summary in PICTURES.items():
                yield Operation("GET", f"{path}/{name}.jpg", summary, partial(self._picture, kind, name), "image/jpeg")
        proof = partial(self._picture, "alerts", "proof")
        yield Operation("GET", "/alerts/{id}/proof.jpg", "The proof of the alert with this `seq`.", proof, "image/jpeg")
        yield Operation("GET", "/values/series", "A value's course.", self._series, answers.Series, _Series)
        yield Operation("GET", "/names", "The names to filter by.", self._names, answers.Names)

    async def _list(self, kind: Kind, _: web.Request, asked: _Paging) -> web.Response:
        page = await self._page(kind, self._filters(kind, asked), asked.limit, asked.cursor)
        return web.json_response(page._asdict())

    async def _export(self, kind: Kind, request: web.Request, asked: _Filters) -> web.StreamResponse:
        filters, text = self._filters(kind, asked), io.StringIO()
        text.write("\N{BYTE ORDER MARK}")  # Excel needs it to know UTF-8.
        table = CsvTable(text, ["time", "camera", *_COLUMNS[kind].split(), "file", "first_seen"])
        page = await self._page(kind, filters, MAX_LIMIT)
        headers = {"Content-Type": "text/csv; charset=utf-8", "Content-Disposition": f"attachment; filename={kind}.csv"}
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        with suppress(ConnectionError):
            while True:
                for item in page.items:
                    table.add(item | ({"time": item["recorded"]} if "file" in item else {"first_seen": None}))
                await response.write(text.getvalue().encode())
                text.truncate(text.seek(0))
                if not page.next:
                    break
                page = await self._page(kind, filters, MAX_LIMIT, page.next)
        return response

    async def _show(self, kind: Kind, request: web.Request, _: Input) -> web.Response:
        if not (items := (await self._page(kind, Filters(ids=[request.match_info["id"]]), 1)).items):
            raise web.HTTPNotFound(text="it is not in the journal")
        return web.json_response(items[0])

    async def _correct(self, kind: Kind, request: web.Request, correction: Correction) -> web.Response:
        if not normalized_query(correction.text) and correction.text.strip():
            raise InputError("text: expected a letter or a digit")
        await self._show(kind, request, correction)
        try:
            await asyncio.to_thread(corrections.correct, self._path, request.match_info["id"], correction.text)
        except sqlite3.Error as error:
            raise web.HTTPServiceUnavailable(text=f"the journal cannot be written: {error}") from None
        return await self._show(kind, request, correction)

    async def _picture(self, kind: Kind, name: str, request: web.Request, _: Input) -> web.Response:
        if not (jpeg := await self._read(partial(_drawn, kind, request.match_info["id"], name))):
            raise web.HTTPNotFound(text="no picture of it is kept")
        return web.Response(body=jpeg, content_type="image/jpeg")

    async def _series(self, _: web.Request, asked: _Series) -> web.Response:
        (since_s, until_s), config = asked.span_s(), self._daemon.config

        is_live = self._daemon.health().cameras.get(asked.camera) == "online"  # Only then does the last reading hold.

        def course(db: sqlite3.Connection) -> dict[str, Any]:
            latest = history.page(db, "values", Filters(camera=asked.camera, name=asked.name), 1).items
            first_s, last_s = series.span_s(db, asked.camera, asked.name)
            from_s, to_s = max(since_s, first_s), min(until_s, time.time() if is_live else last_s)
            points = series.series(db, asked.camera, asked.name, from_s, to_s)
            return {"since_s": from_s, "until_s": to_s, "unit": latest[0]["unit"] if latest else None, "points": points}

        limits = [
            {"rule": name, "above": rule.above, "below": rule.below}
            for name, rule in config.rules.items()
            if rule.value == asked.name and asked.camera in (rule.cameras or [asked.camera])
        ]
        return web.json_response(await self._read(course) | {"limits": limits})

    async def _names(self, *_: object) -> web.Response:
        cameras, rules, values = await self._read(lambda db: (series.cameras(db), series.rules(db), series.values(db)))
        config = self._daemon.config
        names: dict[str, set[Any]] = {
            "cameras": cameras | config.cameras.keys(),
            "rules": rules | config.rules.keys(),
            "zones": {zone for camera in config.cameras.values() for zone in camera.zones},
            "values": values | {(name, value) for name, camera in config.cameras.items() for value in camera.values},
        }
        return web.json_response({key: sorted(found) for key, found in names.items()})

    def _filters(self, kind: Kind, asked: _Filters) -> Filters:
        for key, kinds in {"zone": ["passages"], "name": ["values"], "id": ["sightings", "passages"]}.items():
            if getattr(asked, key) and kind not in kinds:
                raise InputError(f"{key}: this is only for {' and '.join(kinds)}")
        rule, name = asked.rule, asked.name
        if rule and kind == "values":
            if (
                not (watching := self._daemon.config.rules.get(rule))
                or name not in ("", watching.value)
                or not watching.value
            ):
                raise InputError("rule: it does not watch such a value")
            rule, name = "", watching.value
        return Filters(asked.text, asked.match, asked.camera, *asked.span_s(), rule, asked.zone, name, asked.id)

    async def _page(self, kind: Kind, filters: Filters, limit: int, cursor: str = "") -> history.Page:
        return await self._read(lambda db: history.page(db, kind, filters, limit, cursor))

    async def _read(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        def run() -> Result:
            with closing(read_only(self._path)) as db:
                until_s = time.monotonic() + MAX_READ_S
                db.set_progress_handler(lambda: time.monotonic() > until_s, 5_000_000)
                db.execute("BEGIN")  # All its queries then see one moment.
                return work(db)

        try:
            return await asyncio.get_running_loop().run_in_executor(self._readers, run)
        except InputError:
            raise
        except (sqlite3.Error, OSError, ValueError) as error:
            cause = (
                "the search took too long; narrow it" if str(error) == "interrupted" else "the journal cannot be read"
            )
            raise web.HTTPServiceUnavailable(text=cause) from None


def _drawn(kind: Kind, subject: str, name: str, db: sqlite3.Connection) -> bytes | None:
    from streamsr.render.labelled import Pictures, collage, draw

    if name != "proof":
        return draw(Pictures(*stored), name) if (stored := Archive(db).pictures(subject)) else None
    if kind == "alerts":
        item = history.alert(db, int(subject)) if subject.isdecimal() and len(subject) < 19 else None
    else:
        item = next(iter(history.page(db, kind, Filters(ids=[subject]), 1).items), None)
    if not (item and item.get("pictures")):
        return None
    subjects = ids_in(item) if kind == "alerts" and "passage" not in item else [item["id"]]
    return collage([Pictures(*stored) for stored in map(Archive(db).pictures, subjects) if stored], _caption(item))


def _caption(item: Item) -> list[str]:
    stamp = item["recorded"] if "file" in item else item["time"]
    when = f"{datetime.fromisoformat(stamp).astimezone():%Y-%m-%d %H:%M:%S UTC%z}" if stamp else "unknown"
    caption = [item["text"] or "Nothing could be read", f"Camera: {item['camera']}", f"Time: {when}"]
    if "rule" in item:
        caption.append(f"Rule: {item['rule']}")
    if "file" in item:
        caption.append(f"File: {item['file']}, at {item['first_seen']:.1f} s")
    if "original" in item:
        return [*caption, f"Corrected by a person. It was read as: {item['original']}"]
    return [*caption, f"Read with {math.floor(100 * item['confidence'])}% confidence"]
