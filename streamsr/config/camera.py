"""The config's `[cameras.NAME]` tables."""

import os
import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from streamsr.config import defaults
from streamsr.config.fields import ONE_OR_MORE, ConfigPath, Name, Pattern, Table, beside_config, expand
from streamsr.core.plates import GENERAL, countries

MAX_URL = 4000


def is_url(source: str, folder: Path = Path()) -> bool:
    """Whether `source` is meant as a URL, perhaps a mistyped one, and not as a path."""
    head, slash, _ = source.partition("/")
    if re.match(r"[^/]*://|(rtsp|rtmp|http)s?:?/", source, re.IGNORECASE) or (slash and "@" in head.partition(":")[2]):
        return True
    # These may be a URL that lacks its scheme. A message about a missing file would show its secrets.
    secret = "@" in source.partition(":")[2] or "=" in source.partition("?")[2]
    return secret and not source.startswith(("/", ".", "~")) and not os.path.exists(folder / source)


def _check_polygon(corners: list[list[float]]) -> list[list[float]]:
    (x, y), *others = corners
    if not any((x1 - x) * (y2 - y) != (x2 - x) * (y1 - y) for (x1, y1), (x2, y2) in pairwise(others)):
        raise ValueError("a polygon's corners cannot all lie on one line")
    return corners


def _check_hwaccel(setting: str) -> str:
    if not re.fullmatch(r"[a-z0-9]+(:[\w./-]+)?", setting):
        raise ValueError("expected KIND or KIND:DEVICE, such as cuda or cuda:1")
    return setting


Corner = Annotated[list[Annotated[float, Field(ge=0, le=100_000)]], Field(min_length=2, max_length=2)]
Polygon = Annotated[list[Corner], Field(min_length=3, max_length=200), AfterValidator(_check_polygon)]


def _numbered(masks: object) -> object:
    """Masks may be given as a list, with no names."""
    return {f"mask{place}": mask for place, mask in enumerate(masks, 1)} if isinstance(masks, list) else masks


Masks = Annotated[dict[str, Polygon], BeforeValidator(_numbered, dict[str, Polygon] | list[Polygon])]


def _check_country(code: str) -> str:
    code = code.strip().upper()
    if code not in GENERAL and code not in countries():
        advice = "the United Kingdom is GB" if code == "UK" else f"known: {', '.join(sorted([*countries(), 'US']))}"
        raise ValueError(f'expected the ISO 3166 code of a country, or "any"; {advice}')
    return code


def _check_box(box: list[float]) -> list[float]:
    if min(box[2:]) <= 0:
        raise ValueError("a box needs a width and a height")
    return box


class ValueConfig(Table):
    """This says where a named number is shown, and what is known of it."""

    box: Annotated[
        list[Annotated[float, Field(ge=0, le=100_000)]], Field(min_length=4, max_length=4), AfterValidator(_check_box)
    ]
    unit: str | None = Field(default=None, min_length=1, max_length=40)
    decimals: int | None = Field(default=None, ge=0, le=9)
    min: float | None = None
    max: float | None = None
    counter: bool = False

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError("min must be below max")
        return self


class CameraConfig(Table):
    """These are the settings of one camera."""

    url: str = Field(min_length=1, max_length=MAX_URL, repr=False)
    ca_file: ConfigPath | None = None
    poll_s: float = Field(default=defaults.POLL_S, ge=0.02, le=30)
    camera_clock: bool = False
    patterns: list[Pattern] = Field(default=[], max_length=100)
    zones: dict[str, Polygon] = Field(default={}, max_length=50)
    masks: Masks = Field(default={}, max_length=50)

    plates: Annotated[list[Annotated[str, AfterValidator(_check_country)]], ONE_OR_MORE] = Field(
        default=[], max_length=100
    )
    values: dict[Name, ValueConfig] = Field(default={}, max_length=50)
    text: bool | None = None
    hwaccel: Annotated[str, AfterValidator(_check_hwaccel)] | None = None

    @property
    def reads_text(self) -> bool:
        """A camera that has only values is not searched for other text, unless it is asked to be."""
        return bool(not self.values or self.zones or self.plates or self.patterns) if self.text is None else self.text

    @field_validator("url")
    @classmethod
    def _resolve(cls, url: str, info: ValidationInfo) -> str:
        if not info.context:
            return url
        url = expand(url.strip())
        return url if is_url(url, info.context["folder"]) else str(beside_config(Path(url), info))
