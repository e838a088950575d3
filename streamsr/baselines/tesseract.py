"""Runs the Tesseract program, which reads the scripts that our own reader lacks."""

import os
import signal
import tempfile
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
import pytesseract
import regex

from streamsr.config.methods import LANGUAGE_HINT
from streamsr.core.geometry import Pixels
from streamsr.errors import InputError

ONE_LINE = "--psm 7 -c tessedit_do_invert=0"
TIMEOUT_S = 60
MAX_FAILURES = 3
"""A call that hangs, crashes or is interrupted reads nothing, and the next read tries again, so many times."""
_UNSPACED = r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}]"
_CHILLUS = dict(zip("ണനരലളക", "ൺൻർൽൾൿ", strict=True))
_OLD_CHILLU = regex.compile("([ണനരലളക])\N{MALAYALAM SIGN VIRAMA}\N{ZERO WIDTH JOINER}")


class Transcript(NamedTuple):
    """A transcript is Tesseract's result for one image."""

    text: str
    score: float
    """Its own confidence in the worst word, from 0 to 1."""


NOTHING = Transcript("", 0.0)


def as_typed(text: str) -> str:
    """Tesseract spaces out Japanese and Chinese, takes a long vowel for a dash, and spells with outdated joiners."""
    text = regex.sub(r"(?<=\p{Katakana}) ?-(?= ?\p{Katakana}|$)", "ー", text)
    text = regex.sub(rf"(?<={_UNSPACED}) (?={_UNSPACED})", "", text)
    text = _OLD_CHILLU.sub(lambda letter: _CHILLUS[letter[1]], text)
    return unicodedata.normalize("NFC", regex.sub(r"\p{Cf}+(?=\s|$)", "", text))


def _advice(codes: Sequence[str], *more_packages: str) -> str:
    if not all(regex.fullmatch(r"[a-z]{3}(_[a-z]+)*", code) for code in codes) and not more_packages:
        return LANGUAGE_HINT
    packages = [*more_packages, *("tesseract-ocr-" + code.replace("_", "-") for code in codes)]
    return f"on Debian or Ubuntu, install {' '.join(packages)}"


class Tesseract:
    """This runs the Tesseract program for one choice of languages."""

    def __init__(self, language: str) -> None:
        """Raises InputError, naming what to install, unless it can read the language."""
        os.environ.setdefault("OMP_THREAD_LIMIT", "1")
        self._language, codes = language, language.split("+")
        self._failures = MAX_FAILURES  # the first call must work
        try:
            installed = [code for code in pytesseract.get_languages() if code != "osd"]
        except pytesseract.TesseractNotFoundError:
            raise InputError(f"the tesseract program is missing; {_advice(codes, 'tesseract-ocr')}") from None
        if missing := [code for code in codes if code not in installed]:
            known = ", ".join(installed) or "none"
            raise InputError(f"Tesseract has no language {', '.join(missing)} (it has {known}); {_advice(missing)}")
        self.read([np.full((32, 32), 255, np.uint8)])  # a damaged language fails only when it is loaded

    def read(self, pages: Sequence[Pixels]) -> list[Transcript]:
        """One line on each page. Starting the program costs as much as ten lines, so they all go in one call."""
        words: list[list[tuple[str, float]]] = [[] for _ in pages]
        for row in self._table(pages).split("\n")[1:]:
            _, page, *_, score, word = row.split("\t") if row else 4 * [""]
            if word.strip():
                words[int(page) - 1].append((word.strip(), float(score) / 100))
        texts = (as_typed(" ".join(word for word, _ in line)) for line in words)
        return [
            Transcript(text, min(score for _, score in line)) if any(map(str.isalnum, text)) else NOTHING
            for text, line in zip(texts, words, strict=True)
        ]

    def _table(self, pages: Sequence[Pixels]) -> str:
        first, *rest = map(PIL.Image.fromarray, pages)
        try:
            with tempfile.TemporaryDirectory(prefix="streamsr-") as folder:
                path = str(Path(folder, "lines.tif"))
                first.save(path, save_all=True, append_images=rest, dpi=(300, 300))
                table: str = pytesseract.image_to_data(path, self._language, ONE_LINE, timeout=TIMEOUT_S)
            self._failures = 0
            return table
        except pytesseract.TesseractError as error:
            cause = error.message if error.status > 0 else signal.strsignal(-error.status)
        except (RuntimeError, OSError) as error:
            cause = str(error)
        self._failures += 1
        if self._failures > MAX_FAILURES:
            raise InputError(f"tesseract failed: {cause}")
        return ""
