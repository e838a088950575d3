"""CI builds no image, so this holds the container's files to the program and to each other."""

import re
from pathlib import Path

import yaml

from streamsr.config.settings import load
from tools.rig import free_port
from tools.rig.commands import daemon

ROOT = Path(__file__).parents[1]


def test_all_that_the_image_copies_is_in_its_context():
    copied = [line.split()[1:-1] for line in re.findall(r"(?m)^COPY (?!--from).*", (ROOT / "Dockerfile").read_text())]
    sources = {source for sources in copied for source in sources}
    assert sources == set(re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()))
    assert all((ROOT / source).exists() for source in sources)


def test_the_example_reads_the_test_stream_and_publishes_the_entry_points_ports():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    (camera,) = load(ROOT / "container/config/streamsr.toml").cameras.values()
    assert camera.url == services["test-camera"]["entrypoint"][1]
    bound = re.findall(r"0\.0\.0\.0:(\d+)", (ROOT / "container/start").read_text())
    assert sorted(services["streamsr"]["ports"]) == [f"127.0.0.1:{port}:{port}" for port in sorted(bound)]


def test_a_flag_fixes_the_port_for_replay(tmp_path):
    replay = f"tcp://127.0.0.1:{free_port()}"
    with daemon(tmp_path, f"rtsp://127.0.0.1:{free_port()}/", "--replay", replay) as run:
        run.until(lambda: run.of_type("heartbeat"))
    assert run.of_type("heartbeat")[0]["replay"] == replay
