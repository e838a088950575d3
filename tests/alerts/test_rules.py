from datetime import UTC, datetime, timedelta

import pytest

from streamsr.alerts.numbers import numbers
from streamsr.alerts.rule import Rule
from streamsr.config.camera import CameraConfig
from streamsr.config.rules import Hours, RuleConfig
from streamsr.errors import InputError

SQUARE = [[0.0, 0.0], [9.0, 0.0], [9.0, 9.0]]
CAMERAS = {name: CameraConfig(url="a", zones={"road": SQUARE, "drive": SQUARE}) for name in ("gate", "yard")}
MONDAY = datetime(2027, 1, 4, 12, tzinfo=UTC)


def rule(**keys):
    return Rule("rule", RuleConfig(**keys), CAMERAS)


@pytest.mark.parametrize("text", ["AB12 CDE", "ab12cde", "A-B I2\u2013CDE", "10 1.5", "AB12.CDE", "\uff21B12 CDE."])
def test_a_list_ignores_case_spaces_stray_marks_and_lookalikes(vans, text):
    assert rule(watchlist=vans).match(text)["exact"]


@pytest.mark.parametrize("text", ["A812 CDE", "AB12 CD", "AB12 CDEF", "-10 1.5", "AB12", "IO 15", "Plate", "Bakery"])
def test_a_near_miss_is_no_match_by_default(vans, text):
    assert rule(watchlist=vans).match(text) is None


def test_a_looser_match_must_be_asked_for_and_says_so(vans):
    near = rule(watchlist=vans, near=1)
    assert near.match("A812 CDE") == {"exact": False, "listed": "AB12 CDE", "columns": {"Owner": "Bakery"}}
    assert near.match("AB12 CDE")["exact"]
    assert near.match("A812 CDF") is None


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("Bus STOP!", "stop"),
        ("ST0P", "stop"),
        ("S T O P", "stop"),
        ("NONSTOP", None),
        ("stops", None),
        ("NO-ENTRY here", "no entry"),
        ("NOENTRY", "no entry"),
        ("東京駅前", "東京"),
        ("1.5", None),
        ("Bay 5", "5"),
        ("TEMP -5", None),
        ("\u22125", None),
    ],
)
def test_words_are_whole(text, word):
    assert (rule(words=["stop", "no entry", "東京", "5"]).match(text) or {}).get("word") == word


def test_a_pattern_sees_the_text_as_it_was_read():
    plate = rule(pattern=r"^[A-Z]{2}\d{2} ?[A-Z]{3}$")
    assert [bool(plate.match(text)) for text in ("AB12 CDE", "ab12 cde", "ABI2 CDE")] == [True, False, False]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("87.5", [87.5]), ("-5", [-5]), ("\u22125.0°C", [-5]), ("- 12", [-12]), ("T: -.5", [-0.5]),
        ("87,5 bar", [87.5]),
        ("1,234.5kg", [1234.5]), ("0,125", [0.125]), ("1.234", [1.234]),
        ("IN 20 OUT 85.", [20, 85]),
        ("12m3", [12]),
        ("AB12 CDE", []), ("12:30", []), ("2027-01-02", []), ("1/2/27", []), ("1O5", []), ("10O", []), ("1.2.3", []),
        ("GF-442-RS", []), ("7ABC123", []), ("9" * 400, []),
        ("T: - 18 C", [-18]), ("\u201418", [-18]), ("TEMP - 18", []), ("TEMP-18", []), ("1 250 kg", [1250]),
        ("1'250'000", [1250000]), ("1OOkg", []), ("87. 5", [87.5]), ("87 .5", [87.5]), ("CH1:87.5", [87.5]),
        ("ZONE 1: 85", [85]), ("ZONE 1:85", [85]), ("TANK 2:-4", [-4]), ("TANK 1:120", [120]), ("3:12.5", [12.5]),
        ("12:30 100", [100]), ("12:30:05 100", [100]), ("1/2/27 100", [100]), ("2027-01-12 100", [100]),
        ("\uff18\uff15", [85]), ("12m\u00b2", [12]),
        ("温度-5", [-5]), ("1.234,5", [1234.5]), ("20.5 100", [20.5, 100]), ("8 OZ 9oz", [8, 9]),
    ],
    ids=lambda value: str(value)[:12],
)  # fmt: skip
def test_numbers(text, found):
    assert list(numbers(text, decimal_comma=False)) == found


def test_limits():
    def passing(**keys):
        return [text for text in ("-5", "5", "80", "80.1", "1.234") if rule(**keys).match(text)]

    assert passing(above=80) == ["80.1"]
    assert passing(below=0) == ["-5"]
    assert passing(above=80, below=0) == ["-5", "80.1"]
    assert passing(above=2, below=80) == ["5"]
    assert passing(above=1000, decimal_comma=True) == ["1.234"]
    assert rule(above=50, pattern=r"OUT (?P<value>\S+)").match("IN 90 OUT 60")["value"] == 60


def test_a_pattern_that_backtracks_runs_out_of_time_and_hides_no_other_text():
    slow = rule(pattern=r"^(A|AA|\w)+\d$")
    assert [slow.match("A" * 80) for _ in range(200)] == [None] * 200
    assert slow.slow_matches == 200
    assert any(slow.match("AA7") for _ in range(3))


@pytest.mark.parametrize(
    ("span", "inside", "outside"),
    [
        ("22:00-06:00", (10, 17.9), (9.9, 18)),
        ("Sun 22:00-13:00", (0, 0.9), (1, 12)),
        ("Sat-Mon 0:00-24:00", (11.9, -59), (12, -61)),
    ],
)
def test_hours(span, inside, outside):
    assert [Hours.parse(span).holds(MONDAY + timedelta(hours=h)) for h in inside + outside] == [
        True,
        True,
        False,
        False,
    ]


def test_a_rule_names_real_cameras_and_zones():
    for keys in ({"cameras": ["gaet"]}, {"zones": ["drvie"]}):
        with pytest.raises(InputError, match="named"):
            rule(**keys)
