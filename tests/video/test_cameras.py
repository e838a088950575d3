"""Each kind of camera, and each way in which one refuses us."""

import itertools
import socket
import socketserver
import ssl
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress

import av
import numpy as np
import pytest
import trustme

from streamsr.config.camera import CameraConfig
from streamsr.core.stats import Stats
from streamsr.errors import SourceError
from streamsr.simulate.codec import write_clip
from streamsr.video import demux, reconnect
from streamsr.video.decode import Video
from streamsr.video.reconnect import Reconnector
from streamsr.video.source import LoginError, locate
from tools.rig import PATIENCE_S, free_port, web
from tools.rig.clips import cornered, encode, frames_of, source
from tools.rig.rtsp import ENCODED_PASSWORD, RtspCamera


def first_shape(url, ca_file=None):
    with Video(source(url, ca_file)) as video:
        return next(iter(video)).luma.shape


def take(camera, count):
    """The first frames, as the daemon takes them. Any outage raises."""
    frames, deadline_s = [], time.monotonic() + PATIENCE_S
    with closing(Reconnector(locate(camera), Stats())) as connection:
        while len(frames) < count:
            assert time.monotonic() < deadline_s
            frames += filter(None, [connection.get(0.1)])
    return frames


@contextmanager
def tcp_server(respond):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                respond(self.rfile, self.wfile)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def refusing(logins, algorithm="MD5", delay_s=0.0):
    """An RTSP camera that refuses every login, and lists them."""

    def respond(requests, answers):
        while request := list(itertools.takewhile(bytes.strip, requests)):
            if any(line.startswith(b"Authorization") for line in request):
                logins.append(time.monotonic())
                time.sleep(delay_s)
            sequence = next(line for line in request if line.startswith(b"CSeq"))
            challenge = f'WWW-Authenticate: Digest realm="cam", nonce="n1", algorithm="{algorithm}"\r\n\r\n'
            answers.write(b"RTSP/1.0 401 Unauthorized\r\n" + sequence + challenge.encode())

    return respond


@pytest.mark.parametrize("delay_s", [0, 0.5])
def test_a_wrong_password_is_tried_ever_more_rarely(monkeypatch, delay_s):
    assert sum(reconnect.LOGIN_WAITS_S[:2]) > 60
    monkeypatch.setattr(reconnect, "LOGIN_WAITS_S", (0.5, 1e6))
    monkeypatch.setattr(reconnect, "ATTEMPT_EVERY_S", 0.1)
    logins, errors = [], []
    with (
        tcp_server(refusing(logins, delay_s=delay_s)) as address,
        closing(Reconnector(source(f"rtsp://me:wrong@{address}/"), Stats())) as connection,
    ):
        while len(errors) < 2:
            with pytest.raises(LoginError, match="401 Unauthorized") as caught:
                for _ in range(round(10 * PATIENCE_S)):
                    connection.get(0.1)
            errors.append(caught.value)
        assert [connection.get(0.1) for _ in range(15)] == [None] * 15
    assert len(logins) == 2
    assert logins[1] - logins[0] >= 0.5


@pytest.mark.parametrize("algorithm", ["MD5", "SHA-256"])
def test_an_rtsp_digest_that_pyav_lacks_is_named_with_its_cure(algorithm):
    with tcp_server(refusing([], algorithm)) as address, pytest.raises(LoginError) as caught:
        first_shape(f"rtsp://me:right@{address}/")
    assert ("set the camera to MD5" in str(caught.value)) == (algorithm == "SHA-256" and av.__version__ < "19")


@pytest.mark.parametrize("scheme", ["rtsp", "http", "rtmp", "tcp"])
def test_a_camera_that_accepts_and_never_answers(monkeypatch, scheme):
    for name in ("OPEN_TIMEOUT_S", "READ_TIMEOUT_S"):
        monkeypatch.setattr(demux, name, 0.5)
    with tcp_server(lambda requests, _: requests.read()) as address, pytest.raises(SourceError) as caught:
        first_shape(f"{scheme}://{address}/live/camera")
    assert "timed out" in str(caught.value)
    assert "damaged" not in str(caught.value)


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_camera_that_accepts_and_hangs_up(scheme):
    with (
        tcp_server(lambda requests, _: list(itertools.takewhile(bytes.strip, requests))) as address,
        pytest.raises(SourceError, match=r"accepts the connection, .* closes it"),
    ):
        first_shape(f"{scheme}://{address}/")


def test_ubuntus_certificates_are_found(tmp_path, authority, monkeypatch):
    """Its OpenSSL names a folder, and a file that is not there."""
    authority.cert_pem.write_to_path(tmp_path / "ca-certificates.crt")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    assert ssl.get_default_verify_paths().cafile is None
    camera = RtspCamera(tmp_path, authority.issue_cert("127.0.0.1"))
    with camera.running(cornered()):
        assert first_shape(camera.url(tls=True)) == (64, 96)


