"""The kinds of value that the config's tables share."""

import math
import os
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import regex
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

MAX_NAME = 255

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_CREDENTIALS = re.compile(r"\w+://[^/]*@")


def expand(source: str) -> str:
    """Fills each `${NAME}` from the environment. A value in a URL's user or password is percent-encoded."""
    credentials = _CREDENTIALS.match(source)

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ValueError(f"the environment variable {match[1]} is not set")
        found = os.environ[match[1]]
        return quote(os.fsencode(found), safe=":") if credentials and match.end() < credentials.end() else found

    return _VARIABLE.sub(value, source)


def _check_pattern(pattern: str) -> str:
    # The compiler writes repeats out, and those of groups may be nested.
    repeats = re.findall(r"(?<=(.))(?:\{\s*(\d[\d\s]*)|\+)", pattern, re.DOTALL)
    counts = [(bool(re.match(r"[\w.\]]", before)), 1 + int("".join(n.split()) or 1)) for before, n in repeats]
    if math.prod(n for plain, n in counts if not plain) * max((n for plain, n in counts if plain), default=1) > 5000:
        raise ValueError("its repeats are too many or too long for a line of text")
    try:
        regex.compile(pattern)
    except Exception as error:  # It raises several other kinds than its own.
        raise ValueError(f"not a valid regular expression: {error}") from None
    return pattern


def _check_name(name: str) -> str:
    if not name or "/" in name or not name.isprintable():
        raise ValueError("a name is part of a topic: it cannot be empty, or hold a slash or a control code")
    if len(name) > MAX_NAME:
        raise ValueError(f"a name has at most {MAX_NAME} characters")
    return name


def beside_config(path: Path, info: ValidationInfo) -> Path:
    if "\0" in str(path):
        raise ValueError("not a valid name for a file")
    return Path(info.context["folder"] if info.context else "", os.path.expanduser(path))


ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value, str | list[str])
Name = Annotated[str, AfterValidator(_check_name)]
Pattern = Annotated[str, Field(min_length=1, max_length=500), AfterValidator(_check_pattern)]
ConfigPath = Annotated[Path, Field(strict=False), AfterValidator(beside_config)]


class Table(BaseModel):
    """This is a table of the config, which refuses unknown keys and values of the wrong type."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)
