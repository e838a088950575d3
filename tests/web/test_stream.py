"""The stream of events, over real sockets, from a real journal and outbox."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager, closing
from http.client import HTTPConnection

from streamsr.config.camera import CameraConfig
from streamsr.config.settings import Config
from streamsr.daemon.service import Daemon
from streamsr.daemon.subscribers import MAX_WAITING
from streamsr.events import CameraOffline
from streamsr.journal import index
from streamsr.journal.database import FILE_NAME, read_write
from streamsr.web.server import serve
from tools.rig import PATIENCE_S, free_port

FLOOD, PADDING = 4 * MAX_WAITING, "x" * 4000


class Stream:
    def __init__(self, address, query="", **headers):
        self._connection = HTTPConnection(address, timeout=PATIENCE_S)
        self._connection.connect()
        self._connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        self._connection.request("GET", f"/api/v1/events/stream{query}", headers=headers)
        self._response = self._connection.getresponse()
        assert self._response.headers["Content-Type"] == "text/event-stream"

    def until(self, seq):
        """Returns each event's fields, and hangs up."""
        events, fields = [], {}
        with closing(self._connection):
            while not events or int(events[-1]["id"]) < seq:
                name, _, value = self._response.readline().decode().rstrip("\n").partition(": ")
                if value:
                    fields[name] = value
                elif fields:
                    events, fields = [*events, fields], {}
        return events


def ids(events):
    assert all(json.loads(event["data"])["seq"] == int(event["id"]) for event in events)
    return [int(event["id"]) for event in events]


def with_daemon(folder, work):
    """Runs `work(address, send)` in a thread. `send(camera, count)` publishes events, and gives the last seq."""
    address, cameras = f"127.0.0.1:{free_port()}", {"gate": CameraConfig(url="rtsp://127.0.0.1:1/")}
    daemon, senders = (
        Daemon(lambda: Config(http=address, publish="tcp://127.0.0.1:0", data_dir=folder, cameras=cameras)),
        [],
    )

    class Idle:
        output, started = "", True

        def __init__(self, *_):
            senders.append(daemon._outbox)

        async def run(self, stop):
            await stop.wait()

    @asynccontextmanager
    async def launcher(_):
        yield Idle

    async def publish(camera, count):
        for start in range(0, count, 100):
            senders[0].send(camera, [CameraOffline(PADDING)] * min(100, count - start))
            await senders[0].flush()
        return daemon.latest

    async def main():
        running, loop = asyncio.create_task(daemon.run(serve, launcher)), asyncio.get_running_loop()
        while not senders and not running.done():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        try:
            await asyncio.to_thread(
                work, address, lambda *what: asyncio.run_coroutine_threadsafe(publish(*what), loop).result()
            )
        finally:
            daemon.stop()
            await running

    asyncio.run(main())


def test_a_stream_resumes_with_nothing_missed_and_says_what_has_expired(tmp_path):
    def work(address, send):
        send("gate", 5)
        live, yard = Stream(address), Stream(address, "?camera=yard&since=0")
        assert ids(live.until(send("gate", 2))) == [6, 7]
        send("gate", 600)
        resumed, foreign = Stream(address, "?since=1", **{"Last-Event-ID": "7"}), Stream(address, "?since=99999")
        last = send("yard", 3)
        assert ids(resumed.until(last)) == list(range(8, last + 1))
        assert ids(yard.until(last)) == ids(foreign.until(last)) == [last - 2, last - 1, last]
        with closing(read_write(tmp_path / FILE_NAME)) as db, db:
            index.delete_events(db, 1, last - 2)
        expired, *rest = Stream(address, "?since=0").until(last)
        assert (expired["event"], json.loads(expired["data"]), ids(rest)) == (
            "expired",
            {"expired": last - 2},
            [last - 1, last],
        )

    with_daemon(tmp_path, work)


def test_a_slow_client_holds_nobody_up_and_misses_nothing(tmp_path):
    def work(address, send):
        slow = Stream(address)
        send("gate", FLOOD)  # This is far more than the sockets and the client's queue hold.
        quick = Stream(address)
        assert ids(quick.until(send("gate", 1))) == [FLOOD + 1]
        assert ids(slow.until(FLOOD + 1)) == list(range(1, FLOOD + 2))

    with_daemon(tmp_path, work)
