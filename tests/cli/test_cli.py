import json
import os
import pty
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import numpy as np
import pytest

from streamsr.cli.output import show
from streamsr.cli.table import SightingTable
from streamsr.events import TextEvent, envelop
from streamsr.simulate.clips import sign_pictures
from streamsr.simulate.codec import write_clip
from streamsr.worker.children import cores
from tools.rig import PATIENCE_S, wait_for
from tools.rig.clips import encode
from tools.rig.commands import COMMAND, children, complaint, parent, streamsr


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clips") / "[bold]dock.mp4"
    write_clip(path, sign_pictures(["DOCK 7"]))
    return path


def test_read_prints_events_and_goes_on_past_a_bad_file(clip, tmp_path):
    result = streamsr("read", tmp_path / "missing.mp4", clip, "--json")
    assert result.returncode == 1
    assert result.stderr == f"streamsr: {tmp_path}/missing.mp4: No such file or directory\n"
    events = [json.loads(line) for line in result.stdout.splitlines()]
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert (events[0]["type"], events[-1]["type"]) == ("text.new", "text.end")
    assert (events[-1]["camera"], events[-1]["text"]) == ("[bold]dock", "DOCK 7")


def test_the_same_scene_gives_the_same_text_however_it_is_stored(tmp_path):
    pictures = sign_pictures(["GATE 42", "NORTH EXIT"], 9, frames=15)
    files = [
        encode(tmp_path / "turned.mp4", [np.rot90(picture, -1).copy() for picture in pictures], turn=(90, False)),
        encode(tmp_path / "ten bits.mkv", pictures, "libx264", "yuv420p10le"),
        encode(tmp_path / "100% %d entrée.ts", pictures),
        encode(tmp_path / "a:b@c?d=e.avi", pictures),
        encode(tmp_path / "raw.h264", pictures),
    ]
    result = streamsr("read", "--json", *files)
    assert (result.returncode, result.stderr) == (0, "")
    events = [event for event in map(json.loads, result.stdout.splitlines()) if event["type"] == "text.end"]
    assert sorted((event["camera"], event["text"]) for event in events) == sorted(
        (file.stem, text) for file in files for text in ("GATE 42", "NORTH EXIT")
    )


def test_several_files_come_out_in_their_order_whichever_ends_first(clip, tmp_path):
    write_clip(tmp_path / "long.mp4", 6 * sign_pictures(["NORTH EXIT"]))
    result = streamsr("read", tmp_path / "long.mp4", *4 * [clip], "--json")
    events = [json.loads(line) for line in result.stdout.splitlines()]
    assert [event["seq"] for event in events] == list(range(1, 11))
    assert [(event["camera"], event["text"]) for event in events[::2]] == [
        ("long", "NORTH EXIT"),
        *((f"[bold]dock{number}", "DOCK 7") for number in ("", "-2", "-3", "-4")),
    ]


@contextmanager
def reading_pipes(folder, count, *more):
    """Each worker waits at a named pipe that nothing writes to."""
    pipes = [folder / f"pipe{number}" for number in range(count)]
    for pipe in pipes:
        os.mkfifo(pipe)
    command = [*COMMAND, "read", "--json", *pipes, *more]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: len(children(process.pid)) >= count, "a process for each file")
        yield process


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")
def test_files_are_read_at_once_and_a_crash_loses_only_its_own(clip, tmp_path):
    with reading_pipes(tmp_path, cores(), clip) as process:
        for child in children(process.pid):
            os.kill(child, signal.SIGKILL)
        events, complaints = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == 1
    assert complaints.count("the process that was reading it died: Killed\n") == cores()
    assert json.loads(events.splitlines()[-1])["text"] == "DOCK 7"


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")
def test_workers_do_not_outlive_the_command(tmp_path):
    with reading_pipes(tmp_path, cores()) as process:
        workers = children(process.pid)
        process.kill()
    wait_for(lambda: not any(map(parent, workers)), "the workers to end")


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")
def test_a_crash_does_not_show_the_password():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        command = [*COMMAND, "read", f"rtsp://me:SECRET@127.0.0.1:{silent.getsockname()[1]}/"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process, silent.accept()[0]:
            os.kill(*children(process.pid), signal.SIGKILL)
            _, line = process.communicate(timeout=PATIENCE_S)
    assert "died" in line
    assert "SECRET" not in line


def test_ctrl_c_stops_a_long_read_and_ends_its_sightings(tmp_path):
    write_clip(tmp_path / "long.ts", sign_pictures(["DOCK 7"]))
    (tmp_path / "long.ts").write_bytes(2000 * (tmp_path / "long.ts").read_bytes())
    with subprocess.Popen([*COMMAND, "read", "--json", *3 * [tmp_path / "long.ts"]], stdout=subprocess.PIPE) as process:
        first = json.loads(process.stdout.readline())
        process.send_signal(signal.SIGINT)
        last, *others = map(json.loads, process.stdout.readlines())
    assert process.returncode == 130
    assert (last["type"], last["id"]) == ("text.end", first["id"])
    assert last["frame"] < 1999 * 40
    assert [event["type"] for event in others] == len(others) // 2 * ["text.new", "text.end"]


def test_read_shows_progress_on_a_terminal_and_a_table_on_stdout(clip):
    screen, terminal = pty.openpty()
    command, environment = [*COMMAND, "read", clip], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment, text=True) as process:
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as file, suppress(OSError):  # Linux ends a terminal with EIO.
            while chunk := file.read(4096):
                shown += chunk
        table, _ = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == 0
    assert b"[bold]dock" in shown
    assert b"%" in shown
    assert table.count("DOCK 7") == 1
    assert "\x1b" not in table