@pytest.mark.parametrize("name", ["unifi.example", "127.0.0.9"])
def test_a_pinned_certificate_may_name_another_host(tmp_path, authority, name):
    own = authority.issue_cert(name)
    own.cert_chain_pems[0].write_to_path(tmp_path / "own.pem")
    authority.issue_cert(name).cert_chain_pems[0].write_to_path(tmp_path / "twin.pem")
    encode(tmp_path / "live.m3u8", cornered())
    camera = RtspCamera(tmp_path, own)
    with camera.running(cornered()), web.serve(web.folder(tmp_path), own) as site:
        for url in (camera.url(tls=True), f"{site}/live.m3u8", f"{site}/live0.ts"):
            assert first_shape(url, tmp_path / "own.pem") == (64, 96)
            for other in ("twin.pem", "ca.pem"):
                with pytest.raises(SourceError, match="certificate"):
                    first_shape(url, tmp_path / other)


@pytest.mark.parametrize("secure", [False, True])
def test_hls_needs_no_extensions_and_its_segments_are_still_verified(tmp_path, authority, secure):
    text = encode(tmp_path / "live.m3u8", cornered(20), muxer={"hls_time": "0.2"}).read_text().replace(".ts", "")
    for segment in tmp_path.glob("*.ts"):
        segment.rename(segment.with_suffix(""))
    with (
        web.serve(web.folder(tmp_path), authority.issue_cert("127.0.0.1") if secure else None) as site,
        web.serve(web.folder(tmp_path), trustme.CA().issue_cert("127.0.0.1")) as stranger,
    ):
        (tmp_path / "stream").write_text(text)
        assert len(frames_of(f"{site}/stream", tmp_path / "ca.pem")) == 20
        (tmp_path / "stream").write_text(text.replace("\nlive", f"\n{stranger}/live"))
        with pytest.raises(SourceError, match="certificate"):
            frames_of(f"{site}/stream", tmp_path / "ca.pem")


@pytest.mark.parametrize("variant", ["mpegts", "lowLatency"])
def test_live_hls_from_a_real_server(tmp_path, variant):
    address = f"127.0.0.1:{free_port()}"
    camera = RtspCamera(tmp_path, hls=True, hlsAddress=address, hlsVariant=variant)
    with camera.running(cornered()):
        frames = take(CameraConfig(url=f"http://viewer:{ENCODED_PASSWORD}@{address}/camera/index.m3u8"), 100)
    assert frames[-1].pts_s > 3.5


def test_a_stream_that_goes_on_with_no_picture_in_it_times_out(tmp_path, monkeypatch):
    monkeypatch.setattr(demux, "READ_TIMEOUT_S", 0.5)
    clip = encode(tmp_path / "clip.ts", cornered(60)).read_bytes()

    def respond(requests, answers):
        answers.write(b"HTTP/1.0 200 OK\r\n\r\n" + clip)
        while True:
            answers.write(b"\x47\x1f\xff\x10" + bytes(184))  # This is MPEG-TS's padding.
            time.sleep(0.01)

    with tcp_server(respond) as address, pytest.raises(SourceError, match="timed out"):
        frames_of(f"http://{address}/")


def test_encrypted_hls_is_read_over_plain_http(tmp_path):
    (tmp_path / "secret.key").write_bytes(bytes(range(16)))
    (tmp_path / "keys.txt").write_text(f"secret.key\n{tmp_path}/secret.key\n")
    path = encode(tmp_path / "live.m3u8", cornered(20), muxer={"hls_key_info_file": str(tmp_path / "keys.txt")})
    assert "EXT-X-KEY" in path.read_text()
    with web.serve(web.folder(tmp_path)) as site:
        assert len(frames_of(f"{site}/live.m3u8")) == 20


@pytest.mark.parametrize(("offered", "asked"), [("mjpeg", ["mjpeg"]), ("raw", ["mjpeg", None])])
def test_a_webcam_is_asked_for_mjpeg_first(tmp_path, monkeypatch, offered, asked):
    clip, real_open, formats = encode(tmp_path / "clip.avi", cornered(), "mjpeg", "yuvj420p"), av.open, []

    def webcam(*_, options, **__):
        formats.append(options.get("input_format"))
        if formats[-1] not in (offered, None):
            raise av.error.ArgumentError(22, "Invalid argument")
        return real_open(clip)

    monkeypatch.setattr(av, "open", webcam)
    assert (first_shape("/dev/video7"), formats) == ((64, 96), asked)


