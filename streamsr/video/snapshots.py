"""Polls a URL that gives one picture, and joins the pictures into a stream of MJPEG."""

import io
import time
from contextlib import closing
from http.client import HTTPResponse

import PIL.Image

from streamsr.video.http import CONNECTION_LOST, FAILURES, Client, FetchError
from streamsr.video.picture import MAX_PIXELS

MAX_SNAPSHOT_BYTES = 100_000_000
MAX_FAILURES = 3
"""So many failed polls in a row are an outage. A cheap camera fails one now and then."""

_JPEG = b"\xff\xd8"
_OTHER_FORMATS = {"PNG": b"\x89PNG", "BMP": b"BM", "WEBP": b"RIFF"}


def is_snapshot(response: HTTPResponse, start: bytes) -> bool:
    """Its first bytes must be a picture's. So are those of bare MJPEG, which has no length or is called a video."""
    kind = response.headers.get_content_maintype()
    if start.startswith(_JPEG):
        return kind == "image" or (kind not in ("video", "multipart") and response.length is not None)
    return kind == "image" and start.startswith(tuple(_OTHER_FORMATS.values()))


class Snapshots:
    """This is a snapshot camera as a file for FFmpeg. A failure ends it, and sets `fault`."""

    def __init__(self, client: Client, url: str, first: HTTPResponse, interval_s: float | None) -> None:
        """With no `interval_s`, it ends after the first picture. Raises FetchError."""
        self.fault: FetchError | None = None
        self._client, self._url, self._interval_s = client, url, interval_s
        self._due_s = time.monotonic()
        self._part = io.BytesIO(_as_part(first))

    def read(self, size: int) -> bytes:
        if not (data := self._part.read(size)) and self._interval_s and not self.fault:
            self._part = io.BytesIO(self._poll(self._interval_s))
            data = self._part.read(size)
        return data

    def close(self) -> None:
        self._part.close()

    def _poll(self, interval_s: float) -> bytes:
        for _ in range(MAX_FAILURES):
            self._due_s = max(self._due_s + interval_s, time.monotonic())
            time.sleep(max(0.0, self._due_s - time.monotonic()))
            try:
                return _as_part(self._client.get(self._url, {"Cache-Control": "no-cache"})[0])
            except FetchError as error:
                cause, status = str(error), error.status
                if status in (401, 403):  # Another try would bring the account nearer to being locked.
                    break
        self.fault = FetchError(cause, status)
        return b""


def _as_part(response: HTTPResponse) -> bytes:
    """Returns the picture as a part of a multipart stream. With its length, FFmpeg need not wait for the next."""
    try:
        with closing(response):
            picture = response.read(MAX_SNAPSHOT_BYTES + 1)
    except FAILURES as error:
        raise FetchError.of(error) from None
    if len(picture) > MAX_SNAPSHOT_BYTES:
        raise FetchError(f"a snapshot may have {MAX_SNAPSHOT_BYTES // 10**6} MB")
    if response.length:
        raise FetchError(CONNECTION_LOST)
    jpeg = picture if picture.startswith(_JPEG) else _to_jpeg(picture)
    return b"--picture\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)


def _to_jpeg(picture: bytes) -> bytes:
    try:
        with PIL.Image.open(io.BytesIO(picture), formats=list(_OTHER_FORMATS)) as image:
            if image.width * image.height > MAX_PIXELS:
                raise PIL.Image.DecompressionBombError
            image.convert("RGB").save(jpeg := io.BytesIO(), "JPEG", quality=100, subsampling=0)
    except PIL.Image.DecompressionBombError:
        raise FetchError("its picture is larger than 8K") from None
    except (OSError, ValueError, SyntaxError):  # Pillow raises all of these for a damaged picture.
        raise FetchError("its answer is not a picture, or is damaged") from None
    return jpeg.getvalue()
