"""Finds when a recording's first picture was filmed. A file's own times say only when it was written or copied."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

YEARS = range(2001, 2100)
"""A camera whose clock was never set gives 1904, 1970 or 2000."""

_DATE = r"(?<!\d)(?P<year>20\d\d)(?P<dash>[-_./]?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d)"
_TIME = r"(?P<hour>\d\d|\d(?=\D))[-_.:h]?(?P<minute>\d\d)[-_.:m]?(?P<second>\d\d)"
_FRACTION = r"(?:\.?|(?<=-\d\d)-(?=\d{6}\.))(?P<millisecond>\d{3})\d{0,3}"
_ENDING = rf"(?:{_FRACTION})?(?!\d)(?P<zone>Z|\+\d\d:?\d\d)?(?:\s?(?P<half>[AP])M\b)?"
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"{_DATE}(?:[-_T. ]| at )?{_TIME}{_ENDING}[^/]*$",
        # Frigate's path is DATE/HOUR/CAMERA/MINUTE.SECOND.mp4, and is always in UTC.
        rf"{_DATE}/(?P<hour>\d\d)/[^/]+/(?P<minute>\d\d)\.(?P<second>\d\d)(?P<zone>)\.mp4$",
        # The date is a folder, and the name begins with the time.
        rf"{_DATE}/(?:[^/]+/){{0,3}}(?P<hour>\d\d)[-_.:](?P<minute>\d\d)[-_.:](?P<second>\d\d){_ENDING}[^/]*$",
    )
]


def start_of(path: str, creation_time: str | None) -> datetime | None:
    """Returns the time that the container's `creation_time` gives, or else the path. It is None if neither does."""
    with suppress(ValueError):
        created = datetime.fromisoformat(creation_time or "")
        if created.year in YEARS:
            return created.replace(tzinfo=created.tzinfo or UTC)
    for form in _FORMS:
        with suppress(ValueError):
            if (match := form.search("/".join(Path(path).parts[-7:]))) and int(match["year"]) in YEARS:
                return _time_in(match.groupdict())
    return None


def _time_in(parts: dict[str, str | None]) -> datetime:
    """A time with no zone is local. Raises ValueError."""
    hour = int(parts["hour"] or 0)
    if half := parts.get("half"):
        hour = hour % 12 + 12 * (half.upper() == "P")
    zone = "" if parts["zone"] is None else parts["zone"].upper() or "Z"
    date, fraction = "{year}-{month}-{day}".format_map(parts), parts.get("millisecond") or 0
    return datetime.fromisoformat(f"{date}T{hour:02}:{parts['minute']}:{parts['second']}.{fraction}{zone}").astimezone()
