import asyncio
import json
import resource
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from itertools import islice

import pytest
import zmq

from streamsr.config import JournalConfig
from streamsr.deliver.follow import follow
from streamsr.deliver.journal import FILE_NAME, FORMAT, Journal
from streamsr.deliver.outbox import PAGE_EVENTS, Outbox
from streamsr.deliver.sockets import Sockets
from streamsr.errors import InputError
from streamsr.events import TextEvent, encode, envelop, topic
from tests.rig import PATIENCE_S, free_port

SIGHTING = TextEvent("text.new", "A", "B", 812, 32.48, "AB12 CDÉ", 0.97, [[0, 0], [9, 0], [9, 4], [0, 4]], 4.1, 24)
MESSAGE = envelop(SIGHTING, "gate", datetime(2026, 3, 9, 14, 7, 56, 120000, UTC))
DAY_S = 86400


def journal_in(folder, **limits):
    return closing(Journal(folder, JournalConfig(**limits)))


def prune(journal, now_s):
    while journal.prune(now_s):
        pass
    return [json.loads(body)["seq"] for body in journal.after(0, 10**6)]


class Publisher:
    """The daemon's delivery, with a follower in a thread."""

    def __init__(self, folder, endpoint):
        self._resources = ExitStack()
        self.journal = self._resources.enter_context(journal_in(folder))
        self.sockets = self._resources.enter_context(closing(Sockets(endpoint, None)))
        self.outbox = Outbox(self.journal, self.sockets)

    def close(self):
        self._resources.close()

    def during(self, work, each_tick=None):
        """Answers subscribers until `work`, a blocking call, returns."""

        async def answer():
            while True:
                await self.sockets.hello()
                self.outbox.beat({})

        async def serve(pool):
            tasks = [asyncio.create_task(chore) for chore in (answer(), self.outbox.serve_replays())]
            result = asyncio.wrap_future(pool.submit(work))
            async with asyncio.timeout(PATIENCE_S):
                while not (await asyncio.wait([result], timeout=0.05))[0]:
                    if each_tick:
                        each_tick()
            for task in tasks:
                task.cancel()
            return result.result()

        return asyncio.run(serve(ThreadPoolExecutor(1)))


def take(messages, count):
    return list(islice((message for message in messages if message["type"] != "heartbeat"), count))


def test_the_wire_format():
    assert topic(MESSAGE) == b"text.new/gate/"
    assert encode(MESSAGE).isascii()
    assert json.loads(encode(MESSAGE)) == {
        **{"v": 1, "type": "text.new", "seq": None, "time": "2026-03-09T14:07:56.120Z", "camera": "gate"},
        **{"id": "A", "block": "B", "frame": 812, "pts": 32.48, "text": "AB12 CDÉ", "confidence": 0.97},
        **{"polygon": [[0, 0], [9, 0], [9, 4], [0, 4]], "height_px": 4.1, "frames": 24},
    }


def test_seq_goes_on_after_a_restart_even_when_all_has_expired(tmp_path):
    with journal_in(tmp_path) as journal:
        assert [message["seq"] for message in journal.append([MESSAGE] * 2, now_s=0)] == [1, 2]
        journal.append([MESSAGE], now_s=10 * DAY_S)
        assert prune(journal, 31 * DAY_S) == [3]
        assert prune(journal, 41 * DAY_S) == []
    with journal_in(tmp_path) as journal:
        assert journal.latest == 3
        assert journal.append([MESSAGE], now_s=0)[0]["seq"] == 4


def test_the_journal_is_bounded_by_size(tmp_path):
    with journal_in(tmp_path, max_size_mb=0.3) as journal:
        for _ in range(20):
            journal.append([MESSAGE] * 250, now_s=0)
            kept = prune(journal, 0)
    assert kept == list(range(kept[0], 5001))
    assert len(kept) > 500
    assert (tmp_path / FILE_NAME).stat().st_size < 0.45e6


def test_the_folder_is_private_and_has_one_owner(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir(0o755)
    with journal_in(folder):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
        with pytest.raises(InputError, match="another streamsr"):
            journal_in(folder)


def test_a_newer_or_damaged_journal_is_refused_untouched(tmp_path):
    path = tmp_path / FILE_NAME
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    for content, cause in [(path.read_bytes(), "upgrade"), (b"junk" * 2000, "not a database")]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            journal_in(tmp_path)
        assert path.read_bytes() == content


def test_an_event_that_cannot_be_stored_has_no_seq_and_leaves_no_gap(tmp_path):
    async def send_thrice(outbox):
        sent = outbox.send("gate", [SIGHTING])
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        with ExitStack() as stack:
            stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
            resource.setrlimit(resource.RLIMIT_FSIZE, ((tmp_path / f"{FILE_NAME}-wal").stat().st_size, limits[1]))
            sent += outbox.send("gate", [SIGHTING])
        return sent + outbox.send("gate", [SIGHTING])

    with closing(Publisher(tmp_path, "tcp://127.0.0.1:0")) as daemon:
        assert [message["seq"] for message in asyncio.run(send_thrice(daemon.outbox))] == [1, None, 2]


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{port}", "tcp://localhost:{port}", "ipc://@streamsr-test-{port}"])
def test_replay_joins_the_live_events_with_no_gap_or_repeat(tmp_path, address):
    endpoint, warnings = address.format(port=free_port()), []
    with closing(Publisher(tmp_path, endpoint)) as daemon, closing(follow(endpoint, 7, warnings.append)) as messages:
        sent = daemon.journal.append([MESSAGE] * (2 * PAGE_EVENTS + 50), now_s=0)
        count = len(sent) - 7 + 10
        got = daemon.during(lambda: take(messages, count), lambda: sent.extend(daemon.outbox.send("gate", [SIGHTING])))
    assert got == sent[7 : 7 + count]
    assert warnings == []


def test_a_follower_fills_in_what_it_missed(tmp_path):
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    with closing(Publisher(tmp_path, endpoint)) as daemon, closing(follow(endpoint, None, pytest.fail)) as messages:

        def publish_one_in_three():
            daemon.journal.append([MESSAGE] * 2, now_s=0)
            daemon.outbox.send("gate", [SIGHTING])

        seqs = [message["seq"] for message in daemon.during(lambda: take(messages, 12), publish_one_in_three)]
    assert seqs == list(range(seqs[0], seqs[0] + 12))


def test_a_follower_is_told_what_has_expired_and_of_a_new_journal(tmp_path):
    endpoint, warnings = f"tcp://127.0.0.1:{free_port()}", []
    with closing(follow(endpoint, 1, warnings.append)) as messages:
        with closing(Publisher(tmp_path / "old", endpoint)) as daemon:
            daemon.journal.append([MESSAGE] * 4, now_s=0)
            daemon.journal.append([MESSAGE], now_s=40 * DAY_S)
            prune(daemon.journal, 40 * DAY_S)
            assert daemon.during(lambda: take(messages, 1))[0]["seq"] == 5
        with closing(Publisher(tmp_path / "new", endpoint)) as daemon:
            daemon.journal.append([MESSAGE], now_s=0)
            assert daemon.during(lambda: take(messages, 1))[0]["seq"] == 1
    assert warnings[0] == "events 2 to 4 have expired from the journal"
    assert "new journal" in warnings[1]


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
