"""Opens a source with FFmpeg, gives its packets, and explains its failures."""

import errno
import os
import re
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http import HTTPStatus
from typing import Any, TypeAlias

import av
import av.error
from av.container import InputContainer

from streamsr.core.process import MAX_BUFFER_BYTES
from streamsr.errors import NotVideoError, SourceError
from streamsr.video import http
from streamsr.video.hardware import accelerator
from streamsr.video.picture import MAX_PIXELS
from streamsr.video.snapshots import Snapshots, is_snapshot
from streamsr.video.source import LOGIN_REFUSED, TLS_PORTS, LoginError, Source, without_login
from streamsr.video.tls import Pin, client_context, find_pin

OPEN_TIMEOUT_S = 10.0
READ_TIMEOUT_S = 10.0
"""A stall can take twice this to surface. `Reconnector` notices it sooner, from the camera's frame rate."""
PLAYLIST_TIMEOUT_S = 20.0
"""HLS is silent while it waits for the next segment."""
NO_VIDEO, UNREADABLE = "no video in it", "not a video, or damaged"

_PYAV_18 = av.__version__.startswith("18.")
_ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if _PYAV_18 else {}
"""PyAV 18 refuses metadata that is not UTF-8, unless told otherwise. 19 accepts it, and has no such option."""
_STATUSES: dict[type, int] = {av.error.HTTPUnauthorizedError: 401, av.error.HTTPForbiddenError: 403}
_ANY_SEGMENT = {"extension_picky": "0", "allowed_extensions": "ALL", "allowed_segment_extensions": "ALL"}
"""FFmpeg checks extensions to keep a playlist from opening local files, which ours cannot do anyway."""

Packet: TypeAlias = "av.Packet[av.VideoStream]"


