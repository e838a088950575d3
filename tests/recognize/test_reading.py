"""CTC lattices, and how they are decoded together."""

import itertools
import math

import numpy as np
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from streamsr.core.text import normalized_text
from streamsr.errors import InputError
from streamsr.inference.ppocr import PPOCR
from streamsr.recognize.alphabet import ALPHABET
from streamsr.recognize.formats import Formats
from streamsr.recognize.lattice import Lattice, forward_pass
from streamsr.recognize.reading import Conditions, decode


def lattice(*steps):
    """A step is a character, or the probabilities of several. A blank follows each."""
    probabilities = np.zeros((2 * len(steps), len(ALPHABET) + 1), np.float32)
    probabilities[1::2, 0] = 1
    for row, step in zip(probabilities[::2], steps, strict=True):
        for character, probability in (step if isinstance(step, dict) else {step: 1}).items():
            row[ALPHABET.index(character) + 1] = probability
    return Lattice(probabilities)


def decoded(ours, second, height_px, patterns=()):
    return decode(ours, [second] if second else [], Conditions(height_px, 0.95, 12), Formats(patterns))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 2**32), st.lists(st.integers(1, 2), max_size=3))
def test_the_forward_pass_sums_every_alignment(seed, labels):
    probabilities = np.random.default_rng(seed).dirichlet([1, 1, 1], 5).astype(np.float32)
    expected = sum(
        probabilities[range(5), path].prod()
        for path in itertools.product(range(3), repeat=5)
        if [label for label, _ in itertools.groupby(path) if label] == labels
    )
    blanks = np.zeros(len(labels) + 1, np.int64)
    assert math.exp(forward_pass(probabilities, np.array(labels, np.int64), blanks).sum()) == pytest.approx(
        expected, rel=1e-4
    )


@pytest.mark.parametrize("text", ["Hello, world!", "-12.5 °C", "AB-100-OI", "Straße 11", "=1+1", "-1-2"])
def test_text_is_spelt_as_it_was_read(text):
    assert lattice(*text).text == text
    assert lattice(*text).log_probability(text) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("a, b", [("AB-10 CD", "abIO cd"), ("Stop.", "STOP"), ("572-3948", "572 3948")])
def test_what_tiny_text_cannot_show_is_not_part_of_the_normalized_text(a, b):
    assert normalized_text(a) == normalized_text(b)


@pytest.mark.parametrize(
    "a, b",
    [
        ("47.3", "473"),
        ("-4.5 kg", "4.5 kg"),
        ("B8", "88"),
        ("Il", "11"),
        ("Diesel 1.79", "Diesel 179"),
        ("9,99", "999"),
        ("Freezer -18", "Freezer 18"),
        ("T=-4", "T=4"),
        ("Air -4", "Air 4"),
        ("12.5 -3.2", "12.5 3.2"),
        ("1O.5", "1O5"),
        ("-O.5", "O.5"),
    ],
)
def test_a_point_a_sign_or_a_character_is(a, b):
    assert normalized_text(a) != normalized_text(b)


def test_doubt_about_case_costs_nothing_and_doubt_about_a_digit_does():
    assert lattice("N", {"O": 0.5, "o": 0.3, "0": 0.2}).log_probability("NO") == pytest.approx(0, abs=1e-4)
    assert lattice("N", {"8": 0.6, "3": 0.4}).log_probability("N8") == pytest.approx(math.log(0.6), abs=1e-4)


def test_each_reader_settles_what_the_other_doubts():
    ours = lattice({"8": 0.55, "B": 0.45}, *"AY 1", {"2": 0.99, "7": 0.01})
    theirs = lattice({"B": 0.99, "8": 0.01}, *"AY 1", {"7": 0.55, "2": 0.45})
    assert decoded([ours, ours], theirs, 5).text == "BAY 12"


def test_readers_that_agree_are_sure_and_readers_that_differ_are_not():
    ours = lattice(*"GATE 14")
    assert decoded([ours, ours], lattice(*"GATE 14"), 8).confidence > 0.95
    assert decoded([ours, ours], lattice(*"GATE 74"), 8).confidence < 0.9


def test_a_second_reader_with_the_wrong_files_is_refused(tmp_path, ppocr_model):
    (tmp_path / "other.onnx").write_text("not a model")
    with pytest.raises(InputError, match="not a PP-OCR recognizer"):
        PPOCR(tmp_path / "other.onnx")
    with pytest.raises(InputError, match="its list has 3"):
        PPOCR(ppocr_model, list("abc"))


def test_a_word_settles_a_doubtful_letter_and_never_overrules_a_clear_one():
    def result(*steps):
        return decoded([lattice(*steps)] * 2, None, 4).text

    assert result(*"Harb", {"e": 0.7, "o": 0.3}, *"ur") == "Harbour"
    assert result(*"Harb", {"e": 0.995, "o": 0.005}, *"ur") == "Harbeur"
    assert result({"8": 0.7, "B": 0.3}, *"AY 12") == "8AY 12"


