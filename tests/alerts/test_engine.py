import random
from dataclasses import replace
from datetime import timedelta

import pytest

from streamsr.alerts.engine import OTHER_ROW_WAIT_S, Engine, Now
from streamsr.alerts.memory import BLIND_AGAIN_S, RESUME_S
from streamsr.core.evidence import Placement
from streamsr.events import Alert, CameraOffline, CameraOnline, TextEvent
from tests.alerts.test_rules import MONDAY, rule


def at(seconds):
    return Now(seconds, MONDAY + timedelta(seconds=seconds))


def box(x=0, y=0):
    return [[x, y], [x + 30, y], [x + 30, y + 5], [x, y + 5]]


def event(sighting, text, kind="text.new", x=0):
    return TextEvent(kind, sighting, "B", 0, 0.0, text, 0.95, box(x), 5.0, 9)


class Watcher:
    """This drives an engine with one rule, and keeps its states as the journal would."""

    def __init__(self, **keys):
        self.rule, self._stored = rule(**keys), {}
        self.engine = Engine()
        self.restarts()

    def restarts(self):
        self._stored |= {(state.kind, state.key): state for state in self.engine.take_changes()}
        self.kept = [state for state in self._stored.values() if state.until_s >= state.since_s]
        self.engine = Engine()
        self.engine.set_rules([self.rule])
        self.engine.restore(sorted(self.kept, key=lambda state: state.since_s))

    def gets(self, now_s, *events, placements=(), camera="gate"):
        out = self.engine.process(camera, events, dict(placements), at(now_s))
        assert [one for one in out if not isinstance(one, Alert)] == list(events)
        return [one.about for one in out if isinstance(one, Alert)]

    def sees(self, sighting, text, now_s=0, kind="text.new", block=None, zones=(), camera="gate", x=0):
        placements = {sighting: Placement(list(zones), block or [sighting])}
        return self.gets(now_s, event(sighting, text, kind, x), placements=placements, camera=camera)

    def waits(self, now_s, state="online"):
        return [one.about for _, alerts in self.engine.tick({"gate": state}, at(now_s)) for one in alerts]


def texts_of(alerts):
    return [alert["text"] for alert in alerts]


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
    alerts += gate.waits(OTHER_ROW_WAIT_S) + gate.waits(9) + gate.sees("top", "AB12", 9, "text.end", ["top", "low"])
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
    (alert,) = gate.gets(5, placements={"3": Placement(["drive"], ["3"])})
    assert alert["id"] == "3"


def test_a_cooldown_is_for_each_text_and_outlasts_a_restart():
    gate = Watcher(cooldown_s=60)
    seen = [("AB12", 0, "gate"), ("ab-i2", 30, "yard"), ("CD34", 30, "gate"), ("AB12", 61, "gate")]
    assert [len(gate.sees(str(k), text, s, camera=name)) for k, (text, s, name) in enumerate(seen)] == [1, 0, 1, 1]
    for k in range(10_001):
        gate.sees("other", f"X{k}", 62)
        gate.sees("other", f"X{k}", 62, "text.end")
    gate.waits(70)
    gate.restarts()
    assert [len(gate.sees(str(s), "AB12", s, x=s)) for s in (100, 122)] == [0, 1]
    signs = Watcher(below=9, cooldown_s=60)
    assert len(signs.sees("1", "5") + signs.sees("2", "-5")) == 2


def test_a_camera_that_stays_offline_or_blind_gives_one_alert_each_time():
    gate = Watcher(offline_s=60, blind_s=0)
    states = [(0, "offline"), (59, "offline"), (59.5, "online"), (61, "offline"), (121, "offline"), (999, "offline")]
    assert [gate.waits(*one) for one in states] == [[], [], [], [], [{"state": "offline"}], []]
    assert gate.waits(1000, "blind") == [{"state": "blind"}]
    assert gate.sees("1", "AB12") == []


@pytest.fixture
def plates(tmp_path):
    (tmp_path / "plates.csv").write_text("TM HG 935\nHG 935\nAB12 CDE")
    return tmp_path / "plates.csv"


