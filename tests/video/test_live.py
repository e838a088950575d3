import gc
import itertools
import threading
import time
import traceback
import weakref
from contextlib import closing, suppress

import numpy as np
import pytest
import trustme

from streamsr.core.stats import Stats
from streamsr.errors import SourceError
from streamsr.simulate.codec import write_clip
from streamsr.video import decode, demux, feed, reconnect
from streamsr.video.decode import Video
from streamsr.video.feed import Feed
from streamsr.video.reconnect import Reconnector
from streamsr.video.timeline import Timeline
from tools.rig import PATIENCE_S, free_port, wait_for, web
from tools.rig.clips import cornered, encode, frames_of, source
from tools.rig.rtsp import RtspCamera


def playlist(folder, **muxer):
    return encode(folder / "live.m3u8", cornered(20), muxer={"hls_time": "0.2", "hls_list_size": "0", **muxer})


def drain(playing):
    frames = []
    with suppress(EOFError, SourceError):
        while True:
            frames.append(playing.get(PATIENCE_S))
    return frames


def test_rtsp_with_a_password(tmp_path):
    camera = RtspCamera(tmp_path)
    with camera.running(cornered()):
        with Video(source(camera.url())) as video:
            assert video.paces_itself
            assert [frame.luma.shape for frame in itertools.islice(video, 5)] == [(64, 96)] * 5
        with pytest.raises(SourceError, match="401 Unauthorized"):
            frames_of(camera.url(password="wrong"))


def test_rtsps_certificates_are_verified(tmp_path, authority):
    camera = RtspCamera(tmp_path, authority.issue_cert("127.0.0.1"))
    with camera.running(cornered()):
        with Video(source(camera.url(tls=True), tmp_path / "ca.pem")) as video:
            assert next(iter(video)).luma.shape == (64, 96)
        with pytest.raises(SourceError, match="certificate"):
            Video(source(camera.url(tls=True)))


def test_https_certificates_are_verified(tmp_path, authority, monkeypatch):
    playlist(tmp_path)
    misnamed = authority.issue_cert("other.example")
    with web.serve(web.folder(tmp_path), misnamed) as site, pytest.raises(SourceError, match="certificate"):
        frames_of(f"{site}/live0.ts", tmp_path / "ca.pem")
    with web.serve(web.folder(tmp_path), authority.issue_cert("127.0.0.1")) as site:
        with pytest.raises(SourceError, match="certificate"):
            frames_of(f"{site}/live.m3u8")
        with pytest.raises(SourceError, match="certificate"):
            frames_of(f"{site}/live0.ts")
        assert len(frames_of(f"{site}/live.m3u8", tmp_path / "ca.pem")) == 20
        assert len(frames_of(f"{site}/live0.ts", tmp_path / "ca.pem")) == 5
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert len(frames_of(f"{site}/live.m3u8")) == 20


def test_a_playlists_segments_are_verified_too(tmp_path, authority):
    path = playlist(tmp_path)
    with (
        web.serve(web.folder(tmp_path), authority.issue_cert("127.0.0.1")) as site,
        web.serve(web.folder(tmp_path), trustme.CA().issue_cert("127.0.0.1")) as stranger,
    ):
        path.write_text(path.read_text().replace("\nlive", f"\n{stranger}/live"))
        with pytest.raises(SourceError, match="certificate"):
            frames_of(f"{site}/live.m3u8", tmp_path / "ca.pem")


@pytest.mark.parametrize("muxer", [{}, {"hls_segment_type": "fmp4"}, {"hls_flags": "single_file"}], ids=str)
def test_a_secure_playlist_behind_a_password_and_a_redirect(tmp_path, authority, muxer):
    (tmp_path / "cdn").mkdir()
    playlist(tmp_path / "cdn", **muxer)
    handler = web.guarded(tmp_path, "me:p@ss", redirects={"/start.m3u8": "/cdn/live.m3u8"})
    with web.serve(handler, authority.issue_cert("127.0.0.1")) as site:
        assert len(frames_of(site.replace("//", "//me:p%40ss@") + "/start.m3u8", tmp_path / "ca.pem")) == 20
        with pytest.raises(SourceError, match="401"):
            frames_of(site.replace("//", "//me:wrong@") + "/start.m3u8", tmp_path / "ca.pem")


