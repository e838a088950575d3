import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamsr.core.text import normalized_text, parse


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("AB12.CDE", "ab i2-cde"),
        ("\u22125", "-5"),
        ("\uff21\uff22\uff11\uff12", "AB12"),
        ("Cafe\u0301", "CAFÉ"),
        ("\uff76\uff9e\uff7d", "ガス"),
        ("京A\u00b712345", "京A 12345"),
        ("AB\u200b12\ufe0f", "AB12"),
    ],
)
def test_texts_that_are_the_same(first, second):
    assert normalized_text(first) == normalized_text(second)


@pytest.mark.parametrize(
    ("first", "second"), [("-5", "5"), ("1.5", "15"), ("CAFE", "CAFÉ"), ("カス", "ガス"), ("京A", "津A")]
)
def test_texts_that_differ(first, second):
    assert normalized_text(first) != normalized_text(second)


@given(st.text(st.characters(max_codepoint=127) | st.sampled_from("°£€ÄÇßéñ")))
@settings(derandomize=True, deadline=None, max_examples=500)
def test_normalized_text_is_what_the_recognizer_scores(text):
    assert normalized_text(text) == parse(text)[0]