def test_a_signs_text_is_never_markup_or_a_control_code(capsys):
    event = TextEvent("text.end", "A", "B", 0, 0.0, "[/red] :car: \x1b[2J", 1.0, [[0, 0]] * 4, 5.0, 9)
    message = envelop(event, "gate", datetime.now(UTC), 1)
    table = SightingTable("clip")
    table.add(message)
    table.print()
    show(message, as_json=False)
    assert capsys.readouterr().out.count("[/red] :car: \ufffd[2J") == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["read"], "Missing argument"),
        (["read", "{folder}"], "no video in the folder; files passed over: 1"),
        (["read", "a.mp4", "--csv", "--srt"], "only one of"),
        (["read", "a.mp4", "--kind", "values"], "--csv"),
        (["read", "a.mp4", "b.mp4", "--vtt"], "give one file"),
        (["read", "a.mp4", "b.mp4", "--start", "2027-01-31 14:00"], "give one file"),
        (["read", "a.mp4", "--start", "14:00"], "expected a date and a time"),
        (["read", "a.mp4", "--camera", "a/b"], "cannot be empty, or hold a slash"),
        (["read", "rtsp://me:SECRET@127.0.0.1/", "--data-dir", "{folder}/data"], "is for files and folders"),
        (["read", "a.mp4", "--data-dir", "{folder}/bad.toml"], "cannot use the data folder"),
        (["read", "a.mp4", "--min-confidence", "2"], "--min-confidence"),
        (["run"], "no camera"),
        (["run", "{folder}/absent.mp4"], "absent.mp4: No such file"),
        (["run", "{folder}/bad.toml"], "bad.toml: not a video"),
        (["run", "rstp://me:SECRET@127.0.0.1/"], "unknown kind of URL"),
        (["run", "--config", "{folder}/bad.toml"], "unknown key pubish; did you mean publish?"),
        (["run", "--config", "{folder}/absent.toml"], "absent.toml: No such file"),
        (["run", "a.mp4", "--http", "8470"], "--http: expected HOST:PORT"),
        (["run", "--confg"], "--config"),
        (["demo", "rtsp://me:SECRET@127.0.0.1/"], "unexpected extra argument"),
        (["tail", "5556"], "expected tcp://HOST:PORT"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, arguments, cause):
    (tmp_path / "bad.toml").write_text('pubish = "tcp://127.0.0.1:1"')
    line = complaint(streamsr(*(argument.format(folder=tmp_path) for argument in arguments)))
    assert cause in line
    assert "SECRET" not in line


def test_a_file_whose_name_is_not_unicode_is_read(clip, tmp_path):
    (odd := tmp_path / os.fsdecode(b"\xff.mp4")).write_bytes(clip.read_bytes())
    result = streamsr("read", odd, tmp_path / os.fsdecode(b"\xfe.mp4"))
    assert "DOCK 7" in result.stdout
    assert result.stderr == f"streamsr: {tmp_path}/\ufffd.mp4: No such file or directory\n"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "streamsr", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in result.stdout for name in ("demo", "run", "read", "tail", "models"))
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "av", "numba", "onnxruntime", "cv2", "aiohttp", "pydantic"}
