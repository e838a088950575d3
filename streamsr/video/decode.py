"""Decodes a source to Frames."""

import errno
import math
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Self, TypeAlias, cast

import av
import av.error
import av.format
import av.stream

from streamsr.core.frame import Frame
from streamsr.core.process import MAX_BUFFER_BYTES
from streamsr.errors import SourceError
from streamsr.video.hardware import accelerator
from streamsr.video.picture import Orientation, field_rows, stored_luma, upright_chroma
from streamsr.video.playlist import Fetcher
from streamsr.video.source import Source
from streamsr.video.timeline import Timeline

OPEN_TIMEOUT_S = 10.0
READ_TIMEOUT_S = 10.0
"""A stall can take twice this to surface. The daemon notices it sooner, by the camera's own rhythm."""
PLAYLIST_TIMEOUT_S = 20.0
"""HLS is silent while it waits for the next segment."""
MAX_GAP_S = 10.0
LEAP_SHORT_S = 1.0
"""Some containers land a picture or two after the time that is sought."""
MAX_PIXELS = 8192 * 4352

_TEXT_ART = {"tty", "bin", "xbin", "adf", "idf"}
"""FFmpeg would draw these text files as video."""
_CLOCKLESS = {"mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc"}
"""These carry no timestamps. FFmpeg makes some up, at 25 a second."""
_ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
"""PyAV 18 refuses metadata that is not UTF-8, unless told otherwise. 19 accepts it, and has no such option."""


Packet: TypeAlias = "av.Packet[av.VideoStream]"


