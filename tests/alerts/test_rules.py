from datetime import UTC, datetime, timedelta

import pytest

from streamsr.alerts.engine import UNLISTED_WAIT_S, Engine, Now
from streamsr.alerts.numbers import numbers
from streamsr.alerts.rule import Rule
from streamsr.config.camera import CameraConfig
from streamsr.config.rules import Hours, RuleConfig
from streamsr.core.evidence import Placement
from streamsr.errors import InputError
from streamsr.events import Alert, TextEvent, envelop

SQUARE = [[0.0, 0.0], [9.0, 0.0], [9.0, 9.0]]
CAMERAS = {name: CameraConfig(url="a", zones={"road": SQUARE, "drive": SQUARE}) for name in ("gate", "yard")}
MONDAY = datetime(2027, 1, 4, 12, tzinfo=UTC)


def at(seconds):
    return Now(seconds, MONDAY + timedelta(seconds=seconds))


def rule(**keys):
    return Rule("rule", RuleConfig(**keys), CAMERAS)


@pytest.fixture
def vans(tmp_path):
    (tmp_path / "vans.csv").write_text("Plate,Owner\nAB12 CDE,Bakery\nIO-1.5,Odd\n")
    return tmp_path / "vans.csv"


class Watcher:
    def __init__(self, **keys):
        self.engine = Engine()
        self.engine.rules = [rule(**keys)]

    def sees(self, sighting, text, now_s=0, kind="text.new", block=None, zones=(), camera="gate"):
        event = TextEvent(kind, sighting, "B" if block else sighting, 0, 0.0, text, 0.95, SQUARE, 5.0, 9)
        placements = {sighting: Placement(list(zones), block or [sighting])}
        return [
            one.about for one in self.engine.follow(camera, [event], placements, at(now_s)) if isinstance(one, Alert)
        ]

    def waits(self, now_s, state="online"):
        return [one.about for _, alerts in self.engine.tick({"gate": state}, at(now_s)) for one in alerts]


@pytest.mark.parametrize("text", ["AB12 CDE", "ab12cde", "A-B I2\u2013CDE", "10 1.5"])
def test_a_list_ignores_case_spaces_dashes_and_lookalikes(vans, text):
    assert rule(watchlist=vans).match(text)["exact"]


@pytest.mark.parametrize("text", ["A812 CDE", "AB12 CD", "AB12 CDEF", "AB12 CDE.", "AB12", "IO 15", "Plate", "Bakery"])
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


def test_one_alert_for_a_sighting_even_if_only_its_update_matches(vans):
    gate = Watcher(watchlist=vans)
    assert gate.sees("1", "AB12 CDF") == []
    (alert,) = gate.sees("1", "AB12 CDE", kind="text.update")
    assert (alert["id"], alert["text"], alert["columns"], alert["frames"]) == ("1", "AB12 CDE", {"Owner": "Bakery"}, 9)
    assert gate.sees("1", "AB12CDE", kind="text.update") + gate.sees("1", "AB12CDE", kind="text.end") == []
    assert len(gate.sees("2", "AB12 CDE")) == 1


def test_a_blocks_lines_match_joined_from_the_top_whichever_is_read_first(vans):
    gate = Watcher(watchlist=vans)
    assert gate.sees("low", "CDE", block=["low"]) + gate.sees("name", "GARAGE", block=["low", "name"]) == []
    (alert,) = gate.sees("top", "AB12", block=["top", "low", "name"])
    assert (alert["text"], alert["lines"]) == ("AB12 CDE", ["top", "low"])


@pytest.mark.parametrize(("low", "texts"), [("CDE", []), ("XYZ", ["AB12 XYZ"])])
def test_a_plate_on_two_lines_is_unlisted_only_as_a_whole(vans, low, texts):
    gate = Watcher(unlisted=vans)
    alerts = (
        gate.sees("top", "AB12", block=["top"]) + gate.waits(0.3) + gate.sees("low", low, 0.4, block=["top", "low"])
    )
    alerts += gate.waits(UNLISTED_WAIT_S) + gate.waits(9) + gate.sees("top", "AB12", 9, "text.end", ["top", "low"])
    assert [alert["text"] for alert in alerts + gate.sees("low", low, 9, "text.end", ["low"])] == texts


