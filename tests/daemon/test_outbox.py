import asyncio
import json
import socket
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from itertools import islice

import pytest
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st

from streamsr import Subscription
from streamsr.config.settings import JournalConfig
from streamsr.daemon.outbox import PAGE_EVENTS, Outbox
from streamsr.errors import InputError
from streamsr.events import TextEvent, encode, envelop, topic
from streamsr.journal.journal import Journal
from streamsr.journal.thread import JournalThread
from streamsr.transport.sockets import HIGH_WATER_MARK, Sockets
from tools.rig import PATIENCE_S, free_port

SIGHTING = TextEvent("text.new", "A", "B", 812, 32.48, "AB12 CDÉ", 0.97, [[0, 0], [9, 0], [9, 4], [0, 4]], 4.1, 24)
MESSAGE = envelop(SIGHTING, "gate", datetime(2026, 3, 9, 14, 7, 56, 120000, UTC))


class Publisher:
    """This is the daemon's journal, outbox and sockets. Its loop runs only during its calls."""

    def __init__(self, folder, endpoint):
        self._resources = ExitStack()
        self.run = self._resources.enter_context(asyncio.Runner()).run
        self._executor = self._resources.enter_context(ThreadPoolExecutor(1))
        self._journal = self._executor.submit(Journal, folder, JournalConfig()).result()
        self._resources.callback(self.in_journal, Journal.close)
        self.sockets = self._resources.enter_context(closing(Sockets(endpoint, None)))
        self.sent, self._tasks = [], []
        self.outbox = Outbox(JournalThread(self._journal, self._executor), self.sockets, self.sent.append)

    def close(self):
        for task in self._tasks:
            task.cancel()
        self._resources.close()

    def in_journal(self, work):
        return self._executor.submit(work, self._journal).result()

    def store(self, messages):
        """Stores events that no subscriber gets."""
        stored = self.in_journal(lambda journal: journal.append(messages))
        self.outbox.latest = stored[-1]["seq"]
        return stored

    def replay(self, request):
        return self.run(self.outbox.replay(request))

    def during(self, work, each_tick=None):
        """Answers subscribers until `work`, a blocking call, returns."""

        async def answer():
            while True:
                await self.sockets.hello()
                self.outbox.beat({})

        async def serve(pool):
            self._tasks = self._tasks or [asyncio.create_task(one) for one in (answer(), self.outbox.serve_replays())]
            result = asyncio.wrap_future(pool.submit(work))
            async with asyncio.timeout(PATIENCE_S):
                while not (await asyncio.wait([result], timeout=0.05))[0]:
                    if each_tick:
                        each_tick()
                        await self.outbox.flush()
            return result.result()

        return self.run(serve(ThreadPoolExecutor(1)))


def take(messages, count):
    return list(islice(messages, count))


def take_async(messages, count):
    async def impatiently():
        """Most waits are cancelled, which must lose nothing."""
        got = []
        while len(got) < count:
            with suppress(TimeoutError):
                async with asyncio.timeout(0.005):
                    got.append(await anext(messages))
        return got

    return asyncio.run(impatiently())


def subscribe(endpoint, since, warn):
    return Subscription(endpoint, since=since, on_warning=warn)


def expire_all(journal):
    limits, journal.limits = journal.limits, JournalConfig(max_age_days=1e-12)
    while journal.maintain():
        pass
    journal.limits = limits


