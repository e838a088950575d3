"""Writes the word list that the product ships: python -m tools.training.make_words"""

from pathlib import Path

from streamsr.nets import MODELS

LISTS = (
    "english-words.10",
    "english-words.20",
    "english-words.35",
    "english-upper.10",
    "english-upper.35",
    *(f"{spelling}-words.{size}" for spelling in ("american", "british") for size in (10, 20, 35)),
)


def main() -> None:
    listed = (word for name in LISTS for word in Path("/usr/share/dict/scowl", name).read_text("latin-1").split())
    words = sorted({word.lower() for word in listed if word.isascii() and word.isalpha() and len(word) >= 3})
    (MODELS / "words.txt").write_text("\n".join(words) + "\n")


if __name__ == "__main__":
    main()
