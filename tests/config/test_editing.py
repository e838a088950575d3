"""Saving a camera's setup into a config as people write it."""

import tomllib

import pytest

from streamsr.config import editing
from streamsr.config.camera import CameraConfig
from streamsr.config.settings import Config, load, settings

A, B = [[0, 0], [1, 0], [1, 0.5]], [[0.1, 0.2], [0.9, 0.2], [0.5, 0.8]]
HEAD, TAIL = "# Our site.\n", '\n# The yard.\n[cameras.yard]\nurl = "rtsp://yard.example/"  # Upstairs.\n'
GATE = '[cameras.gate]\nurl = "rtsp://me:${PASSWORD}@gate.example/"  # By the road.\n'
LAYOUTS = {
    "bare": GATE,
    "dotted": f"{GATE}# The drive.\nzones.drive = {A}  # Tarmac.\npoll_s = 1\nzones.old = {A}\n"
    f"masks = [{A}]  # Window.\nvalues.freezer = {{ box = [1, 2, 30, 40], decimals = 1 }}  # Left.\n",
    "tables": f"{GATE}[cameras.gate.zones]\n# The drive.\ndrive = {A}  # Tarmac.\nold = {A}\n\n"
    "[cameras.gate.values.freezer]\nbox = [1, 2, 30, 40]  # Left.\ndecimals = 1\n",
    "inline": f"{GATE}zones = {{ drive = {A}, old = {A} }}  # Both.\nmasks = [\n  {A},\n]\n",
    "one line": '[cameras]\ngate = { url = "rtsp://me:${PASSWORD}@gate.example/" }  # By the road.\n',
    "one dotted": f"{GATE}zones.old = {A}\nmasks.window = {A}\n",
}
SETUPS = {
    "changed": {
        "zones": {"drive": B, "Hof Süd": A},
        "masks": {"mask1": A, "door": B},
        "values": {
            "freezer": {"box": [0.1, 0.1, 0.2, 0.1], "decimals": 1, "unit": "°C"},
            "oven": {"box": [5, 5, 9, 9]},
        },
        "text": False,
    },
    "emptied": {"zones": {}, "masks": {}, "values": {}, "text": None},
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_setup_changes(tmp_path, monkeypatch, layout, setup, newline):
    monkeypatch.setenv("PASSWORD", "hunter2")
    path, text = tmp_path / "streamsr.toml", (HEAD + LAYOUTS[layout] + TAIL).replace("\n", newline)
    path.write_bytes(text.encode())
    before = load(path)
    result = editing.edited(text, "gate", editing.setup_of(before.cameras["gate"]), SETUPS[setup])
    path.write_bytes(result.encode())
    after = load(path)
    assert editing.setup_of(after.cameras["gate"]) == SETUPS[setup]
    assert (after.cameras["yard"], after.cameras["gate"].url) == (before.cameras["yard"], before.cameras["gate"].url)
    comments = [line.partition("#")[2] for line in (text if setup == "changed" else HEAD + GATE + TAIL).splitlines()]
    assert [comment for comment in comments if comment not in result] == []
    assert "hunter2" not in result
    assert result.endswith(TAIL.replace("\n", newline))
    assert newline == "\n" or "\n" not in result.replace("\r\n", "")


def test_a_whole_config_gives_the_same_settings_in_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = settings(
        None, ["clip.mp4", "rtsp://gate.example/"], http="127.0.0.1:9", data_dir="data", min_confidence=0.5
    )
    config.cameras["camera1"] = CameraConfig(url="rtsp://gate.example/", **SETUPS["changed"])
    (tmp_path / "elsewhere").mkdir()
    (path := tmp_path / "elsewhere" / "streamsr.toml").write_text(editing.whole(config), encoding="utf-8")
    cameras = config.cameras | {"clip": CameraConfig(url=str(tmp_path / "clip.mp4"))}
    assert load(path) == config.model_copy(update={"data_dir": tmp_path / "data", "cameras": cameras})
    assert tomllib.loads(editing.whole(Config())) == {}


def test_a_file_keeps_its_mode_and_its_link_and_a_read_only_one_its_text(tmp_path):
    real, link = tmp_path / "real.toml", tmp_path / "link.toml"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    editing.overwrite(link, "new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "new", 0o640)
    real.chmod(0o440)
    with pytest.raises(PermissionError, match="read-only"):
        editing.overwrite(link, "newer")
    assert (real.read_text(), len(list(tmp_path.iterdir()))) == ("new", 2)
