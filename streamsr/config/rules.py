"""The config's `[rules.NAME]` tables."""

import re
from datetime import datetime
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from streamsr.config.fields import ONE_OR_MORE, ConfigPath, Pattern, Table, expand
from streamsr.core.text import normalized_text

_DAYS = "mon", "tue", "wed", "thu", "fri", "sat", "sun"
_DAY, _TIME = f"({'|'.join(_DAYS)})[a-z]*", r"([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)"
_HOURS = re.compile(rf"(?:{_DAY}(?: ?- ?{_DAY})? )?{_TIME} ?- ?{_TIME}")
_TEXT_KEYS = "watchlist", "unlisted", "pattern", "words", "zones", "through"


class Hours(NamedTuple):
    """Hours are a span of local time. One that passes midnight belongs to the day on which it begins."""

    days: set[int]
    from_minute: int
    minutes: int

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _HOURS.fullmatch(" ".join(text.lower().replace("\N{EN DASH}", "-").split()))):
            raise ValueError('expected a span such as "22:00-06:00" or "Mon-Fri 08:00-18:00"')
        first, last = (_DAYS.index(match[1]), _DAYS.index(match[2] or match[1])) if match[1] else (0, 6)
        start, end = (60 * int(match[k]) + int(match[k + 1]) for k in (3, 5))
        return cls({(first + k) % 7 for k in range((last - first) % 7 + 1)}, start % 1440, (end - start - 1) % 1440 + 1)

    def holds(self, local: datetime) -> bool:
        days_back, minute = divmod(60 * local.hour + local.minute - self.from_minute, 1440)
        return minute < self.minutes and (local.weekday() + days_back) % 7 in self.days


def _check_hours(text: str) -> str:
    Hours.parse(text)
    return text


def _check_word(word: str) -> str:
    if not normalized_text(word):
        raise ValueError("a word needs a letter or a digit; to match a mark, use a pattern")
    return word


def _expanded(text: str, info: ValidationInfo) -> str:
    return expand(text.strip()) if info.context else text


def _check_target(url: str) -> str:
    if not re.match(r"[a-zA-Z][a-zA-Z0-9]{0,30}://", url):
        raise ValueError("expected a URL, such as https://..., mqtt://... or ntfy://...")
    return url


def _check_page_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url):
        raise ValueError("expected the page's address with no password, such as https://streamsr.example/")
    return url.rstrip("/")


Secret = Annotated[str, Field(min_length=1, max_length=4000), AfterValidator(_expanded)]
TargetUrl = Annotated[Secret, AfterValidator(_check_target)]
Names = Annotated[list[str], ONE_OR_MORE, Field(min_length=1, max_length=1000)]
Word = Annotated[str, Field(max_length=200), AfterValidator(_check_word)]
Seconds = Annotated[float, Field(ge=0, le=400 * 86400)]


class RuleConfig(Table):
    """A rule's table gives its conditions, its limits and its targets."""

    watchlist: ConfigPath | None = None
    unlisted: ConfigPath | None = None
    column: str | int | None = None
    header_row: int | None = Field(default=None, ge=0)
    near: int = Field(default=0, ge=0, le=2)
    pattern: Pattern | None = None
    words: Annotated[list[Word], ONE_OR_MORE, Field(min_length=1, max_length=1000)] | None = None
    above: float | None = None
    below: float | None = None
    decimal_comma: bool = False
    through: Names | None = None
    value: str | None = None
    for_s: Seconds = 0
    unreadable_s: Seconds | None = None
    offline_s: Seconds | None = None
    blind_s: Seconds | None = None
    cameras: Names | None = None
    zones: Names | None = None
    hours: Annotated[list[Annotated[str, AfterValidator(_check_hours)]], ONE_OR_MORE] = Field(default=[], max_length=50)
    cooldown_s: Seconds = 0
    notify: Annotated[list[TargetUrl], ONE_OR_MORE] = Field(default=[], max_length=20, repr=False)
    secret: Secret | None = Field(default=None, repr=False)
    picture: bool = False
    page_url: Annotated[str, Field(max_length=1000), AfterValidator(_check_page_url)] | None = None

    @property
    def watches_cameras(self) -> bool:
        return self.offline_s is not None or self.blind_s is not None

    @property
    def watches_text(self) -> bool:
        return not self.watches_cameras and self.value is None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        on_text = any(getattr(self, key) is not None for key in _TEXT_KEYS)
        has_limit = (self.above, self.below) != (None, None)
        if self.watches_cameras and (on_text or has_limit or self.value is not None):
            raise ValueError("a rule is about text, or about cameras that are offline or blind; make two")
        if self.value is None and (self.for_s or self.unreadable_s is not None):
            raise ValueError("for_s and unreadable_s are for a rule with a value")
        if self.value is not None and on_text:
            raise ValueError("a rule is about text, or about a value; make two")
        if self.value is not None and not has_limit and self.unreadable_s is None:
            raise ValueError("a rule with a value needs above, below or unreadable_s")
        if self.watchlist and self.unlisted:
            raise ValueError("give a watchlist or unlisted, and not both")
        if not (self.watchlist or self.unlisted) and (self.near or (self.column, self.header_row) != (None, None)):
            raise ValueError("near, column and header_row are for a watchlist or unlisted")
        return self