def test_the_wire_format():
    assert topic(MESSAGE) == b"text.new/gate/"
    assert encode(MESSAGE).isascii()
    assert json.loads(encode(MESSAGE)) == {
        **{"v": 1, "type": "text.new", "seq": None, "time": "2026-03-09T14:07:56.120Z", "camera": "gate"},
        **{"id": "A", "block": "B", "frame": 812, "pts": 32.48, "text": "AB12 CDÉ", "confidence": 0.97},
        **{"polygon": [[0, 0], [9, 0], [9, 4], [0, 4]], "height_px": 4.1, "frames": 24},
        **{"first_seen": 0.0, "last_seen": 0.0},
    }


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{port}", "tcp://localhost:{port}", "ipc://@streamsr-test-{port}"])
@pytest.mark.parametrize("take", [take, take_async])
def test_replay_joins_the_live_events_with_no_gap_or_repeat(tmp_path, address, take):
    endpoint, warnings = address.format(port=free_port()), []
    with closing(Publisher(tmp_path, endpoint)) as daemon, closing(subscribe(endpoint, 7, warnings.append)) as messages:
        sent = daemon.store([MESSAGE] * (2 * PAGE_EVENTS + 50))
        count = len(sent) - 7 + 10
        got = daemon.during(lambda: take(messages, count), lambda: daemon.outbox.send("gate", [SIGHTING]))
    assert got == (sent + daemon.sent)[7 : 7 + count]
    assert warnings == []


def test_a_subscriber_fills_in_what_it_missed(tmp_path):
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    with closing(Publisher(tmp_path, endpoint)) as daemon, closing(subscribe(endpoint, None, pytest.fail)) as messages:

        def publish_one_in_three():
            daemon.store([MESSAGE] * 2)
            daemon.outbox.send("gate", [SIGHTING])

        seqs = [message["seq"] for message in daemon.during(lambda: take(messages, 12), publish_one_in_three)]
    assert seqs == list(range(seqs[0], seqs[0] + 12))


def test_a_subscriber_is_told_what_has_expired_and_of_a_new_journal(tmp_path):
    endpoint, warnings = f"tcp://127.0.0.1:{free_port()}", []
    with closing(subscribe(endpoint, 1, warnings.append)) as messages:
        with closing(Publisher(tmp_path / "old", endpoint)) as daemon:
            daemon.store([MESSAGE] * 4)
            daemon.in_journal(expire_all)
            daemon.store([MESSAGE])
            assert daemon.during(lambda: take(messages, 1))[0]["seq"] == 5
        with closing(Publisher(tmp_path / "new", endpoint)) as daemon:
            daemon.store([MESSAGE])
            assert daemon.during(lambda: take(messages, 1))[0]["seq"] == 1
    assert warnings[0] == "events 2 to 4 have expired from the journal"
    assert "new journal" in warnings[1]


@pytest.mark.parametrize("take", [take, take_async])
def test_a_subscriber_that_is_behind_at_a_restart_gives_up_on_the_old_replay_socket_once(tmp_path, monkeypatch, take):
    monkeypatch.setattr("streamsr.transport.subscriber.REPLAY_TIMEOUT_S", 2.0)
    endpoint, warnings = f"tcp://127.0.0.1:{free_port()}", []
    with subscribe(endpoint, 0, warnings.append) as messages:
        with closing(Publisher(tmp_path, endpoint)) as daemon:
            sent = daemon.store([MESSAGE] * (PAGE_EVENTS + 9))
            got = daemon.during(lambda: take(messages, 1))
            daemon.during(lambda: time.sleep(0.5), lambda: daemon.outbox.beat({}))
        with closing(Publisher(tmp_path, endpoint)) as daemon:
            got += daemon.during(lambda: take(messages, len(sent) - 1), lambda: daemon.outbox.beat({}))
    assert got == sent
    assert len(warnings) == 1


