import socket
import threading
import time
from contextlib import closing, suppress
from itertools import pairwise

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamsr.core.stats import Stats
from streamsr.video.clock import LiveClock
from streamsr.video.feed import Feed
from streamsr.video.timeline import Timeline
from tools.rig import PATIENCE_S
from tools.rig.clips import cornered, encode, source


def corrected(stamps, arrivals):
    clock = LiveClock()
    return np.array([clock.correct(stamp, 1000 + at) for stamp, at in zip(stamps, arrivals, strict=True)])


def delayed(taken, jitter_s=0.0, stall=(0, 0)):
    """The times of arrival. What is taken during the stall comes in a burst at its end."""
    arrivals = taken + np.random.default_rng(0).exponential(jitter_s, len(taken))
    return np.maximum.accumulate(np.where((stall[0] <= taken) & (taken < stall[1]), stall[1], arrivals))


@pytest.mark.parametrize(("real", "stamped"), [(5, 25), (1, 25), (12, 25), (25, 5), (25, 25)])
def test_time_runs_at_the_real_rate_through_jitter_and_a_stall(real, stamped):
    taken = np.arange(90 * real) / real
    times = corrected(taken * real / stamped, delayed(taken, 0.02, stall=(60, 63)))
    settled = taken > 40
    assert np.ptp((times - taken)[settled]) < 0.15
    if real <= stamped:  # Otherwise its first second looks like a server's backlog, which keeps its timestamps.
        assert np.abs(times - taken)[settled].max() < 0.15
    assert np.diff(times[settled]) == pytest.approx(1 / real, rel=0.1)


@pytest.mark.parametrize("stall", [(0, 0), (0, 2), (0.3, 5), (1.1, 4), (10, 13), (10, 19)])
def test_honest_timestamps_are_kept_through_a_burst(stall):
    taken = np.arange(750) / 25
    assert corrected(taken, delayed(taken, stall=stall)) == pytest.approx(taken, abs=1e-6)


def test_honest_timestamps_are_kept_when_frames_come_in_clumps():
    taken = np.arange(750) / 25
    assert corrected(taken, np.ceil(taken * 2 + 0.01) / 2) == pytest.approx(taken, abs=0.05)


def test_a_pause_that_the_timestamps_leave_out_is_made_up():
    stamps = np.arange(750) / 25
    taken = stamps + 2.5 * (stamps > 10)
    assert corrected(stamps, taken)[-200:] == pytest.approx(taken[-200:], abs=0.05)


def test_a_camera_that_slows_down_at_night_is_noticed():
    taken = np.concatenate([np.arange(500) / 25, 20 + np.arange(200) / 5])
    assert corrected(np.arange(700) / 25, taken)[-100:] == pytest.approx(taken[-100:], abs=0.1)


@given(st.lists(st.tuples(st.floats(0, 3), st.floats(0, 3), st.sampled_from([False] * 9 + [True])), max_size=60))
@settings(derandomize=True)
def test_time_never_falls(steps):
    clock, stamp_s, at_s, times = LiveClock(), 0.0, 0.0, []
    for step_s, gap_s, reconnects in steps:
        if reconnects:
            clock.reconnect()
        stamp_s, at_s = stamp_s + round(step_s, 3), at_s + gap_s
        times.append(clock.correct(stamp_s, at_s))
    assert all(later >= earlier - 1e-9 for earlier, later in pairwise(times))


def test_a_stream_of_five_frames_a_second_that_is_stamped_as_25(tmp_path):
    with av.open(encode(tmp_path / "clip.ts", cornered(70))) as clip:
        starts = sorted(packet.pos for packet in clip.demux() if packet.size)
    data = (tmp_path / "clip.ts").read_bytes()

    def send():
        with server.accept()[0] as viewer:
            for start, end in pairwise([0, *starts[1:], len(data)]):
                viewer.sendall(data[start:end])
                time.sleep(0.2)

    times = []
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=send, daemon=True).start()
        url = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        with closing(Feed(source(url), Timeline(), Stats())) as feed, suppress(EOFError):
            while True:
                times.append(feed.get(PATIENCE_S).pts_s)
    assert len(times) == 70
    assert times[-6] - times[-16] > 1.5  # The timestamps say 0.4 s.
