"""Random text of the kinds that cameras see: words, sentences, codes, numbers and addresses."""

import random
import string
import unicodedata

from streamsr.recognize.alphabet import ACCENTED, ALPHABET
from tools.training.material import vocabulary

SMALL_WORDS = (
    "the", "of", "to", "and", "a", "in", "for", "is", "on", "at", "by", "or", "no", "with", "you", "your", "we", "our",
    "be", "from", "this", "not", "all", "only", "if", "it", "I", "as", "an", "are", "will", "can", "do", "up", "out",
    "us", "my", "so", "has", "was", "that", "per", "off",
)  # fmt: skip
CODES = (
    "AA99 AAA", "AA-999-AA", "AAA 9999", "AAA-999", "9AAA999", "999 AAA", "A AA 9999", "AAAA 999999", "9999 AAA",
    "A99", "A999", "AA9", "A9", "99A", "AA99", "999 9999", "999-999-9999", "(999) 999-9999", "999-999", "A-99",
)  # fmt: skip
NUMBERS = (
    "9", "99", "999", "9999", "99999", "999999", "9.9", "99.9", "99.99", "999.9", "-9.9", "-99", "-99.9", "99:99",
    "99:99:99", "2099-99-99", "99/99/2099", "99.99.2099", "2099-99-99 99:99:99", "9,999", "9,99", "+99",
    "99,99", "9.99", "9/9", "99-99",
)  # fmt: skip
READOUTS = ("9", "99", "999", "9999", "9999", "99999", "9.9", "9.99", "99.9", "99.99", "999.9", "9.999", "99:99")
LABELS = ("A", "9", "99", "99", "999", "999", "A9", "A99", "A99", "A999", "AA9", "AA99", "AA", "AAA", "9.9", "9999")
UNITS = (
    "%",
    "°C",
    "°F",
    " kg",
    " km",
    " m",
    "V",
    " mph",
    " km/h",
    " bar",
    " kW",
    " €",
    " min",
    "mm",
    " PM",
    " AM",
    " cm",
    " mm",
    " ml",
    "g",
    " V",
    " C",
    "°",
    "m",
    " pts",
)


def _word(rng: random.Random) -> str:
    words, cumulative = vocabulary()
    word = words[min(len(words) - 1, int(cumulative.searchsorted(rng.random())))]
    if rng.random() < 0.12:  # A name or a brand is no word, but is made of the parts of words.
        word = word[: rng.randint(2, 5)] + rng.choice(words)[-rng.randint(1, 4) :]
    if rng.random() < 0.04:
        accented = rng.choice(ACCENTED).replace("İ", "i").lower()
        word = word.replace(unicodedata.normalize("NFD", accented)[0].replace("ø", "o"), accented, 1)
    return word


def fill(rng: random.Random, pattern: str) -> str:
    pools = {"A": string.ascii_uppercase, "9": string.digits, "X": string.ascii_uppercase + 2 * string.digits}
    return "".join(rng.choice(pools.get(symbol, symbol)) for symbol in pattern)


def phrase(rng: random.Random) -> str:
    words = [_word(rng) for _ in range(rng.choice((1, 1, 2, 2, 2, 3)))]
    if rng.random() < 0.15:
        words.insert(rng.randrange(len(words) + 1), fill(rng, rng.choice(("9", "99", "999", "A9", "AA", "&", "-"))))
    case = rng.choice((str.upper, str.upper, str.upper, str.title, str.title, str.capitalize, str.capitalize, str))
    text = " ".join(words)
    return case(text.replace("i", "İ") if case is str.upper and rng.random() < 0.01 else text)


def _sentence(rng: random.Random, most: int = 5) -> str:
    words = [rng.choice(SMALL_WORDS) if rng.random() < 0.4 else _word(rng) for _ in range(rng.randint(1, most))]
    words = [word.capitalize() if rng.random() < 0.1 else word for word in words]
    marked = [word + rng.choice(",,,...:;!!?/") if rng.random() < 0.17 else word for word in words]
    if rng.random() < 0.1:
        marked[-1] = rng.choice(("({})", '"{}"', "{}'s", "[{}]", "*{}", "#{}", "{}-" + _word(rng))).format(words[-1])
    text = "".join(word if not word[-1].isalpha() and rng.random() < 0.3 else word + " " for word in marked).strip()
    return text[0].upper() + text[1:] if rng.random() < 0.4 else text


def _code(rng: random.Random) -> str:
    if rng.random() < 0.55:
        return fill(rng, rng.choice(CODES))
    groups = [rng.choice("AA9XX") * rng.randint(1, 4) for _ in range(rng.randint(1, 3))]
    return fill(rng, rng.choice(("", " ", " ", "-", "/", ".")).join(groups))


def readout(rng: random.Random) -> str:
    """Returns what a seven-segment display shows."""
    return "-" * (rng.random() < 0.15) + fill(rng, rng.choice(READOUTS))


def label(rng: random.Random) -> str:
    return fill(rng, rng.choice(LABELS))


def paragraph_line(rng: random.Random) -> str:
    return _sentence(rng, 8)[:40].strip()


def _quantity(rng: random.Random) -> str:
    return rng.choice(("{0}", "{0}", "{0}", "{0}", "{0}{1}", "{2}{0}")).format(
        fill(rng, rng.choice(NUMBERS)), rng.choice(UNITS), rng.choice("$$£€#")
    )


def _setting(rng: random.Random) -> str:
    return _word(rng).capitalize() + rng.choice((": ", " = ", " ", ":")) + _quantity(rng)


def _address(rng: random.Random) -> str:
    form = rng.choice(("www.{0}.{2}", "{0}@{1}.{2}", "{0}.{2}/{1}", "www.{0}.{2}/{1}/", "{0}_{1}"))
    return form.format(_word(rng), _word(rng), rng.choice(("com", "com", "org", "net", "de"))).lower()


def _jumble(rng: random.Random) -> str:
    middle = "".join(rng.choices(ALPHABET[1 : rng.choice((-len(ACCENTED), -len(ACCENTED), None))], k=rng.randint(2, 7)))
    return rng.choice(string.ascii_letters) + middle + rng.choice(string.ascii_letters)


def random_text(rng: random.Random) -> str:
    weights = 32, 15, 26, 12, 3, 3, 2, 8
    (kind,) = rng.choices((phrase, _sentence, _code, _quantity, _setting, _address, _jumble, label), weights)
    return kind(rng)[:26].strip()
