"""Whether two verdicts are of one text. The less they are trusted, the more they may differ."""

from rapidfuzz import fuzz

from streamsr.core.text import normalized_text
from streamsr.recognize.verdict import Verdict

TRUSTED = 0.6
"""Two trusted readings that differ are two texts, not two tries at one."""


def are_alike(said: Verdict, read: Verdict, same_place: bool) -> bool:
    a, b = normalized_text(said.text), normalized_text(read.text)
    if min(said.confidence, read.confidence) >= TRUSTED:
        return a == b
    return fuzz.ratio(a, b) >= (40 if same_place and said.confidence < TRUSTED else 75)


def is_part(part: Verdict, whole: Verdict) -> bool:
    """Whether one is the other with an end hidden. A letter at the cut may be misread, but a digit is believed."""
    a, b = normalized_text(part.text), normalized_text(whole.text)
    if not 1 < len(a) < len(b):
        return False
    if min(part.confidence, whole.confidence) < TRUSTED:
        return fuzz.partial_ratio(a, b) >= 65
    return (
        a in b or (part.text[-1].isalpha() and b.startswith(a[:-1])) or (part.text[0].isalpha() and b.endswith(a[1:]))
    )
