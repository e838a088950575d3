"""Where pictures come from, and how FFmpeg is told to open it."""

import os
import re
import ssl
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from streamsr.config.camera import CameraConfig, is_url
from streamsr.core.redact import hides_a_password, origin
from streamsr.errors import SourceError

SCHEMES = ("rtsp", "rtsps", "http", "https", "tcp")


@dataclass(frozen=True, slots=True)
class Source:
    kind: Literal["file", "device", "network"]
    label: str
    """Names the source in messages, without its secrets."""
    target: str = field(repr=False)
    options: dict[str, str]
    hwaccel: str | None = None

    @property
    def live(self) -> bool:
        return self.kind != "file"

    @property
    def is_playlist(self) -> bool:
        return self.kind == "network" and ".m3u8" in self.target


def locate(camera: CameraConfig | str) -> Source:
    """Checks as much of a camera, or of a bare path or URL, as can be checked without opening it."""
    if isinstance(camera, str):
        return _source(camera, None)
    return replace(_source(camera.url, camera.ca_file), hwaccel=camera.hwaccel)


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
        raise SourceError(f"{path}: the file is empty")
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
        raise SourceError(f"{label}: the URL has no host")
    if ca_file:
        try:
            ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            cause = "no PEM certificate in it" if isinstance(error, ssl.SSLError) else error.strerror
            raise SourceError(f"ca_file {ca_file}: {cause}") from None
    options = {
        "protocol_whitelist": "http,https,httpproxy,tcp,tls,rtp,crypto,data",  # A playlist cannot name a local file.
        "tls_verify": "1",
        "analyzeduration": "1000000",
        "fpsprobesize": "0",
    }
    # The wheel's TLS library looks for certificates where its build machine kept them.
    if trusted := ca_file or ssl.get_default_verify_paths().cafile:
        options["ca_file"] = str(trusted)
    if scheme.startswith("rtsp"):
        options |= {"rtsp_transport": "tcp", "allowed_media_types": "video"}  # Loss on UDP smears frames silently.
    return Source("network", label, f"{scheme}://{rest}", options)