@pytest.mark.parametrize("secure", [False, True])
def test_a_remote_playlist_cannot_open_local_files(tmp_path, authority, secure):
    path = playlist(tmp_path)
    path.write_text(path.read_text().replace("\nlive", f"\nfile://{tmp_path}/live"))
    certificate = authority.issue_cert("127.0.0.1") if secure else None
    with web.serve(web.folder(tmp_path), certificate) as site, pytest.raises(SourceError):
        frames_of(f"{site}/live.m3u8", tmp_path / "ca.pem")


def test_hls_segments_are_played_at_their_own_speed(tmp_path):
    playlist(tmp_path)
    with web.serve(web.folder(tmp_path)) as site:
        started_s = time.monotonic()
        with closing(Feed(source(f"{site}/live.m3u8"), Timeline(), Stats())) as playing:
            frames = drain(playing)
    assert [frame.index for frame in frames] == list(range(20))
    assert time.monotonic() - started_s >= 19 / 25


def test_mjpeg_is_timed_by_arrival():
    frames = []
    with (
        web.serve(web.mjpeg(cornered(12), interval_s=0.2)) as site,
        Video(source(f"{site}/video")) as video,
        pytest.raises(SourceError, match="the connection was lost"),
    ):
        frames.extend(video)
    assert len(frames) == 12
    assert frames[-1].pts_s > 12 / 25


def test_a_stall_is_an_error(monkeypatch):
    monkeypatch.setattr(demux, "READ_TIMEOUT_S", 0.5)
    with web.serve(web.mjpeg(cornered(40), 0, stall=True)) as site, pytest.raises(SourceError, match="timed out"):
        frames_of(f"{site}/video")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("rtsp://viewer:SECRET@127.0.0.1:{port}/SECRET?token=SECRET", "127.0.0.1:{port}: Connection refused"),
        ("http://viewer:SECRET@SECRET@127.0.0.1:{port}/", "127.0.0.1:{port}: Connection refused"),
        ("rtsp://viewer:SECRET/SECRET@127.0.0.1:{port}/", "percent-encode"),
        ("rtsp://viewer:SECRET#SECRET@127.0.0.1:{port}/", "percent-encode"),
        ("rstp://viewer:SECRET@127.0.0.1:{port}/", "unknown kind of URL"),
        ("rtsp:/viewer:SECRET@127.0.0.1:{port}/", "not a valid URL"),
        ("viewer:SECRET@127.0.0.1:{port}/stream", "not a valid URL"),
        ("rtsp://viewer:SECRET@/stream", "no host"),
    ],
)
def test_a_wrong_url_is_explained_without_its_secrets(url, cause):
    port = free_port()
    with pytest.raises(SourceError, match=cause.format(port=port)) as caught:
        frames_of(url.format(port=port))
    assert "SECRET" not in "".join(traceback.format_exception(caught.value))


def read_late(site, path, drop_from_s=PATIENCE_S):
    """Takes no frame until the source has sent them all."""
    stats = Stats()
    with pytest.MonkeyPatch.context() as patch, web.serve(site) as address:
        patch.setattr(feed, "MAX_LAG_S", PATIENCE_S)
        patch.setattr(feed, "DROP_FROM_S", drop_from_s)
        with closing(Feed(source(address + path), Timeline(), stats)) as playing:
            wait_for(lambda: playing._end, "the source to end")
            return drain(playing), stats


def test_a_slow_reader_of_a_camera_gets_the_newest_frames(monkeypatch):
    monkeypatch.setattr(feed, "MAX_PACKETS", 9)  # The last packet is empty, and flushes the decoder.
    frames, stats = read_late(web.mjpeg(cornered(60), 0), "/")
    assert [frame.index for frame in frames] == list(range(52, 60))
    assert stats.dropped_frames == 52


def test_after_packets_are_lost_decoding_starts_again_at_a_key_frame(tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "MAX_PACKETS", 9)
    monkeypatch.setattr(Video, "paces_itself", True)
    write_clip(tmp_path / "clip.ts", (np.full((64, 96), 3 * k, np.uint8) for k in range(60)), fps=5)
    frames, stats = read_late(web.folder(tmp_path), "/clip.ts")
    assert [frame.index for frame in frames] == list(range(55, 60))
    assert [frame.luma.mean() for frame in frames] == pytest.approx(
        [f.luma.mean() for f in frames_of(tmp_path / "clip.ts")[55:]]
    )
    assert stats.dropped_frames == 55


