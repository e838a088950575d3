from types import SimpleNamespace

from structlog.testing import capture_logs

from streamsr.daemon import camera_log


def test_a_camera_that_flaps_costs_a_few_lines_and_the_last_is_told(monkeypatch):
    now_s = 0.0
    monkeypatch.setattr(camera_log, "time", SimpleNamespace(monotonic=lambda: now_s))
    with capture_logs() as lines:
        log = camera_log.CameraLog("gate")
        for _ in range(500):
            log.write("info", "camera online")
            log.offline("timed out", new=True)
        assert len(lines) == camera_log.MAX_LINES + 1
        now_s = camera_log.WINDOW_S
        log.tick()
        assert (lines[-1]["event"], lines[-1]["lines_skipped"]) == ("camera offline", 999 - camera_log.MAX_LINES)
        lines.clear()
        for _ in range(5000):
            now_s += 1
            log.offline("timed out", new=False)
        assert lines == []