class Demuxer:
    """A demuxer is one open connection to a source. Every failure is a `SourceError`."""

    def __init__(self, source: Source, poll: bool) -> None:
        """A snapshot URL is fetched again and again if it is to `poll`, and otherwise once."""
        self.damaged_packets = 0
        self.is_polled = False
        self._source, self._poll = source, poll
        self._options = source.options | {"max_pixels": str(MAX_PIXELS)}
        self._fetcher: http.Body | http.Playlist | Snapshots | None = None
        self._pin: Pin | None = None
        self._started_s, self._has_packets = time.monotonic(), False
        with ExitStack() as self._resources, self.explained():
            self.container = self._resources.enter_context(self._open())
            resources = self._resources.pop_all()
        self._resources = resources

    def packets(self, stream: av.VideoStream) -> Iterator[Packet]:
        """The last is empty, and flushes the decoder."""
        with self.explained():
            while True:
                try:
                    self._extend_deadline()
                    for packet in self.container.demux(stream):
                        self._has_packets |= packet.size > 0
                        yield packet
                        self._extend_deadline()
                    break
                except av.error.BlockingIOError:  # MPEG-TS gives up after 64 kB of damage, and goes on if asked.
                    if self._source.live:
                        raise
                    self.damaged_packets += 1
        if self._fetcher and self._fetcher.fault:
            raise self.error(http.CONNECTION_LOST)

    def close(self) -> None:
        self._resources.close()

    def error(self, cause: str, status: int | None = None) -> SourceError:
        """Returns the error to raise. If a request of ours has failed, that is the real cause."""
        if self._fetcher and (fault := self._fetcher.fault):
            cause, status = str(fault), fault.status
        if status == 401 or (status == 403 and self._source.has_password):  # A locked account often gets 403.
            cure = "; it asks for SHA-256 digest, so set the camera to MD5 digest, or use Python 3.12 or later"
            cause = f"{LOGIN_REFUSED} ({status} {HTTPStatus(status).phrase}){cure if self._needs_sha256() else ''}"
            return LoginError(f"{self._source.label}: {cause}")
        no_video = cause in (NO_VIDEO, UNREADABLE) and not self._has_packets
        return (NotVideoError if no_video else SourceError)(f"{self._source.label}: {cause}")

    @contextmanager
    def explained(self) -> Iterator[None]:
        """PyAV's errors hold the whole URL, with its password. Only their `strerror` does not."""
        try:
            yield
        except http.FetchError as error:
            raise self.error(str(error), error.status) from None
        except av.FFmpegError as error:
            raise self.error(self._cause(error), _STATUSES.get(type(error))) from None

    def _open(self) -> InputContainer:
        source = self._source
        if source.kind == "device":
            with suppress(av.FFmpegError):  # Left to itself, FFmpeg takes a raw format, at a fraction of the rate.
                return self._av_open(source.target, "v4l2", input_format="mjpeg")
            return self._av_open(source.target, "v4l2")
        if source.ca_file and source.scheme in TLS_PORTS:
            self._pin = find_pin(*source.address, source.ca_file, OPEN_TIMEOUT_S)
            self._options |= {"verifyhost": self._pin.name} if self._pin else {}
        return self._open_http() if source.scheme in ("http", "https") else self._av_open(source.target)

    def _open_http(self) -> InputContainer:
        source = self._source
        client = http.Client(source.target, source.ca_file, self._pin, READ_TIMEOUT_S)
        response, start = client.get(source.target)
        self._resources.enter_context(response)
        if http.is_playlist(start):
            response.close()
            return self._open_playlist(client, secure=response.url.startswith("https") or source.scheme == "https")
        if is_snapshot(response, start):
            self.is_polled = self._poll
            self._fetcher = Snapshots(client, source.target, response, source.poll_s if self._poll else None)
            return self._av_open(self._fetcher, "mpjpeg", probesize="32")  # More would wait for the next picture.
        multipart = response.headers.get_content_maintype() == "multipart"
        if response.length is not None and not multipart:  # It is a file, in which FFmpeg may need to seek.
            response.close()
            return self._av_open(source.target)
        self._fetcher = http.Body(response, endless=multipart)
        self._extend_deadline()
        return self._av_open(self._fetcher, "mpjpeg" if multipart and start.lstrip().startswith(b"--") else None)

    def _open_playlist(self, client: http.Client, secure: bool) -> InputContainer:
        self._fetcher = playlist = http.Playlist(client)
        try:  # The two options are for FFmpeg's own connections.
            return self._av_open(self._source.target, "hls", http_persistent="0", http_multiple="0", **_ANY_SEGMENT)
        except av.FFmpegError:
            if secure or not playlist.encrypted:
                raise
        # FFmpeg decrypts only what it fetches itself. It would not verify certificates, so it gets no HTTPS.
        self._fetcher = None
        return self._av_open(self._source.target, "hls", protocol_whitelist="http,tcp,crypto,data", **_ANY_SEGMENT)

    def _av_open(self, file: Any, format_name: str | None = None, **options: str) -> InputContainer:
        source, read_timeout_s = self._source, PLAYLIST_TIMEOUT_S if format_name == "hls" else READ_TIMEOUT_S
        container: InputContainer = av.open(
            file,
            "r",
            format=format_name,
            options=self._options | options,
            timeout=(OPEN_TIMEOUT_S, read_timeout_s) if source.live and isinstance(file, str) else None,
            io_open=self._fetcher.open if isinstance(self._fetcher, http.Playlist) else None,
            hwaccel=accelerator(source.hwaccel) if source.hwaccel else None,
            **_ANY_METADATA,
        )
        return container

    def _extend_deadline(self) -> None:
        if isinstance(self._fetcher, http.Body):
            self._fetcher.deadline_s = time.monotonic() + 2 * READ_TIMEOUT_S

    def _cause(self, error: av.FFmpegError) -> str:
        source = self._source
        if isinstance(error, av.error.ExitError | av.error.TimeoutError):
            return "timed out"
        if isinstance(error, av.error.MemoryError):
            return f"too large or damaged: it needs a buffer above {MAX_BUFFER_BYTES // 10**6} MB"
        if isinstance(error, av.error.ProtocolNotFoundError):
            return f"this PyAV was built without {source.scheme}; have mediamtx receive it, and give its rtsp:// URL"
        unreadable = isinstance(error, av.error.InvalidDataError | av.error.EOFError | av.error.BlockingIOError)
        if source.kind == "network" and (unreadable or error.errno == errno.EIO):
            return self._network_cause(unreadable)
        return self._file_cause() if unreadable else str(error.strerror)

    def _file_cause(self) -> str:
        path = self._source.label
        if self._source.kind == "file" and not self._has_packets and os.path.isfile(path):
            with suppress(OSError), open(path, "rb") as file:
                if file.read(8)[4:] == b"ftyp":
                    return "cut off or damaged: an MP4 or MOV file cannot be read without its index, which comes last"
        return UNREADABLE

    def _network_cause(self, unreadable: bool) -> str:
        """FFmpeg has only "invalid data" and "input/output error" for all of these."""
        scheme = self._source.scheme
        if self._has_packets:
            return http.CONNECTION_LOST
        if time.monotonic() - self._started_s >= OPEN_TIMEOUT_S:
            return http.NO_ANSWER if unreadable and scheme != "udp" else "timed out"
        if scheme.startswith(("rtsp", "rtmp")) and unreadable:
            return f"it accepts the connection, but closes it or does not speak {scheme[:4].upper()}"
        if unreadable:
            return UNREADABLE
        more = ", the stream's name and the password" if scheme.startswith("rtmp") else ""
        return f"cannot connect; check the host's name{more}" + ", and its certificate (ca_file)" * (
            scheme in TLS_PORTS
        )

    def _needs_sha256(self) -> bool:
        """Asks an RTSP camera, without logging in, whether it wants the digest that PyAV 18 cannot give."""
        source = self._source
        if not (_PYAV_18 and source.scheme.startswith("rtsp")):
            return False
        url = without_login(source.target)
        with suppress(OSError, ValueError), ExitStack() as stack:
            connection = stack.enter_context(socket.create_connection(source.address, 2))
            if source.scheme in TLS_PORTS:
                context = client_context(source.ca_file, self._pin)
                connection = stack.enter_context(context.wrap_socket(connection, server_hostname=source.address[0]))
            connection.sendall(f"DESCRIBE {url} RTSP/1.0\r\nCSeq: 1\r\n\r\n".encode())
            return bool(re.search(rb'algorithm="?SHA-256', connection.recv(8192), re.IGNORECASE))
        return False