@pytest.mark.parametrize(("kind", "digest"), [("JPEG", None), ("JPEG", "MD5"), ("PNG", "SHA-256")])
def test_a_snapshot_url_is_one_unbroken_camera(kind, digest):
    small, large = cornered(1)[0], cornered(1, 128, 96)[0]
    answers = itertools.chain([small, small, 503, large], itertools.repeat(small))
    with web.serve(web.snapshots(answers, kind, digest, "pä€s")) as site:
        frames = take(CameraConfig(url=site.replace("//", "//me:pä€s@") + "/snap?size=a b", poll_s=0.2), 4)
    assert [frame.luma.shape for frame in frames] == [small.shape, small.shape, large.shape, small.shape]
    assert np.abs(frames[0].luma.astype(int) - small).mean() < 2
    assert [frame.index for frame in frames] == [0, 1, 2, 3]
    assert frames[-1].pts_s > 0.5
    assert not any(frame.jolted for frame in frames)


def test_a_snapshot_is_given_without_waiting_for_the_next():
    answers = iter(cornered(2))
    with web.serve(web.snapshots(answers)) as site:
        take(CameraConfig(url=site, poll_s=3), 1)
        assert len(list(answers)) == 1


def test_a_snapshot_camera_that_keeps_failing_has_an_outage():
    answers = itertools.chain(cornered(2), itertools.repeat(503))
    with web.serve(web.snapshots(answers)) as site, pytest.raises(SourceError, match="503"):
        take(CameraConfig(url=site, poll_s=0.05), 3)


def test_a_snapshot_url_is_fetched_once_outside_the_daemon_and_a_wrong_password_once():
    camera = web.snapshots(itertools.cycle(cornered(1)), digest="MD5", password="right")
    with web.serve(camera) as site:
        assert len(frames_of(site.replace("//", "//me:right@"))) == 1
        with pytest.raises(LoginError):
            frames_of(site.replace("//", "//me:wrong@"))
    assert camera.wrong_logins == 1


def test_rtmp_is_read_and_its_certificate_verified(tmp_path, authority):
    plain, secure, pem = (f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}", str(tmp_path / "server.pem"))
    settings = {"rtmpEncryption": "optional", "rtmpServerKey": pem, "rtmpServerCert": pem, "rtmpsAddress": secure}
    camera = RtspCamera(tmp_path, authority.issue_cert("127.0.0.1"), rtmp=True, rtmpAddress=plain, **settings)
    path = f"camera?user=viewer&pass={ENCODED_PASSWORD}"
    with camera.running(cornered()):
        assert len(take(CameraConfig(url=f"rtmp://{plain}/{path}"), 5)) == 5
        assert first_shape(f"rtmps://{secure}/{path}", tmp_path / "ca.pem") == (64, 96)
        with pytest.raises(SourceError, match="certificate"):
            first_shape(f"rtmps://{secure}/{path}")


def test_rtsp_from_a_camera_that_speaks_only_udp(tmp_path):
    port = free_port() // 2 * 2
    addresses = {"rtpAddress": f"127.0.0.1:{port}", "rtcpAddress": f"127.0.0.1:{port + 1}"}
    camera = RtspCamera(tmp_path, rtspTransports=["udp"], **addresses)
    with camera.running(cornered()):
        assert len(take(CameraConfig(url=camera.url()), 5)) == 5


def test_srt_is_read_or_the_way_round_that_is_named_works(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    url = f"srt://{address}?streamid=read:camera"
    users = [{"user": "any", "permissions": [{"action": "publish"}, {"action": "read"}]}]
    paths = {"camera": None, "relayed": {"source": url, "sourceOnDemand": True}}
    camera = RtspCamera(tmp_path, srt=True, srtAddress=address, authInternalUsers=users, paths=paths)
    with camera.running(cornered()):
        try:
            assert first_shape(url) == (64, 96)
        except SourceError as error:
            assert "built without srt; have mediamtx receive it" in str(error)
        assert first_shape(f"rtsp://127.0.0.1:{camera.port}/relayed") == (64, 96)


def test_a_udp_stream_is_received_on_the_address_given_and_no_other():
    port, stop = free_port(), threading.Event()
    pictures = itertools.takewhile(lambda _: not stop.wait(0.04), itertools.cycle(cornered(1)))
    url = f"udp://127.0.0.1:{port}"
    sender = threading.Thread(
        target=write_clip, args=(f"{url}?localaddr=127.0.0.1", pictures), kwargs={"container": "mpegts"}
    )
    sender.start()
    try:
        with Video(source(url)) as video, socket.socket(type=socket.SOCK_DGRAM) as other:
            assert next(iter(video)).luma.shape == (64, 96)
            if sys.platform == "linux":  # This would fail if the port were taken on every address.
                other.bind(("127.0.0.2", port))
    finally:
        stop.set()
        sender.join()
