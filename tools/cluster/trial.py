"""Three nodes, four real streams, a killed node and two partitions: python -m tools.cluster.trial [--record]

It makes its own namespaces, and fails at the first thing that is wrong. --record rewrites docs/scaling.md.
"""

import json
import os
import secrets
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

from tools.cluster import hosts
from tools.cluster.hosts import CAMERAS_HOST, CLUSTER, Host
from tools.pages import DOCS, fill, table
from tools.rig.commands import Daemon, children, complaint, daemon, streamsr, workers
from tools.rig.events import assert_consistent
from tools.soak.camera import SoakCamera, write_clips

BRIEF_S = 7.0


class Trial:
    """A trial runs a cluster in namespaces, and strikes it with faults."""

    def __init__(self, run: Daemon, cameras: list[SoakCamera]) -> None:
        self._run, self._cameras = run, cameras

    def on(self, host: Host) -> list[SoakCamera]:
        return [camera for camera in self._cameras if host.camera_side in camera.relay.watchers()]

    def until(self, condition: Callable[[], object]) -> None:
        def checked() -> object:
            assert all(len(set(camera.relay.watchers())) <= 1 for camera in self._cameras), "a camera is read twice"
            return condition()

        self._run.until(checked)

    def wait(self, seconds: float) -> None:
        until_s = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > until_s)

    def all_read(self) -> None:
        since = len(self._run.events)
        self.until(lambda: len({e["camera"] for e in self._run.events[since:] if e["type"] == "text.new"}) == 4)

    def moves(self, host: Host, blow: Callable[[], None]) -> float:
        """Seconds until all its cameras are online elsewhere."""
        names, since, started_s = (
            sorted(camera.name for camera in self.on(host)),
            len(self._run.events),
            time.monotonic(),
        )
        assert names, "no camera is on that node"

        def told(kind: str) -> list[str]:
            return sorted(event["camera"] for event in self._run.events[since:] if event["type"] == kind)

        blow()
        self.until(lambda: told("camera.online") == names)
        took_s = time.monotonic() - started_s
        self.all_read()
        assert told("camera.offline") == names and not self.on(host)
        return took_s

    def brief_partition(self, host: Host) -> None:
        names, outages = {camera.name for camera in self.on(host)}, len(self._run.of_type("camera.offline"))
        first = {name: len(self._run.of_type("text.new", name)) - 1 for name in names}
        host.cut_off(True)
        self.wait(2)
        since = len(self._run.events)
        self.wait(BRIEF_S - 2)
        assert names and not any(event["camera"] in names for event in self._run.events[since:])
        host.cut_off(False)
        self.all_read()
        self.wait(4)
        for name in names:  # A sign passes every 2 s.
            times = [event["pts"] for event in self._run.of_type("text.new", name)][first[name] :]
            assert max(later - earlier for earlier, later in pairwise(times)) < 3.5, times
        assert len(self._run.of_type("camera.offline")) == outages


def assert_alerted_once(events: list[dict]) -> None:
    """Each sighting has one alert, but for the first after an outage of a text that had alerted before it."""
    alerts = Counter(event["id"] for event in events if event["type"] == "alert")
    assert set(alerts.values()) == {1}
    alerted: defaultdict[str, set[str]] = defaultdict(set)
    excused: defaultdict[str, set[str]] = defaultdict(set)
    for event in events:
        camera = event["camera"]
        if event["type"] == "camera.offline":
            excused[camera] = set(alerted[camera])
        elif event["type"] == "text.new":
            assert event["id"] in alerts or event["text"] in excused[camera], event
            excused[camera].discard(event["text"])
            alerted[camera].add(event["text"])


def trial(folder: Path) -> str:
    hosts.lay_networks()
    os.environ.update(HOME=str(folder), RAY_TMPDIR=str(folder))
    first, second, third = (Host(number, folder) for number in (1, 2, 3))
    first.start(cameras=2)
    write_clips(folder)
    first.await_start()
    for host in (second, third):
        host.start(cameras=2)
    with ExitStack() as stack:
        cameras = [stack.enter_context(SoakCamera(f"cam{k}", folder, CAMERAS_HOST)) for k in range(4)]
        tables = [camera.table for camera in cameras]
        (config := folder / "streamsr.toml").write_text("\n".join([f'cluster = "{CLUSTER}"', "[rules.all]", *tables]))
        for camera in cameras:
            camera.start()
        for host in (second, third):
            host.await_start()
        (folder / "wrong").write_text(secrets.token_hex())
        refusal = complaint(streamsr("run", "--config", config, RAY_AUTH_TOKEN_PATH=str(folder / "wrong")))
        assert "token" in refusal, refusal
        assert "nodes: 3, with room for 6" in streamsr("check", "--config", config).stdout
        run = stack.enter_context(daemon(folder, "--config", config))
        steps = Trial(run, cameras)
        steps.all_read()
        for host in (first, second, third):  # Each node's workers are forks of its one template.
            node = host.node.pid if host is first else children(host.node.pid)[0]
            assert sorted(workers(node)) == [camera.name for camera in steps.on(host)]
        far = steps.on(second)[0].name
        run.until(
            lambda: run.of_type("alert", far) and json.loads(run.get(f"/api/v1/views?camera={far}")[1])["views"][0]
        )
        assert run.get(f"/api/v1/sightings/{run.of_type('alert', far)[0]['id']}/reconstruction.jpg")[0] == 200
        run.until(lambda: run.metric("streamsr_frames_total", camera=far) > 0)

        steps.brief_partition(second)
        rows = [["A node is killed", steps.moves(third, third.kill)]]
        third.start(cameras=2)
        third.await_start()
        rows.append(
            ["A node is cut off, and can still reach its cameras", steps.moves(second, lambda: second.cut_off(True))]
        )
        second.cut_off(False)
        outages = len(run.of_type("camera.offline"))
        steps.until(lambda: second.node.poll() is not None)
        second.start(cameras=2)
        second.await_start()
        steps.wait(BRIEF_S)
        assert len(run.of_type("camera.offline")) == outages
        run.stop()
    assert_consistent(run.events)
    assert_alerted_once(run.events)
    assert run.of_type("passage", far) and run.of_type("value", far)
    written = [path for path in folder.rglob("*") if path.is_file() and path != config and path.suffix != ".yml"]
    assert [path for path in written if b"s3cr" in path.read_bytes()] == []
    assert [host.strays() for host in (first, second, third)] == [0, 0, 0], "an outside address was tried"
    hosts.stray()
    assert first.strays() == 1
    return table(["", "Its cameras are online elsewhere after, s"], rows)


def main() -> None:
    if os.getpid() != 1:
        os.execvp("unshare", hosts.isolated(sys.executable, "-m", "tools.cluster.trial", *sys.argv[1:]))
    folder = tempfile.mkdtemp(prefix="ssr", dir="/tmp")  # Ray's sockets need a short path.
    print(f"The logs are in {folder}", file=sys.stderr)
    result = trial(Path(folder))
    fill(DOCS / "scaling.md", "trial", result) if "--record" in sys.argv else print(result)


if __name__ == "__main__":
    main()
