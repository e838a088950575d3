"""JSON Schemas of the events and the config, made from the code. `make schemas` writes them to `schemas/`."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter

from streamsr.config.settings import Config
from streamsr.events import VERSION, CameraOffline, CameraOnline, Heartbeat, Passage, TextEvent, Value

DIALECT = "https://json-schema.org/draft/2020-12/schema"

Schema = dict[str, Any]


class _Envelope(BaseModel):
    v: int
    type: str
    seq: int | None
    time: str
    camera: str
    file: str = ""
    recorded: str | None = None


class _Alert(BaseModel):
    """A rule has matched."""

    type: Literal["alert"]
    rule: str
    key: str
    lines: list[str] = []
    exact: bool = True
    listed: str = ""
    columns: dict[str, str] = {}
    word: str = ""
    passage: str = ""
    plate: str | None = None
    zones: list[str] = []
    name: str = ""
    condition: Literal["limit", "unreadable"] = "limit"
    value: float | None = 0
    unit: str | None = None
    state: Literal["offline", "blind", "raised", "cleared"] = "offline"
    test: bool = False
    late_s: int = 0
    picture: str = ""
    picture_url: str = ""


def events() -> Schema:
    """Fields and types that are not named here are allowed, as later versions may add them."""
    kinds = TextEvent, Passage, Value, CameraOnline, CameraOffline, Heartbeat
    sighting, passage, *others = (TypeAdapter(kind).json_schema() for kind in kinds)
    passage["description"] = passage["description"].partition("\n")[0]
    passage["properties"]["type"] = {"const": "passage"}
    alert = _Alert.model_json_schema()
    alert["properties"] = sighting["properties"] | alert["properties"]
    cases = []
    for kind in (sighting, passage, *others, alert):
        for field in kind["properties"].values():
            field.pop("default", None)
        cases.append({"if": {"properties": {"type": kind["properties"]["type"]}}, "then": kind})
    envelope = _Envelope.model_json_schema()
    for field in envelope["properties"].values():
        field.pop("default", None)
    envelope["properties"]["v"]["const"], envelope["properties"]["time"]["format"] = VERSION, "date-time"
    return {"$schema": DIALECT, **envelope, "title": "A streamsr event", "allOf": cases}


def config() -> Schema:
    return {"$schema": DIALECT, **Config.model_json_schema(), "title": "streamsr's config"}


if __name__ == "__main__":
    for schema in (events, config):
        (Path(__file__).parent / "schemas" / f"{schema.__name__}.json").write_text(
            json.dumps(schema(), indent=1) + "\n"
        )
