"""Reads the times that people give to a search."""

import re
import time
from datetime import datetime, timedelta

from streamsr.errors import InputError

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def moment_s(name: str, text: str, whole_day: bool) -> float:
    """Returns seconds since 1970. A date alone means the start of that day or, with `whole_day`, its end."""
    text = text.strip()
    if ago := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw])", text):
        return time.time() - float(ago[1]) * _UNITS_S[ago[2]]
    if re.fullmatch(r"[0-9]{10}(\.[0-9]+)?", text):
        return float(text)
    try:
        return (datetime.fromisoformat(text) + timedelta(whole_day and len(text) <= 10)).timestamp()
    except (ValueError, OverflowError):
        raise InputError(f"{name}: expected a time such as 2027-01-31, '2027-01-31 14:00' or 2h") from None