def test_a_listed_plate_stays_listed_while_its_lines_end_one_by_one(vans):
    gate, block = Watcher(unlisted=vans), ["top", "low"]
    alerts = gate.sees("top", "AB12", block=["top"]) + gate.sees("low", "CDE", block=block)
    alerts += gate.sees("top", "AB12", kind="text.end", block=block) + gate.sees(
        "low", "CDE", 1, "text.update", ["low"]
    )
    assert alerts + gate.waits(9) == []


def test_each_value_under_a_label_that_stays_gets_its_alert():
    boiler, values = Watcher(pattern=r"TEMP ?(?P<value>[\d.]*)", above=80), []
    boiler.sees("label", "TEMP", block=["label"])
    for text in ("85.5", "97.2", "63.4", "-- RPM 900", "118.6"):
        values += [alert["value"] for alert in boiler.sees(text, text, block=["label", text])]
        boiler.sees(text, text, kind="text.end", block=["label", text])
    assert values == [85.5, 97.2, 118.6]


def test_a_line_outside_the_zone_is_not_joined_in_nor_two_numbers_into_one():
    boiler = Watcher(above=900, zones=["drive"])
    assert boiler.sees("a", "RPM 1450", block=["a"], zones=["road"]) == []
    assert boiler.sees("b", "21", block=["a", "b"], zones=["drive"]) == []
    assert boiler.sees("c", "500", block=["a", "b", "c"], zones=["drive"]) == []


def test_an_unlisted_text_that_ends_at_once_is_not_missed(vans):
    gate = Watcher(unlisted=vans, pattern=r"\d")
    assert gate.sees("1", "ZZ99 ZZZ") + gate.sees("2", "Bakery") + gate.sees("2", "Bakery", kind="text.end") == []
    assert len(gate.sees("1", "ZZ99 ZZZ", kind="text.end")) == 1


def test_a_rule_keeps_to_its_cameras_hours_and_zones():
    gate = Watcher(cameras=["gate"], hours=["12:00-13:00"], zones=["drive"])
    assert gate.sees("1", "A", zones=["drive"], camera="yard") + gate.sees("2", "A", 3600, zones=["drive"]) == []
    assert gate.sees("3", "A", zones=["road"]) == []
    (alert,) = gate.engine.follow("gate", [], {"3": Placement(["drive"], ["3"])}, at(5))
    assert alert.about["id"] == "3"


def test_a_cooldown_is_for_each_text_and_outlasts_a_restart():
    gate = Watcher(cooldown_s=60)
    seen = [("AB12", 0, "gate"), ("ab-i2", 30, "yard"), ("CD34", 30, "gate"), ("AB12", 61, "gate")]
    assert [len(gate.sees(str(k), text, s, camera=name)) for k, (text, s, name) in enumerate(seen)] == [1, 0, 1, 1]
    again = Watcher(cooldown_s=60)
    again.engine.remember(
        [envelop(Alert("rule", {"text": "AB12"}), "gate", at(61).local)], at(70)._replace(steady_s=70)
    )
    assert [len(again.sees(str(s), "AB12", s)) for s in (100, 122)] == [0, 1]
    signs = Watcher(below=9, cooldown_s=60)
    assert len(signs.sees("1", "5") + signs.sees("2", "-5")) == 2


def test_a_camera_that_stays_offline_or_blind_gives_one_alert_each_time():
    gate = Watcher(offline_s=60, blind_s=0)
    states = [(0, "offline"), (59, "offline"), (59.5, "online"), (61, "offline"), (121, "offline"), (999, "offline")]
    assert [gate.waits(*one) for one in states] == [[], [], [], [], [{"state": "offline"}], []]
    assert gate.waits(1000, "blind") == [{"state": "blind"}]
    assert gate.sees("1", "AB12") == []