class Video:
    """One opening of a source. Iterate over it once, then close it. Every failure is a `SourceError`."""

    def __init__(self, source: Source, timeline: Timeline | None = None, start_s: float = 0.0) -> None:
        """Where it can, it leaps from the first picture to a little before `start_s`. `Frame.index` does not leap."""
        self._leap_s = start_s - LEAP_SHORT_S
        self.pictures = 0
        """How many have been decoded."""
        self._damaged_packets = 0
        self.source = source
        self._timeline = timeline or Timeline()
        self._field_rows: tuple[int, int] | None = None
        read_timeout_s = PLAYLIST_TIMEOUT_S if source.is_playlist else READ_TIMEOUT_S
        options = source.options | {"max_pixels": str(MAX_PIXELS)}
        self._fetcher: Fetcher | None = None
        if source.is_playlist and source.target.startswith("https"):
            self._fetcher = Fetcher(source.target, options.get("ca_file"), OPEN_TIMEOUT_S)
            options |= {"http_persistent": "0", "http_multiple": "0"}  # These need FFmpeg's own connections.
        with self._explained():
            self._container = av.open(
                source.target,
                "r",
                format="v4l2" if source.kind == "device" else None,
                options=options,
                timeout=(OPEN_TIMEOUT_S, read_timeout_s) if source.live else None,
                io_open=self._fetcher.open if self._fetcher else None,
                hwaccel=accelerator(source.hwaccel) if source.hwaccel else None,
                **_ANY_METADATA,
            )
        try:
            self._stream = self._choose_stream()
        except SourceError:
            self.close()
            raise
        form = self._container.format
        self._rate = float(self._stream.guessed_rate or 0)
        self._leaps = source.live or bool(form.flags & cast(int, av.format.Flags.ts_discont.value))
        self._by_arrival = self.paces_itself and form.name in _CLOCKLESS

    @property
    def duration_s(self) -> float | None:
        """The length that the source claims."""
        if self._stream.duration and self._stream.time_base:
            return float(self._stream.duration * self._stream.time_base)
        return self._container.duration / av.time_base if self._container.duration else None

    @property
    def paces_itself(self) -> bool:
        """False where pictures can be fetched faster than they were taken: files, downloads and HLS segments."""
        return self.source.live and self._container.format.name != "hls" and self.duration_s is None

    def __iter__(self) -> Iterator[Frame]:
        for packet in self.packets():
            yield from self.frames(packet, time.monotonic())
        self.require_pictures()

    def packets(self) -> Iterator[Packet]:
        """The last is empty, and flushes the decoder. One thread may take these while another calls `frames`."""
        with self._explained():
            while True:
                try:
                    yield from self._container.demux(self._stream)
                    return
                except av.error.BlockingIOError:  # MPEG-TS gives up after 64 kB of damage, and goes on if asked.
                    if self.source.live:
                        raise
                    self._damaged_packets += 1

    def frames(self, packet: Packet, arrived_s: float) -> Iterator[Frame]:
        try:
            pictures = packet.decode()
        except av.FFmpegError:  # The decoder recovers by the next key frame.
            self._damaged_packets += 1
            return
        with self._explained():
            for picture in pictures:
                if not self.pictures:
                    self.begin(self._timeline)
                self.pictures += 1
                self._damaged_packets += picture.is_corrupt
                yield from self._observations(picture, arrived_s if self._by_arrival else picture.time)
                if self.pictures == 1 and self._leap_s > 0 and not self._leaps:
                    self._leap(picture)

    def begin(self, timeline: Timeline) -> None:
        timeline.begin(self._rate, MAX_GAP_S if self._leaps else math.inf)

    def require_pictures(self) -> None:
        if not self.pictures:
            raise self._error("no picture in it could be decoded; they are damaged, or larger than 8K")

    def damage(self) -> str | None:
        """What was wrong with a file that has been read to its end."""
        claimed_s, reached_s = self._video_duration_s(), self._timeline.end_s
        if claimed_s and reached_s < claimed_s - min(0.05 * claimed_s + 0.25, MAX_GAP_S):
            return f"cut off after {reached_s:.1f} s of {claimed_s:.1f} s"
        return f"damaged or cut off; bad packets: {self._damaged_packets}" if self._damaged_packets else None

    def close(self) -> None:
        self._container.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _choose_stream(self) -> av.VideoStream:
        """The largest video stream. Cover art is none."""
        streams = [s for s in self._container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        if not streams or self._container.format.name in _TEXT_ART:
            raise self._error("no video in it")
        streams = [stream for stream in streams if stream.codec_context is not None]
        if not streams:
            raise self._error("its video codec is not supported")
        chosen: av.VideoStream = max(
            streams, key=lambda stream: stream.codec_context.width * stream.codec_context.height
        )
        decoder = chosen.codec_context
        if decoder.width * decoder.height > MAX_PIXELS:
            raise self._error(f"its pictures are {decoder.width}x{decoder.height}, and the limit is 8K")
        for other in self._container.streams:
            if other.index != chosen.index:
                other.discard = av.stream.Discard.all  # Or HLS downloads every rendition.
        decoder.thread_count = 1
        decoder.options = {"max_pixels": str(MAX_PIXELS)}
        return chosen

    def _video_duration_s(self) -> float | None:
        """Not the container's, where sound may outlast the pictures. Matroska tags each stream with its end."""
        if end := re.fullmatch(r"(\d{1,6}):(\d\d):(\d\d\.?\d*)", self._stream.metadata.get("DURATION", "")):
            end_s = 3600 * int(end[1]) + 60 * int(end[2]) + float(end[3])
            return end_s - float((self._stream.start_time or 0) * (self._stream.time_base or 0))
        alone = len(self._container.streams) == 1 and not self._stream.start_time
        return self.duration_s if self._stream.duration or alone else None

    def _leap(self, first: av.VideoFrame) -> None:
        if first.pts is not None and self._stream.time_base:
            with suppress(av.FFmpegError, OverflowError):  # What cannot seek is decoded from its start.
                self._container.seek(first.pts + int(self._leap_s / self._stream.time_base), stream=self._stream)

    def _observations(self, picture: av.VideoFrame, stamp_s: float | None) -> Iterator[Frame]:
        timeline = self._timeline
        orientation = Orientation.of(picture)
        luma = orientation.upright(stored_luma(picture))
        pts_s, chroma = timeline.advance(stamp_s), partial(upright_chroma, picture, orientation)
        if not picture.interlaced_frame:
            yield Frame(luma, timeline.index, pts_s, chroma=chroma)
            return
        self._field_rows = self._field_rows or field_rows(picture)
        for row, field_pts_s in zip(self._field_rows, (pts_s, timeline.second_field()), strict=True):
            yield Frame(luma, timeline.index, field_pts_s, *orientation.field(row, picture.height), chroma=chroma)

    def _error(self, cause: str) -> SourceError:
        return SourceError(f"{self.source.label}: {(self._fetcher and self._fetcher.fault) or cause}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """PyAV's errors hold the whole URL, password and all. Only their `strerror` does not."""
        try:
            yield
        except (av.error.ExitError, av.error.TimeoutError):
            raise self._error("timed out") from None
        except av.error.MemoryError:
            raise self._error(f"too large or damaged: it needs a buffer above {MAX_BUFFER_BYTES // 10**6} MB") from None
        except (av.error.InvalidDataError, av.error.EOFError, av.error.BlockingIOError):
            raise self._error(self._file_fault()) from None
        except av.FFmpegError as error:
            vague = error.errno == errno.EIO and self.source.kind == "network"
            raise self._error(self._network_fault() if vague else str(error.strerror)) from None

    def _file_fault(self) -> str:
        path = self.source.label
        if self.source.kind == "file" and not self.pictures and os.path.isfile(path):
            with suppress(OSError), open(path, "rb") as file:
                if file.read(8)[4:] == b"ftyp":
                    return "cut off or damaged: an MP4 or MOV file cannot be read without its index, which comes last"
        return "not a video, or damaged"

    def _network_fault(self) -> str:
        """What FFmpeg means when it says only "Input/output error"."""
        if self.pictures:
            return "the connection was lost"
        secure = self.source.target.startswith(("https", "rtsps"))
        return "cannot connect; check the host's name" + (", and its certificate (ca_file)" if secure else "")
