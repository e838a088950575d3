"""Writes the word list that the product ships: python -m tools.training.make_words"""

from pathlib import Path

from streamsr.inference.net import MODELS

KINDS = ("english-words", "american-words", "british-words", "english-upper")


def main() -> None:
    """Each of SCOWL's three commonest grades is a paragraph, with a word on each line."""
    paragraphs, taken = [], set()
    for grade, shortest in ((10, 2), (20, 3), (35, 3)):
        lists = (path for kind in KINDS for path in Path("/usr/share/dict/scowl").glob(f"{kind}.{grade}"))
        listed = (word for path in lists for word in path.read_text("latin-1").split())
        words = {word.lower() for word in listed if word.isascii() and word.isalpha() and len(word) >= shortest} - taken
        paragraphs.append("\n".join(sorted(words)))
        taken |= words
    (MODELS / "words.txt").write_text("\n\n".join(paragraphs) + "\n")


if __name__ == "__main__":
    main()
