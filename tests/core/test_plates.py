import random

import pytest

from streamsr.core.plates import _masks, countries, differ_by_a_gap, plate_formats
from streamsr.core.text import unmarked
from streamsr.recognize.formats import Formats


@pytest.mark.parametrize(
    ("codes", "rows", "plate"),
    [
        ("GB", ["A012 CD0"], "AO12 CDO"),
        ("GB", ["AB12", "CDE"], "AB12 CDE"),
        ("GB", ["ABI2CDE"], "AB12 CDE"),
        ("GB DE", ["TM", "HG 935"], "TM HG 935"),
        ("DE", ["GN:Z 696"], "GN Z 696"),
        ("DE", ["G NZ696"], "G NZ 696"),
        ("DE", ["GNZ 696"], "GNZ 696"),
        ("DE", ["MÜ AB 12E"], "MÜ AB 12E"),
        ("FR", ["AB 123 CD"], "AB-123-CD"),
        ("US", ["7ABC123"], "7ABC123"),
        ("ANY", ["XPI 9577N"], "XPI 9577N"),
        ("ANY", ["TM", "HG 935"], "TM HG 935"),
        ("GB", ["A812 CDE"], "A812 CDE"),
        ("GB", ["AB12 CD8"], None),
        ("GB", ["AB12 CD"], None),
        ("GB DE FR US ANY", ["0847 3586"], None),
        ("GB DE FR US ANY", ["O847 3586"], None),
        ("GB DE FR US ANY", ["RAILWAY"], None),
        ("GB DE US ANY", ["Gate 12"], None),
        ("GB DE US ANY", ["EXPRESS 24"], None),
        ("DE", ["TAXI"], None),
        ("ANY", ["DHL", "AB12 CDE"], None),
    ],
)
def test_a_format_writes_a_plate_and_refuses_other_lettering(codes, rows, plate):
    fitted = plate_formats(*codes.split()).fit(*rows)
    assert (fitted and fitted.text) == plate


def test_every_country_has_a_source_and_takes_its_own_plates():
    rng = random.Random(0)
    assert len(countries()) >= 30
    for code, country in countries().items():
        assert country["source"]
        for mask in _masks(code):
            text = "".join(
                mask.gaps.get(place, "") + rng.choice([one for one in allowed if one not in "O0I1"] or allowed)
                for place, allowed in enumerate(mask.places)
            )
            fitted = plate_formats(code).fit(text)
            assert (fitted.country, unmarked(fitted.text)) == (code, unmarked(text))
            assert not differ_by_a_gap(fitted.text, code, text)


def test_a_gap_makes_another_plate_only_where_it_was_seen_and_matters():
    assert differ_by_a_gap("G NZ 696", "DE", "gn-z 696")
    assert not differ_by_a_gap("G NZ 696", "DE", "GNZ696")
    assert not differ_by_a_gap("GNZ 696", "DE", "GN Z 696")
    assert not differ_by_a_gap("AB12 CDE", "GB", "A B12C DE")


def test_a_format_proposes_characters_that_look_alike_for_the_readers_to_weigh():
    formats = Formats(plates=["GB"])
    assert "AB12 CDE" in formats.guesses("A812 CDE")
    assert (formats.spelling("A012 CDE"), formats.spelling("A812 CDE")) == ("AO12 CDE", None)
    assert formats.guesses("NO PARKING") == []
