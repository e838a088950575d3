"""A camera behind a real RTSP server, mediamtx."""

import itertools
import json
import shutil
import socket
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import trustme

from streamsr.simulate.codec import write_clip
from tools.rig import free_port, require, wait_for

PASSWORD = "s3cr@t#pw"
ENCODED_PASSWORD = "s3cr%40t%23pw"


class RtspCamera:
    """This is a camera behind mediamtx. Its address stays the same each time that it is `running`."""

    def __init__(self, folder: Path, certificate: trustme.LeafCert | None = None, **more: object) -> None:
        """`more` are settings of mediamtx. Viewers need the password."""
        self._program = shutil.which("mediamtx")
        require(self._program, "mediamtx")
        self.port, self.tls_port = free_port(), free_port()
        self._settings = folder / "mediamtx.yml"
        settings = {
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
            "logLevel": "error",
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "readTimeout": "120s",
            "writeTimeout": "120s",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": "viewer", "pass": PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": None},
        }
        if certificate:
            pem = folder / "server.pem"
            certificate.private_key_and_cert_chain_pem.write_to_path(pem)
            settings |= {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{self.tls_port}"}
            settings |= {"rtspServerKey": str(pem), "rtspServerCert": str(pem)}
        self._settings.write_text(json.dumps(settings | more))
        self._transport = (settings | more)["rtspTransports"][0]

    def url(self, password: str = ENCODED_PASSWORD, tls: bool = False) -> str:
        return f"rtsp{'s' * tls}://viewer:{password}@127.0.0.1:{self.tls_port if tls else self.port}/camera"

    @contextmanager
    def running(self, pictures: Sequence[np.ndarray], fps: int = 25, quality: int = 18) -> Iterator[None]:
        """Plays the pictures forwards and backwards in real time, so that the scene never jumps."""
        stop, sending = threading.Event(), threading.Event()

        def paced() -> Iterator[np.ndarray]:
            for count, picture in enumerate(itertools.cycle([*pictures, *pictures[-2:0:-1]])):
                if stop.wait(1 / fps):
                    return
                if count == 2:
                    sending.set()
                yield picture

        keywords = {"fps": fps, "quality": quality, "container": "rtsp", "options": {"rtsp_transport": self._transport}}
        with self.serving() as target:
            publisher = threading.Thread(target=write_clip, args=(target, paced()), kwargs=keywords)
            publisher.start()
            try:
                wait_for(sending.is_set, "the camera to send")
                yield
            finally:
                stop.set()
                publisher.join()

    @contextmanager
    def serving(self) -> Iterator[str]:
        """The server alone. Gives the address to publish to."""
        with subprocess.Popen([self._program, self._settings], cwd=self._settings.parent) as self.process:
            try:
                wait_for(self._listening, "mediamtx")
                yield f"rtsp://127.0.0.1:{self.port}/camera"
            finally:
                self.process.kill()

    def _listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
