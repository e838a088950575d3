"""HTTP servers: a folder of files, and an MJPEG camera."""

import base64
import io
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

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
