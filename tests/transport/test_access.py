"""Who may read a daemon's events and metrics."""

import json
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import zmq

from streamsr import InputError, Subscription
from streamsr.transport import keys
from tools.rig import PATIENCE_S, free_port, wait_for
from tools.rig.commands import COMMAND, children, complaint, daemon, streamsr, workers


def nowhere():
    return f"rtsp://127.0.0.1:{free_port()}/"


@pytest.mark.parametrize(
    "line", ['publish = "tcp://*:1"', 'replay = "tcp://[::]:1"', 'http = "0.0.0.0:1"', 'http = "127.0.0.1.example:1"']
)
def test_an_address_off_loopback_needs_keys(tmp_path, line):
    (tmp_path / "streamsr.toml").write_text(line)
    assert "streamsr keys" in complaint(streamsr("run", nowhere(), "--config", tmp_path / "streamsr.toml"))


def test_keys_are_private_and_never_overwritten_or_printed(tmp_path):
    folder = tmp_path / "keys"
    made = streamsr("keys", folder, "desk")
    before = {path: path.read_text() for path in folder.rglob("*") if path.is_file()}
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.rglob("*"))} == {0o600, 0o700}
    assert not any(text.strip() in made.stdout for text in before.values())
    assert "has a key already" in complaint(streamsr("keys", folder, "desk"))
    assert "name" in complaint(streamsr("keys", folder, "../desk"))
    assert streamsr("keys", folder, "van").returncode == 0
    assert all(path.read_text() == text for path, text in before.items())
    assert len(keys.load_server(folder).clients) == 2


@pytest.mark.parametrize("text", ["", "#" * 40, "short"])
def test_a_spoilt_key_is_named(tmp_path, text):
    keys.make(tmp_path, ["desk"])
    (tmp_path / "clients" / "desk.pub").write_text(text)
    with pytest.raises(InputError, match=r"desk\.pub: not a key"):
        keys.load_server(tmp_path)
    with pytest.raises(InputError, match="not a client's key"):
        Subscription(key=tmp_path / "server.key")


def test_only_listed_clients_get_in(tmp_path):
    folder = tmp_path / "keys"
    desk, gone = keys.make(folder, ["desk", "gone"])
    (stranger,) = keys.make(tmp_path / "other", ["stranger"])
    token = (folder / "http.token").read_text().strip()
    with daemon(tmp_path, nowhere(), "--keys-dir", folder) as run:

        def first(key, **more):
            with Subscription(run.endpoint, since=0, key=key, on_warning=refuse, **more) as events:
                return next(events)

        def refuse(warning):
            raise InputError(warning)

        assert first(gone)["seq"] == first(desk)["seq"] == 1
        (folder / "clients" / "gone.pub").unlink()
        (late,) = keys.make(folder, ["late"])
        run.process.send_signal(signal.SIGHUP)
        run.until(lambda: run.logged("reloaded"))
        assert first(late)["type"] == "camera.offline"
        for key, cause in ((gone, "refuses this key"), (None, "may need a key"), (stranger, "for another daemon")):
            with pytest.raises(InputError, match=cause):
                first(key)
        assert "refuses this key" in complaint(streamsr("tail", run.endpoint, "--key", gone))

        with Subscription(run.endpoint, key=desk, heartbeats=True) as events:
            replay = next(events)["replay"]
        for key, answered in ((None, False), (gone, False), (desk, True)):
            with zmq.Context() as context, context.socket(zmq.DEALER) as asker:
                asker.linger = 0
                for name, value in json.loads(key.read_text()).items() if key else ():
                    setattr(asker, f"curve_{name.replace('_', '')}", value.encode())
                asker.connect(replay)
                asker.send_multipart([b"", b'{"since": 0}'])
                assert bool(asker.poll(1000 * (PATIENCE_S if answered else 1))) == answered

        for path in ("/metrics", "/healthz"):
            shown = ("", "Bearer", "Bearer é", f"Bearer {token}x", f"Basic {token}", f"Bearer {token}")
            assert [run.get(path, Authorization=one)[0] for one in shown] == [401] * 5 + [200]
        with socket.create_connection(("127.0.0.1", int(run.http.rpartition(":")[2]))) as malformed:
            malformed.sendall(f"GET / HTTP/1.1\r\nAuthorization : Bearer {token}\0\r\n\r\n".encode())
            assert b" 400 " in malformed.recv(100)
        run.stop()
    assert run.events == []  # This subscriber has no key.
    assert token not in run.log()


@pytest.mark.parametrize("command", [["read"], ["run", "--publish", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0"]])
@pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")
def test_a_url_on_the_command_line_is_in_no_processs_arguments(command):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"rtsp://me:SECRET@127.0.0.1:{silent.getsockname()[1]}/?token=SECRET"
        with subprocess.Popen([*COMMAND, *command, url]) as process:
            try:
                wait_for(lambda: (workers if command[0] == "run" else children)(process.pid), "a worker")
                pids = process.pid, *children(process.pid), *workers(process.pid).values()
                assert not any(b"SECRET" in Path(f"/proc/{pid}/cmdline").read_bytes() for pid in pids)
            finally:
                process.kill()