def test_the_readers_settle_case_and_spaces_together():
    ours = lattice({"j": 0.6, "J": 0.4}, *"une 4")
    theirs = lattice(*"June", {" ": 0.6, "-": 0.4}, "4")
    assert decoded([ours], theirs, 6).text == "June 4"


@pytest.mark.parametrize("before, after", [("14", "26"), ("Diesel 1", "79 a litre")])
def test_doubt_about_a_point_is_doubt_about_the_line(before, after):
    doubted = lattice(*before, {".": 0.4, " ": 0.6}, *after)
    assert doubted.log_probability(f"{before}.{after}") == pytest.approx(math.log(0.4), abs=1e-3)
    assert doubted.log_probability(before + after) == pytest.approx(math.log(0.6), abs=1e-3)
    assert f"{before}.{after}" in doubted.alternatives()
    assert decoded([doubted] * 2, None, 12).confidence < 0.9


PLATES = [r"[A-Z]{2}\d{2} [A-Z]{3}", r"^[A-Z]{2}-\d{3}-[A-Z]{2}$"]


@pytest.mark.parametrize(
    "steps, text",
    [
        ("0B1O 1OX", "OB10 IOX"),
        ("ab12cde", "AB12 CDE"),
        ("AB 123.CD", "AB-123-CD"),
        ((*"A", {"8": 0.8, "B": 0.2}, *"12 CDE"), "AB12 CDE"),
        ((*"A", {"8": 0.8, "B": 0.2}, {"S": 0.7, "5": 0.3}, *"2 CDE"), "AB52 CDE"),
    ],
)
def test_a_format_settles_what_is_in_doubt(steps, text):
    assert decoded([lattice(*steps)] * 2, None, 5, PLATES).text == text


@pytest.mark.parametrize("steps", ["A812 CDE", "AB12 CD", "AB12 CDEF", "NO PARKING", "Scooter", "BROILED", "8" * 60])
def test_a_format_never_makes_up_a_reading(steps):
    ours = [lattice(*steps)] * 2
    result = decoded(ours, None, 5, PLATES)
    assert result.text == steps
    assert result.confidence == pytest.approx(decoded(ours, None, 5).confidence, abs=1e-3)


def test_a_format_does_not_overrule_a_clear_character():
    assert decoded([lattice("A", {"8": 0.98, "B": 0.02}, *"12 CDE")] * 2, None, 5, PLATES).text == "A812 CDE"


@pytest.mark.parametrize("text", ["14.26", "1/2", "12 -5", "I.5", "-I8", "£5", "12:30", "Air -4", "TEMP 4"])
def test_a_format_never_changes_a_value(text):
    assert Formats([r"\d+", r"AIR \d", r"TEMP -\d+"]).spelling(text) is None


@pytest.mark.parametrize(
    "pattern, text, spelt",
    [
        (r"[a-z]{2}\d{2} [a-z]{3}", "A012 CDE", "ao12 cde"),
        (r".*\d{3}.*", "GATE NUMBER 12O EAST SIDE", "GATE NUMBER 120 EAST SIDE"),
        (r"(?i)^[a-z]{2}\d\d\s?[a-z]{3}$", "A012 CDE", "AO12 CDE"),
        (r"[A-ZÁÉÍÓÚÑ]+ \d+\.\d", "Estación 1O.5", "Estación 1O.5"),
    ],
)
def test_patterns_as_people_write_them(pattern, text, spelt):
    assert decoded([lattice(*text)] * 2, None, 5, [pattern]).text == spelt


def test_doubt_about_a_sign_counts_and_doubt_about_a_codes_dash_does_not():
    assert decoded([lattice(*"Air ", {"-": 0.45, " ": 0.55}, *"48")] * 2, None, 8).confidence < 0.9
    assert decoded([lattice(*"KXR", {"-": 0.45, " ": 0.55}, *"4825")] * 2, None, 8).confidence > 0.9


def test_the_second_reader_may_overlook_a_tiny_point_but_can_refute_one():
    assert decoded([lattice(*"14.26")] * 2, lattice(*"1426"), 14).text == "14.26"
    assert decoded([lattice(*"12.30")] * 2, lattice(*"12:30"), 14).confidence < 0.9
    assert decoded([lattice(*"47.3")] * 2, lattice(*"473"), 6).confidence < 0.9


def test_a_pattern_that_backtracks_for_ever_fits_nothing():
    pattern, text = r"(A|A|AA)*\1{2}B", "A" * 39 + "C"
    with pytest.raises(TimeoutError):
        regex.fullmatch(pattern, text, partial=True, timeout=0.1)
    assert Formats([pattern]).spelling(text) is None