def drive_in(gate, plate, start_s, late_s=0.3):
    """The lower row is read first. The rows enter the zone one by one, and end one by one."""
    top, low = plate.split(" ", 1)
    ids = [f"{start_s}top", f"{start_s}low"]
    alerts = gate.sees(ids[1], low, start_s, zones=["road"]) + gate.waits(start_s + late_s)
    alerts += gate.sees(ids[0], top, start_s + late_s, block=ids, zones=["road"])
    alerts += gate.gets(start_s + 0.5, placements={ids[0]: Placement(["drive"], ids)}) + gate.waits(start_s + 1.5)
    alerts += gate.sees(ids[0], top, start_s + 2, "text.end")
    alerts += gate.gets(start_s + 2.1, placements={ids[1]: Placement(["drive"], ids[1:])}) + gate.waits(start_s + 3)
    return alerts + gate.sees(ids[1], low, start_s + 3, "text.end")


@pytest.mark.parametrize("zones", [None, ["drive"]])
@pytest.mark.parametrize(("key", "expected"), [("watchlist", ["TM HG 935"]), ("unlisted", ["TM KF 234", "XR HG 935"])])
def test_a_list_matches_whole_plates(plates, zones, key, expected):
    gate, vehicles = Watcher(**{key: plates}, zones=zones), ["TM HG 935", "TM KF 234", "XR HG 935"]
    assert [text for k, plate in enumerate(vehicles) for text in texts_of(drive_in(gate, plate, 4 * k))] == expected


def test_a_short_plate_matches_once_no_other_row_has_come(plates):
    gate = Watcher(watchlist=plates)
    assert gate.sees("1", "HG 935") == []
    assert texts_of(gate.waits(OTHER_ROW_WAIT_S)) == ["HG 935"]


@pytest.mark.parametrize(("y", "expected"), [(7, []), (40, ["AB12 CDE"])])
def test_short_lettering_is_no_row_of_the_plate_if_it_is_far_from_it(plates, y, expected):
    gate, block = Watcher(watchlist=plates), ["word", "plate"]
    placements = {"word": Placement([], block, 3, 0.1, box()), "plate": Placement([], block, 3, 0.1, box(0, y))}
    alerts = gate.gets(0, event("word", "TAXI"), event("plate", "AB12 CDE"), placements=placements)
    assert texts_of(alerts + gate.waits(5)) == expected


def test_a_stranger_that_crosses_the_zone_during_the_wait_is_not_missed(plates):
    gate = Watcher(unlisted=plates, zones=["drive"])
    gate.sees("1", "ZZ99 ZZZ", zones=["drive"])
    gate.gets(0.3, placements={"1": Placement(["road"], ["1"])})
    assert texts_of(gate.waits(1)) == ["ZZ99 ZZZ"]


def test_an_alert_for_entering_a_zone_has_the_place_and_time_of_entering():
    gate = Watcher(zones=["drive"])
    gate.sees("1", "AB12 CDE", zones=["road"])
    (alert,) = gate.gets(2, placements={"1": Placement(["drive"], ["1"], 50, 2.0, box(200))})
    assert (alert["frame"], alert["pts"], alert["polygon"]) == (50, 2.0, box(200))


@pytest.mark.parametrize(("key", "expected"), [("watchlist", "KX64 PRT"), ("unlisted", "AB12 CDE")])
def test_an_edit_of_the_list_applies_to_what_is_in_view(vans, key, expected):
    gate = Watcher(**{key: vans})
    assert len(gate.sees("1", "AB12 CDE") + gate.sees("2", "KX64 PRT") + gate.waits(1)) == 1
    vans.write_text("KX64 PRT")
    assert [gate.rule.watchlist.reload() for _ in range(2)] == [False, True]
    alerts = [alert.about for _ in range(2) for alert in gate.engine.recheck("gate", gate.rule, at(2))]
    assert texts_of(alerts) == [expected]


