"""Where pictures come from, and how FFmpeg is told to open it."""

import ipaddress
import os
import re
import ssl
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from streamsr.config import defaults
from streamsr.config.camera import CameraConfig, is_url
from streamsr.core.redact import hides_a_password, origin
from streamsr.errors import NotVideoError, SourceError
from streamsr.video.tls import system_bundle

SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "srt", "udp", "tcp")
TLS_PORTS = {"rtsps": 322, "https": 443, "rtmps": 443}
RTSP_PORT = 554
LOGIN_REFUSED = "the login was refused"

_UDP_BUFFER = {"buffer_size": str(4 << 20)}
"""This holds a large key frame, which comes faster than it is taken."""


class LoginError(SourceError):
    """A camera has refused the login. Its message holds LOGIN_REFUSED."""


@dataclass(frozen=True, slots=True)
class Source:
    """A source is a file, a device or a stream, with the options that open it."""

    kind: Literal["file", "device", "network"]
    label: str
    """This names the source in messages, without its secrets."""
    target: str = field(repr=False)
    options: dict[str, str]
    ca_file: str | None = None
    hwaccel: str | None = None
    poll_s: float = defaults.POLL_S

    @property
    def live(self) -> bool:
        return self.kind != "file"

    @property
    def scheme(self) -> str:
        return self.target.partition("://")[0] if self.kind == "network" else ""

    @property
    def address(self) -> tuple[str, int]:
        """The host and port of a source that uses RTSP or TLS."""
        parts = urlsplit(self.target)
        return parts.hostname or "", parts.port or TLS_PORTS.get(self.scheme, RTSP_PORT)

    @property
    def has_password(self) -> bool:
        """Whether the URL has a user's name, or a password in its query."""
        return self.kind == "network" and bool(re.search(r"^\w+://[^/]*@|[?&](pass|pwd)\w*=", self.target, re.I))

    @property
    def allows_parallel_attempts(self) -> bool:
        """A device or a UDP port can be opened only once, and HLS is often slow to start."""
        return self.kind == "network" and self.scheme != "udp" and ".m3u8" not in self.target


def locate(camera: CameraConfig | str) -> Source:
    """Checks as much of a camera, or of a bare path or URL, as can be checked without opening it."""
    if isinstance(camera, str):
        return _source(camera, None)
    return replace(_source(camera.url, camera.ca_file), hwaccel=camera.hwaccel, poll_s=camera.poll_s)


def without_login(url: str) -> str:
    """Returns the URL as a request names it: with no user or password, and with a path."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], path=parts.path or "/").geturl()


def _source(url: str, ca_file: Path | None) -> Source:
    if url.startswith("file://"):
        return _file(Path(unquote(url.removeprefix("file://"))))
    if is_url(url):
        return _network(url, ca_file)
    # A device that is unplugged now may come back.
    if re.match(r"/dev/(video\d|v4l/)", url) or (os.path.exists(url) and Path(url).is_char_device()):
        return Source("device", url, url, {})
    return _file(Path(url))


def _file(path: Path) -> Source:
    try:
        size = path.stat().st_size
    except OSError as error:
        raise SourceError(f"{path}: {error.strerror}") from None
    except ValueError:
        raise SourceError("not a valid name for a file") from None
    if path.is_dir():
        raise SourceError(f"{path}: a folder, not a video file")
    if path.is_file() and size == 0:
        raise NotVideoError(f"{path}: the file is empty")
    # Without these, FFmpeg takes "a:b.mp4" for a protocol and "%d.jpg" for a numbered series.
    return Source("file", str(path), f"file:{path.absolute()}", {"pattern_type": "none"})


def _network(url: str, ca_file: Path | None) -> Source:
    scheme, separator, rest = url.partition("://")
    if not separator:
        raise SourceError("not a valid URL: it must start like rtsp:// or http://")
    scheme, label = scheme.lower(), origin(url)
    if scheme not in SCHEMES:
        raise SourceError(f"{label}: unknown kind of URL; known: {', '.join(SCHEMES)}")
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        hint = "; percent-encode any / ? # [ ] in the password" if "@" in rest else ""
        raise SourceError(f"{label}: the URL's host or port is not valid{hint}") from None
    if hides_a_password(url):
        raise SourceError(f"{label}: percent-encode any / ? # in the password, and any @ after the host")
    if not url.isprintable():
        raise SourceError(f"{label}: the URL holds a line break or another control code")
    if not host:
        raise SourceError(f"{label}: the URL has no host" + "; 0.0.0.0 is every address" * (scheme == "udp"))
    if ca_file:
        try:
            ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            cause = "no PEM certificate in it" if isinstance(error, ssl.SSLError) else error.strerror
            raise SourceError(f"ca_file {ca_file}: {cause}") from None
    trusted = str(ca_file) if ca_file else None
    return Source("network", label, f"{scheme}://{rest}", _options(scheme, host, ca_file), trusted)


def _options(scheme: str, host: str, ca_file: Path | None) -> dict[str, str]:
    protocols = "http,https,httpproxy,tcp,tls,rtp,crypto,data"  # With no "file", a stream cannot name a local file.
    options = {"tls_verify": "1", "analyzeduration": "1000000", "fpsprobesize": "0"}
    if trusted := ca_file or system_bundle():
        options["ca_file"] = str(trusted)
    if scheme.startswith("rtsp"):
        options |= {"rtsp_transport": "tcp", "allowed_media_types": "video"}
    if scheme == "rtsp":  # Loss on UDP smears frames silently, so UDP is only for a camera that refuses TCP.
        options |= {"rtsp_transport": "tcp+udp", "rtsp_flags": "prefer_tcp", **_UDP_BUFFER}
        protocols += ",udp"
    if scheme == "udp":
        options |= {"overrun_nonfatal": "1", **_UDP_BUFFER}
        if not _is_multicast(host):  # FFmpeg would listen on every address.
            options["localaddr"] = host
    return options | {"protocol_whitelist": f"{protocols},{scheme}"}


def _is_multicast(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_multicast
    except ValueError:
        return False
