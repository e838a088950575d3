"""Fetches from a camera over HTTP, on FFmpeg's behalf.

Only a response says whether a URL is a stream, a playlist or a snapshot. And FFmpeg applies TLS options to the first
playlist only: version 8 then verifies no segment's certificate, and 9 verifies them without the camera's `ca_file`.
"""

import hashlib
import io
import math
import re
import ssl
import string
import time
import urllib.request
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPException, HTTPResponse, HTTPSConnection, IncompleteRead, RemoteDisconnected, responses
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urljoin, urlsplit

from streamsr.video.source import without_login
from streamsr.video.tls import Pin, client_context

MAX_PLAYLIST_BYTES = 4 << 20
NO_ANSWER = "timed out; it accepts the connection, but does not answer"
CONNECTION_LOST = "the connection was lost"

FAILURES = (OSError, ValueError, HTTPException)
"""These are all the errors that a request can raise."""

_KNOWN_DIGEST = re.compile(r'digest (?!.*algorithm="?+(?!(MD5|SHA-256)(?![\w-])))', re.IGNORECASE)
_LINK = re.compile(r'^[^#\s]\S*|(?<=URI=")[^"]*', re.MULTILINE)


class FetchError(Exception):
    """A request has failed. The message is the cause, and never holds the URL."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status

    @classmethod
    def of(cls, error: Exception) -> "FetchError":
        if isinstance(error, HTTPError):
            error.close()
            return cls(f"Server returned {error.code} {responses.get(error.code, '')}", error.code)
        reason = error.reason if isinstance(error, URLError) else error
        if isinstance(reason, ssl.SSLCertVerificationError):
            return cls(f"its certificate is not trusted (see ca_file): {reason.verify_message}")
        if isinstance(reason, TimeoutError):  # urllib wraps only the errors from before the request was sent.
            return cls("timed out" if isinstance(error, URLError) else NO_ANSWER)
        if isinstance(reason, RemoteDisconnected):
            return cls("it accepts the connection, and closes it with no answer")
        if isinstance(reason, IncompleteRead):
            return cls(CONNECTION_LOST)
        return cls(getattr(reason, "strerror", None) or "its answer is not valid HTTP")


class _Login(urllib.request.HTTPDigestAuthHandler):
    """This answers one challenge for each request. urllib's own handler would try a wrong password six times."""

    def __init__(self, url: str) -> None:
        parts, passwords = urlsplit(url), urllib.request.HTTPPasswordMgrWithDefaultRealm()
        if parts.username:
            site = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/"
            passwords.add_password(None, site, unquote(parts.username), unquote(parts.password or ""))
        super().__init__(passwords)
        self._has_user = bool(parts.username)
        self._basic = urllib.request.HTTPBasicAuthHandler(passwords)

    def http_error_401(self, req: Any, fp: Any, code: int, msg: str, headers: Any) -> HTTPResponse | None:
        if req.has_header("Authorization") or not self._has_user:
            return None
        fp.close()
        challenges = headers.get_all("WWW-Authenticate", [])
        if digest := next(filter(_KNOWN_DIGEST.match, challenges), None):
            return self.retry_http_digest_auth(req, digest)
        if not any(challenge.lower().startswith("basic") for challenge in challenges):
            raise FetchError("it asks for an unknown kind of login; set it to basic, or to MD5 or SHA-256 digest")
        self._basic.parent = self.parent
        return self._basic.retry_http_basic_auth(req.full_url, req, "")

    def get_algorithm_impls(self, algorithm: str) -> tuple[Callable[[str], str], Callable[[str, str], str]]:
        """This adds SHA-256, which urllib lacks before Python 3.14."""

        def digest(text: str) -> str:
            return hashlib.new(algorithm.lower().replace("-", ""), text.encode()).hexdigest()

        return digest, lambda secret, data: digest(f"{secret}:{data}")


class _Https(urllib.request.HTTPSHandler):
    """This applies a pin to the camera's own host and port, and to no other."""

    def __init__(self, url: str, ca_file: str | None, pin: Pin | None) -> None:
        urllib.request.AbstractHTTPHandler.__init__(self)  # Its parent's would load the system's certificates.
        self._ca_file, self._pin, self._site = ca_file, pin, _site(url)
        self._contexts: dict[Pin | None, ssl.SSLContext] = {}

    def https_open(self, req: urllib.request.Request) -> HTTPResponse:
        pin = self._pin if _site(req.full_url) == self._site else None
        if pin not in self._contexts:
            self._contexts[pin] = client_context(self._ca_file, pin)
        return self.do_open(HTTPSConnection, req, context=self._contexts[pin])


