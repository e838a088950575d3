"""A camera to mistreat: a clip, sent in real time to its own RTSP server, and seen through a relay."""

import itertools
import random
import threading
import time
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np

from streamsr.simulate.camera import Camera, film
from streamsr.simulate.codec import write_clip
from streamsr.simulate.scene import Placed, Scene, landscape, sway
from streamsr.simulate.sign import Style, draw_sign
from tools.rig import wait_for
from tools.rig.relay import Relay
from tools.rig.rtsp import RtspCamera

SIZES, CODECS = ((640, 360), (512, 288)), ("libx264", "libx265")
FPS, SECONDS = 25, 8


def write_clips(folder: Path) -> None:
    """One sign stays, a new one passes every 2 s, and a display changes every 4 s."""
    rng, style = random.Random(0), Style(weight=0.02, spacing=0.04)
    numbers = np.random.default_rng(0)
    scene = Scene(landscape(numbers, *SIZES[0]), motion=sway(numbers, 1.0))
    scene.signs.append(Placed(draw_sign(["NORTH GATE"], style), 250, 70, 9))
    for number in range(SECONDS // 2):
        sign, frames = draw_sign([f"KX{rng.randint(10, 99)} PRT"], style), range(50 * number, 50 * number + 40)
        scene.signs.append(Placed(sign, 200, 120 + 40 * number, 9, velocity=(1.5, 0), frames=frames))
    for number, shown in enumerate(("21.5", "34.8")):
        scene.signs.append(
            Placed(draw_sign([shown], style), 420, 130, 16, frames=range(100 * number, 100 * number + 100))
        )
    pictures = list(film(scene, Camera(), FPS * SECONDS, numbers))
    for (width, height), codec in itertools.product(SIZES, CODECS):
        write_clip(folder / f"{width}-{codec}.ts", (picture[:height, :width] for picture in pictures), codec=codec)


class SoakCamera:
    """`size` and `fps` change within the stream, at its next key frame. `codec` changes at the next `start`."""

    def __init__(self, name: str, clips: Path, host: str = "127.0.0.1") -> None:
        self.name, self.size, self.codec, self.fps = name, SIZES[0], CODECS[0], FPS
        self._clips, self._running = clips, ExitStack()
        (clips / name).mkdir()
        self._server = RtspCamera(clips / name)
        self.relay = Relay(self._server.port, host)
        self.url = (
            self._server.url().replace(f"127.0.0.1:{self._server.port}/", f"{host}:{self.relay.port}/")
            + "?token=s3cr-token"
        )

    @property
    def table(self) -> str:
        """This is its part of a config."""
        return f'[cameras.{self.name}]\nurl = "{self.url}"\ntext = true\nvalues.level.box = [388, 116, 64, 28]'

    def start(self) -> None:
        """Returns once it can be watched."""
        stop, sending = threading.Event(), threading.Event()
        sender = threading.Thread(
            target=self._send, args=(self._running.enter_context(self._server.serving()), stop, sending)
        )
        sender.start()
        self._running.callback(sender.join)
        self._running.callback(stop.set)
        wait_for(sending.is_set, "the camera to send")

    def die(self) -> None:
        self._server.process.kill()
        self._running.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()
        self.relay.__exit__()

    def _send(self, target: str, stop: threading.Event, sending: threading.Event) -> None:
        paths = {size: self._clips / f"{size[0]}-{self.codec}.ts" for size in SIZES}
        packets = {size: _packets(path) for size, path in paths.items()}
        with (
            suppress(av.FFmpegError),  # Its server has been killed.
            av.open(paths[self.size]) as template,
            av.open(target, "w", "rtsp", {"rtsp_transport": "tcp"}) as output,
        ):
            stream, zero_s, due_s = output.add_stream_from_template(template.streams.video[0]), time.monotonic(), 0.0
            size, fps = self.size, self.fps
            for index in itertools.cycle(range(FPS * SECONDS)):
                if stop.wait(zero_s + due_s - time.monotonic()):
                    return
                key = packets[size][index][1]
                size, fps = (self.size, self.fps) if index % FPS == 0 else (size, fps)
                packet = av.Packet(packets[size][index][0])
                packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, 90_000), key
                packet.pts = packet.dts = round(due_s * 90_000)
                output.mux(packet)
                sending.set()
                due_s += 1 / fps


def _packets(path: Path) -> list[tuple[bytes, bool]]:
    with av.open(path) as clip:
        return [(bytes(packet), packet.is_keyframe) for packet in clip.demux(video=0) if packet.size]
