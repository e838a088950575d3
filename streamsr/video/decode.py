"""Decodes a source to frames."""

import math
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Self, cast

import av
import av.format
import av.stream

from streamsr.core.frame import Frame
from streamsr.errors import SourceError
from streamsr.video.demux import NO_VIDEO, Demuxer, Packet
from streamsr.video.picture import MAX_PIXELS as MAX_PIXELS
from streamsr.video.picture import Orientation, field_rows, stored_luma, upright_chroma
from streamsr.video.source import Source
from streamsr.video.timeline import Timeline

MAX_GAP_S = 10.0
SEEK_MARGIN_S = 1.0
"""Some containers land a picture or two after the time that is sought."""
MAX_HELD_BYTES = 64 << 20

_NOT_FOOTAGE = re.compile(r"image2|(?!jpeg)\w+_pipe|gif|apng|ico|hls|dash|concat")
"""These formats are pictures, or lists of other files."""
_STILL_BRANDS = "heic", "heix", "mif1", "avif"
_TEXT_ART = {"tty", "bin", "xbin", "adf", "idf"}
"""FFmpeg would draw these text files as video."""
_NO_TIMESTAMPS = {"mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc"}
"""These formats carry no timestamps. FFmpeg makes some up, at 25 a second."""


class Video:
    """A video is one opening of a source. Iterate over it once, then close it. Every failure is a `SourceError`."""

    def __init__(
        self, source: Source, timeline: Timeline | None = None, start_s: float = 0.0, poll: bool = False
    ) -> None:
        """It skips to a key frame a little before `start_s`. `Frame.index` may not count what is skipped.

        A snapshot URL gives one picture, unless it is to `poll`.
        """
        self._seek_s = start_s - SEEK_MARGIN_S
        self._has_begun = False
        self.pictures = 0
        """How many have been decoded."""
        self._damaged_packets = 0
        self.source = source
        self._timeline = timeline or Timeline()
        self._field_rows: tuple[int, int] | None = None
        self._demuxer = Demuxer(source, poll)
        self._container, self.is_polled = self._demuxer.container, self._demuxer.is_polled
        try:
            self._stream = self._choose_stream()
        except SourceError:
            self.close()
            raise
        form = self._container.format
        self._rate = 1 / source.poll_s if self.is_polled else float(self._stream.guessed_rate or 0)
        self._may_jump = source.live or bool(form.flags & cast(int, av.format.Flags.ts_discont.value))
        self._can_seek = not self._may_jump and form.name not in _NO_TIMESTAMPS
        self._by_arrival = self.paces_itself and form.name in _NO_TIMESTAMPS

    @property
    def duration_s(self) -> float | None:
        """The length that the source claims."""
        if self._stream.duration and self._stream.time_base:
            return float(self._stream.duration * self._stream.time_base)
        return self._container.duration / av.time_base if self._container.duration else None

    @property
    def interval_s(self) -> float:
        """The time between pictures, once there has been one."""
        return self._timeline.interval_s

    @property
    def creation_time(self) -> str | None:
        return self._container.metadata.get("creation_time") or self._stream.metadata.get("creation_time")

    @property
    def is_footage(self) -> bool:
        """This is false for the photographs and playlists that FFmpeg also opens as video."""
        name, brand = self._container.format.name, self._container.metadata.get("major_brand")
        photograph = name == "jpeg_pipe" and not self.source.label.lower().endswith((".mjpg", ".mjpeg"))
        return not (photograph or brand in _STILL_BRANDS or _NOT_FOOTAGE.fullmatch(name))

    @property
    def paces_itself(self) -> bool:
        """This is false for files, downloads and HLS, whose pictures can be fetched faster than they were taken."""
        return self.source.live and self._container.format.name != "hls" and self.duration_s is None

    def __iter__(self) -> Iterator[Frame]:
        packets = self.packets()
        for packet in self._skipping(packets) if self._seek_s > 0 and not self._can_seek else packets:
            yield from self.frames(packet, time.monotonic())
        self.require_pictures()

    def packets(self) -> Iterator[Packet]:
        """The last is empty, and flushes the decoder. One thread may take these while another calls `frames`."""
        return self._demuxer.packets(self._stream)

    def frames(self, packet: Packet, arrived_s: float) -> Iterator[Frame]:
        try:
            pictures = packet.decode()
        except av.FFmpegError:  # The decoder recovers by the next key frame.
            self._damaged_packets += 1
            return
        with self._demuxer.explained():
            for picture in pictures:
                if not self.pictures and not self._has_begun:
                    self.begin(self._timeline)
                self.pictures += 1
                self._damaged_packets += picture.is_corrupt
                yield from self._observations(picture, arrived_s if self._by_arrival else picture.time)
                if self.pictures == 1 and self._seek_s > 0 and self._can_seek:
                    self._seek(picture)

    def begin(self, timeline: Timeline) -> None:
        timeline.begin(self._rate, MAX_GAP_S if self._may_jump else math.inf)

    def require_pictures(self) -> None:
        if not self.pictures:
            raise self._demuxer.error("no picture in it could be decoded; they are damaged, or larger than 8K")

    def damage(self, reached_end: bool = True) -> str | None:
        """Returns what was wrong with as much of the file as has been read."""
        claimed_s, reached_s = self._video_duration_s(), self._timeline.end_s
        if reached_end and claimed_s and reached_s < claimed_s - min(0.05 * claimed_s + 0.25, MAX_GAP_S):
            return f"cut off after {reached_s:.1f} s of {claimed_s:.1f} s"
        damaged = self._damaged_packets + self._demuxer.damaged_packets
        return f"damaged or cut off; bad packets: {damaged}" if damaged else None

    def close(self) -> None:
        self._demuxer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _choose_stream(self) -> av.VideoStream:
        """Returns the largest video stream, other than cover art."""
        streams = [s for s in self._container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        if not streams or self._container.format.name in _TEXT_ART:
            raise self._demuxer.error(NO_VIDEO)
        streams = [stream for stream in streams if stream.codec_context is not None]
        if not streams:
            raise self._demuxer.error("its video codec is not supported")
        chosen: av.VideoStream = max(
            streams, key=lambda stream: stream.codec_context.width * stream.codec_context.height
        )
        decoder = chosen.codec_context
        if decoder.width * decoder.height > MAX_PIXELS:
            raise self._demuxer.error(f"its pictures are {decoder.width}x{decoder.height}, and the limit is 8K")
        for other in self._container.streams:
            if other.index != chosen.index:
                other.discard = av.stream.Discard.all  # Or HLS downloads every rendition.
        decoder.thread_count = 1
        decoder.options = {"max_pixels": str(MAX_PIXELS)}
        return chosen

    def _video_duration_s(self) -> float | None:
        """Sound may make the container last longer than its video. Matroska tags each stream with its end."""
        if end := re.fullmatch(r"(\d{1,6}):(\d\d):(\d\d\.?\d*)", self._stream.metadata.get("DURATION", "")):
            end_s = 3600 * int(end[1]) + 60 * int(end[2]) + float(end[3])
            return end_s - float((self._stream.start_time or 0) * (self._stream.time_base or 0))
        alone = len(self._container.streams) == 1 and not self._stream.start_time
        return self.duration_s if self._stream.duration or alone else None

    def _seek(self, first: av.VideoFrame) -> None:
        if first.pts is not None and self._stream.time_base:
            with suppress(av.FFmpegError, OverflowError):  # What cannot seek is decoded from its start.
                self._container.seek(first.pts + int(self._seek_s / self._stream.time_base), stream=self._stream)

    def _skipping(self, packets: Iterator[Packet]) -> Iterator[Packet]:
        """Where timestamps may jump, no seek can find a time. So the packets before it are timed, and not decoded."""
        timeline, held, held_bytes, delay = Timeline(), list[Packet](), 0, 0
        self.begin(timeline)
        for packet in packets:
            if packet.is_keyframe:
                if not held:  # Packets come in the order of decoding, which is this much before they are shown.
                    delay = packet.pts - packet.dts if packet.pts is not None and packet.dts is not None else 0
                self._timeline, self._has_begun, held, held_bytes = copy(timeline), True, [], 0
            elif not held:
                continue
            held.append(packet)
            held_bytes += packet.size
            stamp_s = None if packet.dts is None else float((packet.dts + delay) * (packet.time_base or 0))
            if timeline.advance(stamp_s) >= self._seek_s or held_bytes > MAX_HELD_BYTES:
                break
        yield from held
        held.clear()
        yield from packets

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