def _site(url: str) -> tuple[str | None, int]:
    parts = urlsplit(url)
    return parts.hostname, parts.port or 443


class Client:
    """A client makes the requests of one connection to a camera, with its password, certificates and cookies."""

    def __init__(self, url: str, ca_file: str | None, pin: Pin | None, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._opener = urllib.request.OpenerDirector()  # The usual opener would follow a redirect to FTP.
        for handler in (
            urllib.request.ProxyHandler(),
            urllib.request.UnknownHandler(),
            urllib.request.HTTPHandler(),
            _Https(url, ca_file, pin),
            _Login(url),
            urllib.request.HTTPCookieProcessor(),
            urllib.request.HTTPRedirectHandler(),
            urllib.request.HTTPDefaultErrorHandler(),
            urllib.request.HTTPErrorProcessor(),
        ):
            self._opener.add_handler(handler)

    def get(self, url: str, headers: dict[str, str] | None = None) -> tuple[HTTPResponse, bytes]:
        """Returns the response and its first bytes, which stay unread. Raises FetchError."""
        try:
            url = quote(without_login(url), safe=string.punctuation)
            response = self._opener.open(urllib.request.Request(url, headers=headers or {}), timeout=self._timeout_s)
            return response, response.peek(1)
        except FAILURES as error:
            raise FetchError.of(error) from None


class Body:
    """This is a response as a file for FFmpeg. It cannot raise there, so a failure ends it and sets `fault`."""

    def __init__(self, response: HTTPResponse, endless: bool = False) -> None:
        self.fault: FetchError | None = None
        self.deadline_s = math.inf
        """Reading fails after this time. FFmpeg's own time-outs do not apply to a file."""
        self._response, self._endless = response, endless

    def read(self, size: int) -> bytes:
        if self.fault:
            return b""
        try:
            if time.monotonic() > self.deadline_s:
                raise TimeoutError
            if not (data := self._response.read1(size)) and self._endless:
                self.fault = FetchError(CONNECTION_LOST)
            return data
        except FAILURES as error:
            self.fault = FetchError("timed out" if isinstance(error, TimeoutError) else CONNECTION_LOST)
            return b""

    def close(self) -> None:
        self._response.close()


class Playlist:
    """This opens the playlists and segments of HLS. What fails is empty, and `fault` says why."""

    def __init__(self, client: Client) -> None:
        self.fault: FetchError | None = None
        self.encrypted = False
        self._client = client

    def open(self, url: str, _flags: int, options: dict[str, str]) -> io.BytesIO | Body:
        """This is PyAV's `io_open`."""
        if self.fault and self.fault.status == 401:  # Each further segment would be another failed login.
            return io.BytesIO()
        self.fault = None
        try:
            return self._open(url, options)
        except FetchError as error:
            self.fault = FetchError(str(error), error.status)  # The original's traceback would make a cycle.
        except FAILURES:
            self.fault = FetchError("not a valid playlist")
        return io.BytesIO()

    def _open(self, url: str, options: dict[str, str]) -> io.BytesIO | Body:
        self.encrypted |= url.startswith("crypto")
        if not url.startswith(("https://", "http://")):
            raise FetchError("encrypted HLS is not supported" if self.encrypted else "a segment is not on the web")
        headers = {}
        if "end_offset" in options:
            headers["Range"] = f"bytes={options['offset']}-{int(options['end_offset']) - 1}"
        response, start = self._client.get(url, headers)
        if not is_playlist(start):
            return Body(response)  # If it breaks off, the next segment starts with a key frame.
        with closing(response):
            playlist = response.read(MAX_PLAYLIST_BYTES).decode()
        # FFmpeg does not see redirects, so it cannot resolve relative links.
        return io.BytesIO(_LINK.sub(lambda link: urljoin(response.url, link[0]), playlist).encode())


def is_playlist(start: bytes) -> bool:
    return bool(start) and b"#EXTM3U".startswith(start[:7])
