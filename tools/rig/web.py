"""HTTP servers: a folder of files, an MJPEG camera and a snapshot camera."""

import base64
import hashlib
import io
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import parse_http_list, parse_keqv_list

import numpy as np
import trustme
from PIL import Image


@contextmanager
def serve(handler: Callable[..., BaseHTTPRequestHandler], certificate: trustme.LeafCert | None = None) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        try:
            yield f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()


def folder(path: Path) -> Callable[..., BaseHTTPRequestHandler]:
    return partial(SimpleHTTPRequestHandler, directory=path)


def guarded(path: Path, credentials: str, redirects: dict[str, str]) -> type[BaseHTTPRequestHandler]:
    """A folder that needs a password, and serves ranges of bytes."""

    class Site(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.headers["Authorization"] != f"Basic {base64.b64encode(credentials.encode()).decode()}":
                self._answer(401, {"WWW-Authenticate": 'Basic realm="camera"'})
            elif self.path in redirects:
                self._answer(302, {"Location": redirects[self.path]})
            elif wanted := self.headers["Range"]:
                first, last = map(int, wanted.removeprefix("bytes=").split("-"))
                self._answer(206, {}, (path / self.path[1:]).read_bytes()[first : last + 1])
            else:
                self._answer(200, {}, (path / self.path[1:]).read_bytes())

        def _answer(self, status: int, headers: dict[str, str], body: bytes = b"") -> None:
            self.send_response(status)
            for name, value in {**headers, "Content-Length": str(len(body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    return Site


def mjpeg(pictures: Sequence[np.ndarray], interval_s: float, stall: bool = False) -> type[BaseHTTPRequestHandler]:
    """Sends the pictures once, then hangs up, or with `stall` goes silent until the viewer leaves."""

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(ConnectionError):
                for picture in pictures:
                    jpeg = io.BytesIO()
                    Image.fromarray(picture).save(jpeg, "JPEG", quality=92)
                    head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
                    self.wfile.write(head.encode() + jpeg.getvalue() + b"\r\n")
                    time.sleep(interval_s)
                if stall:
                    self.rfile.read(1)

    return Camera


def snapshots(
    pictures: Iterator[np.ndarray | int], kind: str = "JPEG", digest: str | None = None, password: str = ""
) -> type[BaseHTTPRequestHandler]:
    """Answers each request with the next picture, or with the next status. `digest` is its login's algorithm."""

    class Camera(BaseHTTPRequestHandler):
        wrong_logins = 0

        def do_GET(self) -> None:
            answer = next(pictures) if self._is_logged_in() else 401
            body = io.BytesIO()
            if not isinstance(answer, int):
                Image.fromarray(answer).save(body, kind, quality=92)
            self.send_response(answer if isinstance(answer, int) else 200)
            self.send_header("WWW-Authenticate", f'Digest realm="cam", nonce="n1", qop="auth", algorithm={digest}')
            self.send_header("Content-Type", f"image/{kind.lower()}")
            self.send_header("Content-Length", str(body.tell()))
            self.end_headers()
            self.wfile.write(body.getvalue())

        def _is_logged_in(self) -> bool:
            if not (digest and self.headers["Authorization"]):
                return not digest

            def hashed(*parts: str) -> str:
                return hashlib.new(digest.replace("-", ""), ":".join(parts).encode()).hexdigest()

            given = parse_keqv_list(parse_http_list(self.headers["Authorization"].removeprefix("Digest ")))
            secret, request = hashed("me", "cam", password), hashed("GET", self.path)
            right = given["response"] == hashed(secret, "n1", given["nc"], given["cnonce"], "auth", request)
            Camera.wrong_logins += not right
            return right

    return Camera
