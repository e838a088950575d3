"""Fonts for scripts other than Latin, and random text in them. The nets need only their appearance."""

import random
import unicodedata
from functools import cache
from pathlib import Path

from fontTools.ttLib import TTFont

from tools.training.material import NOT_FOR_SIGNS, Font, installed

PACKAGES = Path(__file__).with_name("debian-packages-scripts.txt").read_text().split()


def _block(first: int, last: int, category: str = "L") -> str:
    return "".join(c for c in map(chr, range(first, last + 1)) if unicodedata.category(c).startswith(category))


def _commonest(encoding: str, rows: range) -> str:
    """National character sets give their first rows to these."""
    return bytes(byte for row in rows for cell in range(0xA1, 0xFF) for byte in (row, cell)).decode(encoding)


def _indian(base: int) -> tuple[list[str], list[str]]:
    """The Indian scripts' blocks share one layout."""
    consonants, signs, virama = (
        _block(base + 0x15, base + 0x39),
        _block(base + 0x3E, base + 0x4B, "M"),
        chr(base + 0x4D),
    )
    return [*consonants * 3, *(a + virama + b for a, b in zip(consonants, consonants[::-1], strict=True))], [*signs]


_KANJI, _KATAKANA = _commonest("euc_jp", range(0xB0, 0xCF)), _block(0x30A1, 0x30F3)
SCRIPTS: dict[str, tuple[float, list[str], list[str]]] = {
    "kanji": (2, [*_KANJI, *"一二三十人口川小大下上" * 40], [*_block(0x3041, 0x3093)]),
    "hiragana": (1, [*_block(0x3041, 0x3093)], [*_KANJI]),
    "katakana": (3, [*_KATAKANA], [*"ーーーーッン"]),
    "hangul": (0.7, [*_commonest("euc_kr", range(0xB0, 0xC9))], [""]),
    "devanagari": (1.5, *_indian(0x900)),
    "bengali": (1.5, *_indian(0x980)),
    "malayalam": (1.5, *_indian(0xD00)),
    "thai": (0.5, [*_block(0xE01, 0xE2E)], [*_block(0xE34, 0xE39, "M"), "า"]),
    "arabic": (0.7, [*_block(0x627, 0x63A), *_block(0x641, 0x64A)], [*_block(0x644, 0x64A)]),
    "cyrillic": (0.5, [*_block(0x430, 0x44F)], [*_block(0x430, 0x44F)]),
}
"""Each script's share, its letters, and what may follow one."""
UNSHAPED = ("kanji", "hiragana", "katakana", "hangul", "cyrillic")


@cache
def fonts() -> list[Font]:
    """Returns the fonts to train on. The languages are measured in other fonts."""
    paths = [path for package in PACKAGES for path in installed(package) if path.suffix in (".ttf", ".otf", ".ttc")]
    known = {
        str(path): frozenset(map(chr, TTFont(path, lazy=True, fontNumber=0).getBestCmap() or ()))
        for path in paths
        if not NOT_FOR_SIGNS.search(path.name)
    }
    found = []
    for script, (share, letters, _) in SCRIPTS.items():
        able = [path for path, characters in known.items() if characters >= set("".join(letters[:12]))]
        found += [Font(path, known[path], share / len(able), script) for path in able]
    return found


def random_text(rng: random.Random, font: Font) -> str:
    _, letters, followers = SCRIPTS[font.script]

    def word() -> str:
        syllables = (
            rng.choice(letters) + rng.choice(followers) * (rng.random() < 0.5) for _ in range(rng.randint(2, 5))
        )
        return "".join(syllables)

    words = [word() for _ in range(rng.choice((1, 1, 2, 3)))] + [str(rng.randrange(200))] * (rng.random() < 0.1)
    text = ("" if font.script in UNSHAPED[:3] else " ").join(words)[: 10 if font.script in UNSHAPED[:4] else 24]
    return "".join(c for c in text if c in font.characters).strip() or letters[0]
