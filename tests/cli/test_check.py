from streamsr.simulate.clips import sign_pictures
from tools.rig import free_port
from tools.rig.commands import complaint, streamsr
from tools.rig.rtsp import RtspCamera


def test_check_says_what_to_fix_and_changes_nothing(tmp_path):
    camera, config = RtspCamera(tmp_path), tmp_path / "streamsr.toml"
    head = 'data_dir = "data"\nhttp = "127.0.0.1:0"\npublish = "tcp://127.0.0.1:0"\n'
    head += f'[cameras.good]\nurl = "{camera.url()}"\n'
    cameras = {
        "password": (camera.url("s3cr-wrong"), "check the user name and password"),
        "hash": (camera.url("s3cr#pw"), "percent-encode"),
        "path": (camera.url() + "-2", "check the path"),
        "down": (f"rtsp://127.0.0.1:{free_port()}/?token=s3cr", "nothing listens there"),
        "file": ("gone.mp4", "No such file"),
        "zone": (camera.url(), "lies outside the 320x240 picture"),
    }
    with camera.running(sign_pictures(["GATE 42"], height_px=9, frames=25)):
        config.write_text(head)
        good = streamsr("check", "--config", config)
        tables = "".join(f'[cameras.{name}]\nurl = "{url}"\n' for name, (url, _) in cameras.items())
        config.write_text(head + tables + "zones.far = [[900, 900], [990, 900], [990, 990]]")
        bad = streamsr("check", "--config", config, "--http", f"127.0.0.1:{camera.port}")
    assert (good.returncode, bad.returncode) == (0, 1)
    assert "gives 320x240" in good.stdout
    fixes = dict(
        line.removeprefix("FIX  ").split(": ", 1) for line in bad.stdout.splitlines() if line.startswith("FIX")
    )
    assert "already in use" in fixes.pop("addresses")
    assert {name: cameras[name.split()[1]][1] in fix for name, fix in fixes.items()} == {
        f"camera {n}": True for n in cameras
    }
    assert "s3cr" not in good.stdout + bad.stdout + bad.stderr
    assert not (tmp_path / "data").exists()
    assert "no camera" in complaint(streamsr("check"))
