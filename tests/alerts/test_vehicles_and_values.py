"""Rules on passages and on values."""

import pytest

from streamsr.alerts.limits import HOVER_S
from streamsr.alerts.rule import Rule
from streamsr.alerts.targets.apprise import wording
from streamsr.config.camera import CameraConfig
from streamsr.config.rules import RuleConfig
from streamsr.config.settings import Config
from streamsr.errors import InputError
from streamsr.events import Alert, CameraOffline, Passage, Value, envelop
from tests.alerts.test_engine import Watcher, at, event

SQUARE = [[0, 0], [1, 0], [1, 1]]
GATE = CameraConfig(
    url="-", plates=["GB", "DE"], zones={"street": SQUARE, "yard": SQUARE}, values={"freezer": {"box": [1, 2, 30, 40]}}
)


class Site(Watcher):
    """This drives one rule on a camera that has plates, zones and a value."""

    def __init__(self, **keys):
        super().__init__()
        self.rule = Rule("rule", RuleConfig(**keys), {"gate": GATE})
        self.restarts()

    def passes(self, name, plate, zones=(), kind="passage.update", country="GB", now_s=0, lines=()):
        passage = Passage(kind, name, plate, plate or "", 0.95, list(lines), list(zones), 0.0, 1.0, 25, 1.0, country)
        out = self.engine.process("gate", [passage], {}, at(now_s))
        assert [one for one in out if not isinstance(one, Alert)] == [passage] * (kind == "passage")
        return [one.about for one in out if isinstance(one, Alert)]

    def shows(self, *stages, start_s=0):
        """Each stage is a value and its seconds. Returns the time and state of each alert."""
        alerts, now_s = [], start_s
        for value, seconds in stages:
            told = Value("freezer", value, "" if value is None else f"{value:.1f}", "°C", 0.9, 0, 0.0)
            alerts += [(now_s, one["state"]) for one in self.gets(now_s, told)]
            alerts += [(t, one["state"]) for t in range(now_s, now_s + seconds) for one in self.waits(t)]
            now_s += seconds
        return alerts


def test_unlisted_alerts_once_as_soon_as_the_plate_is_sure_and_never_for_lettering(vans):
    gate = Site(unlisted=vans)
    assert gate.sees("word", "RAILWAY") == gate.waits(5) == gate.passes("1", None) == []
    (alert,) = gate.passes("1", "ZZ99 ZZZ")
    assert (alert["passage"], alert["plate"], alert["text"]) == ("1", "ZZ99 ZZZ", "ZZ99 ZZZ")
    assert gate.passes("1", "ZZ99 ZZZ", ["yard"]) == gate.passes("1", "ZZ99 ZZZ", kind="passage") == []
    assert gate.passes("2", "AB12 CDE", kind="passage") == []
    assert len(gate.passes("3", "ZZ99 ZZZ", kind="passage")) == 1


def test_a_parked_vehicle_does_not_alert_again_after_a_restart(vans):
    gate = Site(watchlist=vans)
    for number, count in enumerate((1, 0)):
        gate.gets(number, event(f"s{number}", "AB12 CDE"))
        lines = [{"id": f"s{number}", "text": "AB12 CDE"}]
        assert len(gate.passes(f"p{number}", "AB12 CDE", now_s=number, lines=lines)) == count
        gate.restarts()


def test_a_list_tells_apart_two_plates_that_differ_by_a_gap(tmp_path):
    (path := tmp_path / "list.csv").write_text("Plate,Owner\nG NZ 696,Gera\nB MW 12,Berlin\nBM W 12,Bergheim")
    listed, unlisted = Site(watchlist=path), Site(unlisted=path)
    owners = [
        [alert["columns"]["Owner"] for alert in listed.passes(plate, plate, country="DE")]
        for plate in ("G NZ 696", "GN Z 696", "BM W 12")
    ]
    assert owners == [["Gera"], [], ["Bergheim"]]
    assert [len(unlisted.passes(plate, plate, country="DE")) for plate in ("G NZ 696", "GN Z 696")] == [0, 1]


def test_through_goes_by_the_order_of_zones_and_needs_no_plate():
    gate = Site(through=["street", "yard"], cooldown_s=60)
    assert gate.passes("out", "AB12 CDE", ["yard", "street"], "passage") == gate.passes("in", None, ["street"]) == []
    (alert,) = gate.passes("in", None, ["street", "yard"])
    assert "nothing" in wording(envelop(Alert("rule", alert), "gate", at(0).local))[1]
    assert gate.passes("in", None, ["street", "yard"], "passage") == []
    assert len(gate.passes("next", None, ["street", "yard"], "passage")) == 1


def test_a_value_raises_once_after_for_s_and_clears_once():
    thaw = (-21.0, 2), (-7.4, 1), (-17.7, 2), (-3.4, 2), (-8.2, 2), (-3.6, 2), (-19.1, 8), (None, 7)
    assert Site(value="freezer", above=-10, for_s=3).shows(*thaw) == [(8, "raised"), (14, "cleared")]


def test_an_alerts_pts_is_when_it_fell_due():
    lab = Site(value="freezer", above=-10, for_s=3)
    lab.gets(100, Value("freezer", -3.4, "-3.4", None, 0.9, 125, 5.0))
    assert [alert["pts"] for alert in lab.waits(103)] == [8.0]


def test_a_value_that_hovers_at_its_limit_does_not_flap():
    hovering = [(-9.9, 5), (-10.1, 5)] * 20
    alerts = Site(value="freezer", above=-10).shows(*hovering, (-10.1, 100))
    assert alerts == [(0, "raised"), (195 + HOVER_S, "cleared")]


def test_the_wait_and_the_alert_outlast_a_restart():
    lab = Site(value="freezer", above=-10, for_s=60)
    assert lab.shows((-5.0, 40)) == []
    lab.restarts()
    assert lab.shows((-5.0, 30), start_s=45) == [(60, "raised")]
    lab.restarts()
    assert lab.shows((-5.0, 100), (None, 100), (-20.0, 100), start_s=80) == [(340, "cleared")]
    lab.restarts()
    assert lab.kept == []


def test_a_blank_display_or_a_camera_that_is_down_is_unreadable():
    lab = Site(value="freezer", unreadable_s=20)
    assert lab.shows((1.0, 10), (None, 10), (1.0, 10), (None, 30), (2.0, 5)) == [(45, "raised"), (60, "cleared")]
    lab.gets(100, CameraOffline("timed out"))
    assert lab.waits(100, "offline") == []
    (alert,) = lab.waits(120, "offline")
    assert "freezer is unreadable" in wording(envelop(Alert("rule", alert), "gate", at(0).local))[1]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"value": "fridge", "above": 0}, "no.* value named fridge"), ({"through": ["street", "road"]}, "these zones")],
)
def test_a_rule_that_could_never_match_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        Site(**keys)


def test_a_rule_on_text_asks_a_camera_with_only_values_for_its_text():
    lab = {"url": "-", "values": {"freezer": {"box": [1, 2, 30, 40]}}}

    def reads_text(rule, **others):
        return Config(cameras={"lab": lab, **others}, rules={"rule": rule}).cameras["lab"].reads_text

    assert not reads_text({"value": "freezer", "above": 0})
    assert not reads_text({"words": "alarm"}, gate={"url": "-"})
    assert reads_text({"words": "alarm", "cameras": "lab"}, gate={"url": "-"})
    assert reads_text({"words": "alarm"})