def test_dropped_pictures_keep_their_numbers_and_their_time():
    timeline = Timeline()
    timeline.begin(25, decode.MAX_GAP_S)
    timeline.advance(100.0)
    timeline.drop(299)
    assert (timeline.advance(112.0), timeline.index) == (12, 300)


def test_frames_that_have_waited_long_are_thinned_and_never_all_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(Video, "paces_itself", True)
    write_clip(tmp_path / "clip.ts", cornered(60))
    frames, stats = read_late(web.folder(tmp_path), "/clip.ts", drop_from_s=0)
    assert [frame.index for frame in frames] == [0, 13, 26, 39, 52]
    assert stats.dropped_frames == 55


def test_a_slow_reader_of_a_file_gets_every_frame(tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "MAX_PACKETS", 2)
    with closing(Feed(source(encode(tmp_path / "clip.mp4", cornered(10))), Timeline(), Stats())) as playing:
        time.sleep(1)
        assert [frame.index for frame in drain(playing)] == list(range(10))


def test_closing_a_feed_ends_its_thread(tmp_path):
    playing = Feed(source(encode(tmp_path / "clip.mp4", cornered(500), fps=1)), Timeline(), Stats())
    assert playing.get(PATIENCE_S).index == 0
    playing.close(PATIENCE_S)
    assert "receive" not in {thread.name for thread in threading.enumerate()}


@pytest.mark.parametrize("path", ["live0.ts", "live.m3u8", "missing.ts", "missing.m3u8"])
@pytest.mark.parametrize("secure", [False, True])
def test_a_lost_connection_is_freed_without_the_garbage_collector(tmp_path, authority, monkeypatch, secure, path):
    """Its decoder holds megabytes, which the collector does not count, so it may not come for days."""
    playlist(tmp_path)
    made = []

    class Noted(Video):
        def __init__(self, *arguments, **keywords):
            made.append(weakref.ref(self))
            super().__init__(*arguments, **keywords)

    monkeypatch.setattr(feed, "Video", Noted)
    with (
        web.serve(web.folder(tmp_path), authority.issue_cert("127.0.0.1") if secure else None) as site,
        closing(Reconnector(source(f"{site}/{path}", tmp_path / "ca.pem"), Stats())) as connected,
    ):

        def first_is_freed():
            with suppress(EOFError, SourceError):
                connected.get(0.1)
            return len(made) > 1 and not made[0]()

        gc.disable()
        try:
            wait_for(first_is_freed, "the first connection to be freed")
        finally:
            gc.enable()


def frames_without_an_outage(site, count):
    """Any outage raises."""
    frames, deadline_s = [], time.monotonic() + PATIENCE_S
    with closing(Reconnector(source(site), Stats())) as connected:
        while len(frames) < count:
            assert time.monotonic() < deadline_s
            frames += filter(None, [connected.get(0.1)])
    return frames


def test_a_slow_camera_that_drops_one_viewer_for_the_next_is_reached(monkeypatch):
    monkeypatch.setattr(reconnect, "ATTEMPT_EVERY_S", 0.3)
    viewers = []

    class OneViewer(web.mjpeg(cornered(500), 0.04)):
        def do_GET(self):
            viewers.append(self)
            for _ in range(20):
                time.sleep(0.05)
                if viewers[-1] is not self:
                    return
            super().do_GET()

    with web.serve(OneViewer) as site:
        assert len(frames_without_an_outage(site, 3)) == 3
    assert len(viewers) > 1


def test_a_camera_with_a_low_frame_rate_has_not_stalled(monkeypatch):
    for name in ("STALL_S", "WARM_UP_S"):
        monkeypatch.setattr(reconnect, name, 0.1)
    with web.serve(web.mjpeg(cornered(30), 0.4)) as site:
        assert len(frames_without_an_outage(site, reconnect.WARM_UP_PICTURES + 4)) == reconnect.WARM_UP_PICTURES + 4