def test_a_subscriber_that_falls_far_behind_holds_nothing_up_and_loses_nothing(tmp_path):
    endpoint, count = f"tcp://127.0.0.1:{free_port()}", 5 * HIGH_WATER_MARK
    with closing(Publisher(tmp_path, endpoint)) as daemon, subscribe(endpoint, 0, pytest.fail) as messages:
        daemon.store([MESSAGE])
        daemon.during(lambda: next(messages))

        async def flood():
            for _ in range(count // 1000):
                daemon.outbox.send("gate", [SIGHTING] * 1000)
                await daemon.outbox.flush()

        daemon.run(flood())
        assert daemon.during(lambda: take(messages, count), lambda: daemon.outbox.beat({})) == daemon.sent


def test_a_path_is_not_taken_from_a_live_socket_or_a_file_but_is_from_a_dead_socket():
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        with socket.socket(socket.AF_UNIX) as dead:
            dead.bind(f"{folder}/events")
        with closing(Sockets(f"ipc://{folder}/events", None)):
            for publish, replay in (
                (f"ipc://{folder}/events", None),
                ("tcp://127.0.0.1:0", f"ipc://{folder}/events.replay"),
            ):
                with pytest.raises(InputError, match="another streamsr"):
                    Sockets(publish, replay)
        with tempfile.NamedTemporaryFile(dir=folder) as file, pytest.raises(InputError, match="not a socket"):
            Sockets(f"ipc://{file.name}", None)


def test_a_disk_that_hangs_holds_up_neither_the_loop_nor_later_events(tmp_path, monkeypatch):
    monkeypatch.setattr("streamsr.daemon.outbox.STALLED_S", 0.2)
    with closing(Publisher(tmp_path, "tcp://127.0.0.1:0")) as daemon:
        disk, append = threading.Event(), Journal.append
        monkeypatch.setattr(
            Journal, "append", lambda *given, **named: disk.wait(PATIENCE_S) and append(*given, **named)
        )

        async def send_two():
            daemon.outbox.send("gate", [SIGHTING])
            first = asyncio.create_task(daemon.outbox.flush())
            await asyncio.sleep(0)
            daemon.outbox.send("gate", [SIGHTING])
            while not daemon.sent and not first.done():  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            fault = daemon.outbox.fault
            disk.set()
            await first
            return fault

        assert daemon.run(send_two()) == "its disk does not answer"
        assert ([message["seq"] for message in daemon.sent], daemon.outbox.fault) == ([None, 1], None)


def test_a_replay_says_what_has_expired(tmp_path):
    with closing(Publisher(tmp_path, "tcp://127.0.0.1:0")) as daemon:
        daemon.store([MESSAGE] * 4)
        daemon.in_journal(expire_all)
        assert daemon.replay(b'{"since": 1}') == ({"latest": 4, "expired": 4}, [])
        (fifth,) = daemon.store([MESSAGE])
        assert daemon.replay(b'{"since": 3}') == ({"latest": 5, "expired": 4}, [encode(fifth).encode()])
        assert daemon.replay(b'{"since": 4}')[0] == {"latest": 5}


def test_any_replay_request_gets_an_answer(tmp_path):
    values = st.recursive(
        st.integers() | st.floats() | st.text() | st.none(), lambda inner: st.lists(inner, max_size=3)
    )
    requests = st.dictionaries(st.sampled_from(["since", "x"]), values).map(lambda one: json.dumps(one).encode())
    with closing(Publisher(tmp_path, "tcp://127.0.0.1:0")) as daemon:
        daemon.store([MESSAGE] * 3)

        @given(st.binary() | requests | st.just(b"[" * 4096))
        @settings(derandomize=True, deadline=None, max_examples=500)
        def answers(request):
            header, events = daemon.replay(request)
            if "error" not in header:
                assert len(events) == max(0, 3 - json.loads(request)["since"])

        answers()


def test_a_bad_replay_request_gets_an_error_and_harms_nothing(tmp_path):
    bad = [b"", b"\xff", b"[]", b'{"since": -1}', b'{"since": "1"}', b'{"since": 99999999999999999999}']
    with closing(Publisher(tmp_path, "tcp://127.0.0.1:0")) as daemon:

        def ask():
            with zmq.Context() as context, context.socket(zmq.REQ) as socket:
                socket.connect(daemon.sockets.replay_endpoint)
                return [socket.send(request) or socket.recv_json() for request in [*bad, b'{"since": 0}']]

        *refusals, answer = daemon.during(ask)
    assert all("error" in refusal for refusal in refusals)
    assert answer == {"latest": 0}
