"""Rules on the benchmark's footage of whole jobs, through the daemon."""

from streamsr.core.text import normalized_text
from tools.rig.commands import daemon


def alerts_of(folder, clip, config):
    (folder / "streamsr.toml").write_text(f'[cameras.gate]\nurl = "{clip}"\n{config}')
    with daemon(folder, "--config", folder / "streamsr.toml") as run:
        run.until(lambda: run.of_type("camera.offline"))
        run.stop()
    return run.of_type("alert")


def texts(alerts, rule):
    return [normalized_text(alert["text"]) for alert in alerts if alert["rule"] == rule]


def test_a_stranger_behind_a_listed_plate_alerts_and_half_a_plate_matches_nothing(tmp_path, bench):
    (tmp_path / "list.csv").write_text("TM HG 935\nHG 935")
    config = "zones.top = [[0, 0], [1, 0], [1, 0.5], [0, 0.5]]\nzones.bottom = [[0, 0.5], [1, 0.5], [1, 1], [0, 1]]\n"
    for key in ("watchlist", "unlisted"):
        config += f"[rules.{key}]\n{key} = 'list.csv'\nzones = 'bottom'\n"
    alerts = alerts_of(tmp_path, bench / "jobs" / "tailgate.mp4", config)
    assert (texts(alerts, "watchlist"), texts(alerts, "unlisted")) == (["TMHG935"], ["TMKF234", "XRHG935"])


def test_a_listed_plate_matches_among_a_vans_lettering(tmp_path, bench):
    plates = ["RK77ZCE", "AE26KEK", "UP52GME", "FV63YKA", "VC97AAX"]
    (tmp_path / "list.csv").write_text("\n".join(plates))
    alerts = alerts_of(tmp_path, bench / "jobs" / "gate.mp4", "[rules.listed]\nwatchlist = 'list.csv'")
    assert texts(alerts, "listed") == plates


def test_each_row_gives_its_number(tmp_path, bench):
    alerts = alerts_of(tmp_path, bench / "jobs" / "numbers.mp4", "[rules.any]\nabove = 0")
    assert sorted(alert["value"] for alert in alerts) == [85, 95, 96, 100]
