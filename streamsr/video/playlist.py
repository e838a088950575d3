"""Fetches HLS over HTTPS on FFmpeg's behalf.

FFmpeg applies TLS options to the first playlist only. Version 8 then verifies no segment's certificate,
and 9 verifies them without the camera's `ca_file`.
"""

import http.client
import io
import re
import ssl
import urllib.request
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urljoin, urlsplit

MAX_PLAYLIST_BYTES = 4 << 20

_LINK = re.compile(r'^[^#\s]\S*|(?<=URI=")[^"]*', re.MULTILINE)
_FAILURES = (OSError, ValueError, http.client.HTTPException)


class Fetcher:
    """`open` is PyAV's `io_open`. It cannot raise through FFmpeg, so what fails is empty, and `fault` says why."""

    def __init__(self, url: str, ca_file: str | None, timeout_s: float) -> None:
        self.fault: str | None = None
        self._timeout_s = timeout_s
        parts = urlsplit(url)
        passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
        if parts.username:
            site = f"https://{parts.netloc.rpartition('@')[2]}/"
            passwords.add_password(None, site, unquote(parts.username), unquote(parts.password or ""))
        self._opener = urllib.request.build_opener(
            urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=ca_file)),
            urllib.request.HTTPDigestAuthHandler(passwords),
            urllib.request.HTTPBasicAuthHandler(passwords),
            urllib.request.HTTPCookieProcessor(),
        )

    def open(self, url: str, _flags: int, options: dict[str, str]) -> "io.BytesIO | _Segment":
        self.fault = None
        if not url.startswith(("https://", "http://")):
            self.fault = "encrypted HLS is not supported" if url.startswith("crypto") else "a segment is not on the web"
            return io.BytesIO()
        headers = {}
        if "end_offset" in options:
            headers["Range"] = f"bytes={options['offset']}-{int(options['end_offset']) - 1}"
        try:
            request = urllib.request.Request(re.sub(r"(?<=://)[^/?#]*@", "", url, count=1), headers=headers)
            response = self._opener.open(request, timeout=self._timeout_s)
            if not response.peek(1).startswith(b"#"):
                return _Segment(response)
            with response:
                playlist = response.read(MAX_PLAYLIST_BYTES).decode()
            # FFmpeg does not see redirects, so it cannot resolve relative links.
            return io.BytesIO(_LINK.sub(lambda link: urljoin(response.url, link[0]), playlist).encode())
        except _FAILURES as error:
            self.fault = _cause(error)
            return io.BytesIO()


class _Segment:
    def __init__(self, response: http.client.HTTPResponse) -> None:
        self._response = response

    def read(self, size: int) -> bytes:
        try:
            return self._response.read1(size)
        except _FAILURES:  # The next segment starts with a key frame.
            return b""

    def close(self) -> None:
        self._response.close()


def _cause(error: Exception) -> str:
    """Never the error's own message, which may quote the URL."""
    if isinstance(error, HTTPError):
        return f"Server returned {error.code} {http.client.responses.get(error.code, '')}"
    reason = error.reason if isinstance(error, URLError) else error
    if isinstance(reason, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted (see ca_file): {reason.verify_message}"
    if isinstance(reason, TimeoutError):
        return "timed out"
    return reason.strerror if isinstance(reason, OSError) and reason.strerror else "not a valid playlist"