def interrupted(how, gap_s=600):
    gate, sign = Watcher(), event("1", "WET FLOOR")
    assert len(gate.gets(0, CameraOnline(9, 9), sign)) == 1
    if how != "killed":
        gate.gets(5, replace(sign, type="text.end"))
        gate.gets(5.1, CameraOffline("end of file" if how == "file" else "timed out"))
        gate.waits(5 + gap_s, "offline")
    if how != "outage":
        gate.restarts()
    gate.gets(5 + gap_s, CameraOnline(9, 9))
    return gate


@pytest.mark.parametrize("how", ["outage", "stopped", "killed"])
def test_a_standing_sign_does_not_alert_again_until_it_has_left(how):
    gate = interrupted(how)
    assert gate.sees("2", "Wet floor", 607) == []
    assert len(gate.sees("twin", "WET FLOOR", 607)) == 1
    gate.sees("2", "Wet floor", 610, "text.end")
    gate.waits(613)
    assert len(gate.sees("3", "WET FLOOR", 614)) == 1


def test_what_may_be_a_new_sighting_after_an_interruption_does_alert():
    assert len(interrupted("file").sees("2", "WET FLOOR", 607)) == 1
    assert len(interrupted("outage").sees("2", "WET FLOOR", 607, x=200)) == 1
    assert interrupted("outage", gap_s=0.4).sees("2", "WET FLOOR", 7, x=200) == []
    late, display = interrupted("stopped"), interrupted("stopped")
    assert len(late.waits(606 + RESUME_S) + late.sees("2", "WET FLOOR", 607 + RESUME_S)) == 1
    alerts = display.sees("2", "DRY", 606) + display.sees("2", "DRY", 607, "text.end")
    assert texts_of(alerts + display.sees("3", "WET FLOOR", 607)) == ["DRY", "WET FLOOR"]


def test_one_outage_gives_one_alert_across_a_restart_and_a_reload():
    gate = Watcher(offline_s=0, blind_s=0)
    assert gate.waits(0, "starting") + gate.waits(1) + gate.waits(2, "starting") + gate.waits(3) == []
    assert len(gate.waits(4, "offline")) == 1
    gate.restarts()
    assert gate.waits(5, "starting") + gate.waits(6, "offline") == []
    assert len(gate.waits(7) + gate.waits(8, "offline") + gate.waits(9, "blind")) == 2
    gate.restarts()
    assert gate.waits(10, "starting") + gate.waits(11) + gate.waits(71, "blind") == []
    gate.restarts()
    assert len(gate.waits(72) + gate.waits(73 + BLIND_AGAIN_S) + gate.waits(999, "blind")) == 1


@pytest.mark.parametrize("keys", [{}, {"above": 0}, {"watchlist": None}, {"unlisted": None, "zones": ["drive"]}])
def test_however_blocks_merge_and_split_no_lines_alert_twice_and_nothing_is_left(plates, keys):
    rng, gate = random.Random(0), Watcher(**{key: plates if value is None else value for key, value in keys.items()})
    shown, alerts = {}, []
    for step in range(3000):
        now_s, text = step / 10, rng.choice(["TM", "HG 935", "AB12 CDE", "7", "!"])
        if len(shown) > rng.randrange(8):
            sighting = rng.choice(list(shown))
            alerts += gate.gets(now_s, event(sighting, shown.pop(sighting), "text.end"))
        else:
            sighting = rng.choice([str(step), str(step), *list(shown)[:1]])
            told, shown[sighting] = event(sighting, text, "text.update" if sighting in shown else "text.new"), text
            block = rng.sample(list(shown), rng.randint(1, len(shown)))
            placements = {one: Placement(rng.sample(["road", "drive"], 1), block) for one in block[: rng.randint(1, 3)]}
            alerts += gate.gets(now_s, told, placements=placements)
        alerts += gate.waits(now_s)
    alerts += gate.gets(300, *(event(sighting, text, "text.end") for sighting, text in shown.items())) + gate.waits(310)
    assert len({frozenset(alert["lines"]) for alert in alerts}) == len(alerts) > 50
    gate.restarts()
    assert gate.kept == []
