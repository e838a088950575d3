"""How a list, a word or a search is compared with what was read."""

import unicodedata

MAX_JOINED = 4
"""So many neighbouring lines of a sign are also compared as one text."""

_DASHES = "-\N{HYPHEN}\N{FIGURE DASH}\N{EN DASH}\N{EM DASH}\N{HORIZONTAL BAR}\N{MINUS SIGN}\N{SOFT HYPHEN}"
_UNSEEN = "\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\N{LEFT-TO-RIGHT MARK}\N{RIGHT-TO-LEFT MARK}"
_FOLDED = str.maketrans("OI", "01", _DASHES + _UNSEEN)


def fold(text: str) -> str:
    """Without case, spaces and dashes, and with O as 0 and I as 1."""
    return "".join(unicodedata.normalize("NFKC", text).upper().translate(_FOLDED).split())
