"""The config's `[cameras.NAME]` tables."""

import os
import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from streamsr.config import defaults
from streamsr.config.fields import ConfigPath, Pattern, Table, beside_config, expand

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


class CameraConfig(Table):
    """These are the settings of one camera."""

    url: str = Field(min_length=1, max_length=MAX_URL, repr=False)
    ca_file: ConfigPath | None = None
    poll_s: float = Field(default=defaults.POLL_S, ge=0.02, le=30)
    camera_clock: bool = False
    patterns: list[Pattern] = Field(default=[], max_length=100)
    zones: dict[str, Polygon] = Field(default={}, max_length=50)
    masks: list[Polygon] = Field(default=[], max_length=50)
    hwaccel: Annotated[str, AfterValidator(_check_hwaccel)] | None = None

    @field_validator("url")
    @classmethod
    def _resolve(cls, url: str, info: ValidationInfo) -> str:
        if not info.context:
            return url
        url = expand(url.strip())
        return url if is_url(url, info.context["folder"]) else str(beside_config(Path(url), info))
