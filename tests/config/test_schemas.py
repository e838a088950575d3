import json
import re
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from streamsr.config import schema
from streamsr.events import Alert, Heartbeat, envelop
from streamsr.journal.index import blank
from tools.rig.commands import streamsr

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("kind", ["events", "config"])
def test_the_shipped_schema_is_the_codes(kind):
    shipped = json.loads(streamsr("schema", kind).stdout)
    assert shipped == getattr(schema, kind)(), "run: make schemas"
    Draft202012Validator.check_schema(shipped)


def test_events_of_every_type_fit_and_a_wrong_one_does_not():
    validator, now = Draft202012Validator(schema.events()), datetime.now(UTC)
    events = list(map(json.loads, (ROOT / "tests" / "journals" / "events.jsonl").read_text().splitlines()))
    sighting = events[2]
    others = [
        Heartbeat("ipc://a", {"gate": True}),
        Alert("a", {"state": "blind"}),
        Alert("a", sighting | {"type": "alert"}),
    ]
    for event in [*events, blank(sighting), *(envelop(one, "gate", now) for one in others)]:
        validator.validate(event)
    assert not any(map(validator.is_valid, [sighting | {"confidence": "high"}, events[0] | {"type": "text.new"}, {}]))


def test_the_sample_config_fits_and_a_misspelt_key_does_not():
    validator = Draft202012Validator(schema.config())
    validator.validate(tomllib.loads(re.sub(r"(?m)^#(?=\S)", "", (ROOT / "configs" / "streamsr.toml").read_text())))
    validator.validate({"rules": {"a": {"notify": "https://hooks.example", "words": "stop"}}})
    assert not validator.is_valid({"cameras": {"gate": {"ulr": "a"}}})


def test_the_shell_completes_commands():
    shell = {"_STREAMSR_COMPLETE": "complete_bash", "COMP_WORDS": "streamsr se", "COMP_CWORD": "1"}
    assert streamsr(**shell).stdout.split() == ["search"]
