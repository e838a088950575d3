"""Machines on one machine: network namespaces that have no route out.

This process is the first host. The nodes share one network, and reach the cameras by another.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tools.rig import wait_for
from tools.rig.commands import COMMAND

CLUSTER, CAMERAS_HOST = "10.77.0.1:6379", "10.78.0.1"
_ALONE = "--pid", "--fork", "--kill-child", "--mount-proc"


def isolated(*command: str) -> list[str]:
    """All that it starts ends with it."""
    return ["unshare", "--map-root-user", "--net", *_ALONE, *command]


def can_isolate() -> bool:
    links = "ip link add one type veth peer name other && ip link add both type bridge"
    return bool(shutil.which("unshare")) and subprocess.run(isolated("sh", "-c", links)).returncode == 0


def lay_networks() -> None:
    if os.getpid() != 1 or [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))]:
        sys.exit("this runs only in a namespace of its own")
    _ip(os.getpid(), "link set lo up")
    for net in (77, 78):
        _ip(
            os.getpid(),
            f"link add net{net} type bridge",
            f"addr add 10.{net}.0.1/24 dev net{net}",
            f"link set net{net} up",
        )


class Host:
    """A host is a network namespace that stands in for a node."""

    def __init__(self, number: int, folder: Path) -> None:
        self.number, self.camera_side, self._log = number, f"10.78.0.{number}", folder / f"node{number}.log"
        self.pid, self.node = os.getpid(), None
        if number > 1:
            self._holder = subprocess.Popen(["unshare", "--net", "sleep", "infinity"])
            self.pid = self._holder.pid
            wait_for(lambda: os.readlink(f"/proc/{self.pid}/ns/net") != os.readlink("/proc/self/ns/net"), "a namespace")
            for net in (77, 78):
                port = f"port{net}-{number}"
                _ip(
                    os.getpid(),
                    f"link add {port} type veth peer name to{net} netns {self.pid}",
                    f"link set {port} master net{net} up",
                )
                _ip(self.pid, f"addr add 10.{net}.0.{number}/24 dev to{net}", f"link set to{net} up", "link set lo up")

    def start(self, cameras: int) -> None:
        """The first shares its process ids and its files with the daemon, as one machine does."""
        apart = []
        if self.number > 1:
            disk = tempfile.mkdtemp(dir=self._log.parent)
            apart = ["nsenter", f"--net=/proc/{self.pid}/ns/net", "unshare", *_ALONE]
            apart += ["sh", "-c", 'mount --bind "$0" "$RAY_TMPDIR/ray" && exec "$@"', disk]
        command = [*apart, *COMMAND, "node", CLUSTER, "--address", f"10.77.0.{self.number}", "--cameras", str(cameras)]
        with self._log.open("wb") as log:
            self.node = subprocess.Popen(command, stdout=log, stderr=log)

    def await_start(self) -> None:
        wait_for(lambda: "ready, with room" in self._log.read_text() or self.node.poll() is not None, "a node")
        assert self.node.poll() is None, self._log.read_text()

    def kill(self) -> None:
        self.node.send_signal(signal.SIGKILL)
        self.node.wait()

    def cut_off(self, cut: bool) -> None:
        """From the other nodes, and not from the cameras. Packets vanish without a word."""
        _ip(os.getpid(), f"link set port77-{self.number} {'nomaster' if cut else 'master net77'}")

    def strays(self) -> int:
        """How many times anything here has tried an address beyond our two networks."""
        names, counts = (line.split() for line in Path(f"/proc/{self.pid}/net/snmp").read_text().splitlines()[:2])
        return int(counts[names.index("OutNoRoutes")])


def stray() -> None:
    """To show that it is counted. The address is one kept for examples, and there is no route to it."""
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect(("192.0.2.1", 9))


def _ip(pid: int, *lines: str) -> None:
    command = ["nsenter", f"--net=/proc/{pid}/ns/net", "ip", "-batch", "-"]
    subprocess.run(command, input="\n".join(lines), text=True, check=True)
