"""What can go wrong. Each fault begins when it is entered, and is mended when it is left."""

import os
import random
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import NamedTuple

from tools.rig import wait_for
from tools.rig.relay import Mode
from tools.soak.camera import CODECS, FPS, SIZES, SoakCamera
from tools.soak.site import Site

YEAR_S = 365 * 86400


class Fault(NamedTuple):
    """A fault is something that goes wrong for a while during a soak."""

    during: Callable[[Site, SoakCamera, random.Random], AbstractContextManager[None]]
    outage: bool
    in_process: bool = False
    """Whether it strikes the camera's process, while the source goes on."""
    reloads: bool = False
    """Whether it is mended by a reload, which restarts the camera's process."""

    @property
    def restarts(self) -> bool:
        return self.in_process or self.reloads


@contextmanager
def _network(mode: Mode, hang_up: bool, _: Site, camera: SoakCamera, __: random.Random) -> Iterator[None]:
    camera.relay.mode = mode
    if hang_up:
        camera.relay.hang_up()
    yield
    camera.relay.mode = "sound"


@contextmanager
def _refuses_password(site: Site, camera: SoakCamera, rng: random.Random) -> Iterator[None]:
    def refusals() -> int:
        return (site.folder / "daemon.log").read_text().count("the login was refused")

    before = refusals()
    with _network("wrong password", True, site, camera, rng):
        yield
        wait_for(lambda: refusals() > before, "the refusal")  # A reload that came first would mend nothing.
    site.daemon.send_signal(signal.SIGHUP)  # Without a reload, the next login is minutes away.


@contextmanager
def _dies(new_codec: bool, _: Site, camera: SoakCamera, __: random.Random) -> Iterator[None]:
    camera.die()
    yield
    camera.codec = CODECS[CODECS.index(camera.codec) - new_codec]
    camera.start()


@contextmanager
def _changes(name: str, value: object, _: Site, camera: SoakCamera, __: random.Random) -> Iterator[None]:
    usual = getattr(camera, name)
    setattr(camera, name, value)
    yield
    setattr(camera, name, usual)


@contextmanager
def _stamps_missing(_: Site, camera: SoakCamera, __: random.Random) -> Iterator[None]:
    camera.relay.clock_frozen = True
    yield
    camera.relay.clock_frozen = False


@contextmanager
def _stamps_jump(to_wrap: bool, _: Site, camera: SoakCamera, rng: random.Random) -> Iterator[None]:
    camera.relay.set_clock(2**32 - 45_000 if to_wrap else rng.randrange(2**32))
    yield


@contextmanager
def _clock_steps(site: Site, _: SoakCamera, rng: random.Random) -> Iterator[None]:
    site.step_clock(rng.choice((-1, 1)) * rng.choice((3600, YEAR_S)))
    yield
    site.step_clock(0)


@contextmanager
def _signalled(number: int, site: Site, camera: SoakCamera, _: random.Random) -> Iterator[None]:
    os.kill(site.pids()[camera.name], number)
    yield


@contextmanager
def _subscriber_sleeps(site: Site, _: SoakCamera, __: random.Random) -> Iterator[None]:
    site.tail.send_signal(signal.SIGSTOP)
    yield
    site.tail.send_signal(signal.SIGCONT)


FAULTS = {
    "hangs up": Fault(partial(_network, "down", True), outage=True),
    "refuses the password": Fault(_refuses_password, outage=True, reloads=True),
    "accepts and sends nothing": Fault(partial(_network, "silent", True), outage=True),
    "stalls": Fault(partial(_network, "stalled", False), outage=True),
    "sends noise": Fault(partial(_network, "noise", False), outage=True),
    "sends garbage as pictures": Fault(partial(_network, "bad pictures", False), outage=True),
    "dies": Fault(partial(_dies, False), outage=True),
    "changes codec": Fault(partial(_dies, True), outage=True),
    "its process crashes": Fault(partial(_signalled, signal.SIGSEGV), outage=True, in_process=True),
    "its process hangs": Fault(partial(_signalled, signal.SIGSTOP), outage=True, in_process=True),
    "its process is killed": Fault(partial(_signalled, signal.SIGKILL), outage=True, in_process=True),
    "loses a tenth of its packets": Fault(partial(_network, "lossy", False), outage=False),
    "changes size": Fault(partial(_changes, "size", SIZES[1]), outage=False),
    "changes frame rate": Fault(partial(_changes, "fps", FPS // 2), outage=False),
    "its timestamps stand still": Fault(_stamps_missing, outage=False),
    "its timestamps jump": Fault(partial(_stamps_jump, False), outage=False),
    "its timestamps wrap": Fault(partial(_stamps_jump, True), outage=False),
    "the wall clock steps": Fault(_clock_steps, outage=False),
    "a subscriber stops reading": Fault(_subscriber_sleeps, outage=False),
}
