"""The HTTP API of a real daemon."""

import csv
import io
import json
import re
import subprocess
import tomllib
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import pytest
from PIL import Image

from streamsr.config.settings import load
from tests.web.site import FILLERS, call, secret_in
from tools.rig import PATIENCE_S, free_port, wait_for
from tools.rig.commands import COMMAND, daemon

DOCS = (Path(__file__).parents[2] / "docs" / "http.md").read_text(encoding="utf-8")
TRIANGLE = [[0.1, 0.2], [0.9, 0.2], [0.5, 0.8]]


def test_every_answer_is_as_it_is_described(run):
    document = call(run, "/openapi.json")[1]
    queries = {"/views": "?camera=gate&camera=lab", "/values/series": "?camera=lab&name=freezer"}
    subjects = {"sightings": "van", "passages": "trip", "alerts": "2"}
    for path, methods in document["paths"].items():
        assert re.sub(r"\{\w+\}", "", path.split("/")[-1]).split(".")[0] in DOCS
        if "get" in methods and path != "/events/stream":
            filled = path.format(id=subjects.get(path.split("/")[1]), camera="lab") + queries.get(path, "")
            status, answer = call(run, filled)
            assert status == 200, (path, answer)
            ((kind, content),) = methods["get"]["responses"]["200"]["content"].items()
            if "schema" in content:
                jsonschema.validate(answer, content["schema"] | {"components": document["components"]})
            elif kind == "image/jpeg":
                assert Image.open(io.BytesIO(answer)).format == "JPEG"


def test_the_examples_in_the_docs_work_with_curl(run, folder, tmp_path):
    examples = "".join(re.findall(r"(?s)```sh\n(.*?)```", DOCS)).replace("\\\n", "").splitlines()
    script = "\n".join(line for line in examples if "/events/stream" not in line and "/setup" not in line)
    for name, ours in {
        "127.0.0.1:8470": run.http,
        "$ID": "van",
        "~/.local/share/streamsr": str(folder / "data"),
    }.items():
        script = script.replace(name, ours)
    result = subprocess.run(
        ["bash", "-ec", script.replace("curl ", "curl -sS --fail ")],
        cwd=tmp_path,
        capture_output=True,
        timeout=PATIENCE_S,
    )
    assert (result.returncode, result.stderr) == (0, b"")
    assert call(run, "/sightings/van")[1]["original"] == "KX65 PRT"
    assert "original" not in call(run, "/sightings/van/correction", {"text": ""}, secret_in(folder))[1]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("sightings?camra=gate", "camra: unknown; this takes"),
        ("sightings?limit=0", "limit: "),
        ("sightings?since=yesterday", "since: expected a time"),
        ("sightings?cursor=%ff", "cursor: "),
        ("sightings?text=%00", "printable"),
        ("alerts?zone=yard", "only for passages"),
        ("values?rule=vans", "rule: "),
        ("views?camera=gate&box=1", "box"),
        ("events/stream?since=-1", "since: "),
    ],
)
def test_bad_input_is_refused_with_its_cause(run, query, cause):
    status, answer = call(run, f"/{query}")
    assert (status, cause in answer.decode()) == (400, True), answer


def test_an_export_has_all_that_matches_and_numbers_stay_numbers(run):
    def rows(path):
        return list(csv.DictReader(io.StringIO(call(run, path)[1].decode("utf-8-sig"))))

    assert len(rows("/alerts.csv?rule=lots")) == FILLERS
    assert [row["value"] for row in rows("/values.csv?rule=thawing")] == ["-19.0", "", "-7.4", "-18.5", "-21.0"]
    assert [(row["time"], row["file"]) for row in rows("/sightings.csv?camera=tape")] == [("", "tapes/1.mp4")]


def test_the_proof_names_the_text_the_camera_and_the_time(run):
    caption = Image.open(io.BytesIO(call(run, "/passages/trip/proof.jpg")[1])).info["comment"].decode()
    assert re.match(r"KX65 PRT\nCamera: dock\nTime: \d{4}-\d\d-\d\d \d\d:\d\d:\d\d", caption)
    assert [
        call(run, f"/{path}.jpg")[0] for path in ("sightings/n1/scene", "sightings/no/proof", "alerts/x/proof")
    ] == [404] * 3


def test_a_change_needs_a_secret_that_only_the_owner_can_read(run, folder):
    file, config, old = folder / "data" / "owner.secret", (folder / "streamsr.toml").read_bytes(), secret_in(folder)
    changes = {"/sightings/n1/correction": {"text": "X"}, "/cameras/lab/setup": call(run, "/cameras/lab/setup")[1]}
    assert file.stat().st_mode & 0o777 == 0o600
    for path, body in changes.items():
        assert [call(run, path, body, secret)[0] for secret in (None, old[:-1], "é")] == [403] * 3
        assert call(run, path, body, old, Origin="http://127.0.0.1:1")[0] == 403
        assert call(run, path, body, old, **{"Sec-Fetch-Site": "same-site"})[0] == 403
    file.chmod(0o644)
    assert call(run, "/sightings/n1/correction", {"text": "X"}, old)[0] == 403
    assert secret_in(folder) != old
    assert ((folder / "streamsr.toml").read_bytes(), call(run, "/sightings/n1")[1]["text"]) == (config, "LOT 001")
    assert secret_in(folder) not in run.log() + json.dumps(call(run, "/state")[1])


def test_a_setup_that_would_not_start_is_refused_and_the_file_is_left(run, folder):
    config, setup = (folder / "streamsr.toml").read_bytes(), call(run, "/cameras/lab/setup")[1]
    for change, cause in (({"values": {}}, "freezer"), ({"zones": {"flat": [[0, 0], [1, 1], [0.5, 0.5]]}}, "one line")):
        status, answer = call(run, "/cameras/lab/setup", setup | change, secret_in(folder))
        assert (status, cause in answer.decode()) == (400, True), answer
    assert call(run, "/cameras/nowhere/setup", setup, secret_in(folder))[0] == 404
    assert (folder / "streamsr.toml").read_bytes() == config


def test_with_no_file_or_a_read_only_one_a_setup_is_used_and_a_whole_config_is_given(tmp_path):
    url, path = f"rtsp://127.0.0.1:{free_port()}/", tmp_path / "streamsr.toml"
    setup = {"zones": {"drive": TRIANGLE}, "masks": {"door": TRIANGLE}, "values": {}, "text": True}
    with daemon(tmp_path, url) as run:
        run.until(lambda: run.of_type("camera.offline"))
        answer = call(run, "/cameras/camera1/setup", setup, secret_in(tmp_path))[1]
        assert (answer["saved"], "streamsr run --config streamsr.toml" in answer["message"]) == (False, True)
        assert call(run, "/cameras/camera1/setup")[1] == setup
        run.stop()
    path.write_text("# Mine.\n" + answer["config"])
    path.chmod(0o444)
    with daemon(tmp_path, "--config", path) as run:
        run.until(lambda: run.of_type("camera.offline"))
        assert call(run, "/cameras/camera1/setup")[1] == setup
        for zones in ({"lawn": TRIANGLE}, {"path": TRIANGLE}):
            answer = call(run, "/cameras/camera1/setup", setup | {"zones": zones}, secret_in(tmp_path))[1]
            assert (answer["saved"], "read-only" in answer["message"]) == (False, True)
        assert answer["config"].startswith("# Mine.") and "lawn" not in answer["config"]
        assert list(load(path).cameras["camera1"].zones) == ["drive"]
        path.chmod(0o644)
        assert call(run, "/cameras/camera1/setup", setup | {"zones": zones}, secret_in(tmp_path))[1]["saved"]
        assert path.read_text() == answer["config"]
        path.write_text(broken := "[cameras.camera1")
        answer = call(run, "/cameras/camera1/setup", setup | {"masks": {"gap": TRIANGLE}}, secret_in(tmp_path))[1]
        assert (answer["saved"], "not valid TOML" in answer["message"], path.read_text()) == (False, True, broken)
        assert tomllib.loads(answer["config"])["cameras"]["camera1"]["masks"] == {"gap": TRIANGLE}


def test_the_demo_takes_a_setup_too(tmp_path):
    run = SimpleNamespace(http=f"127.0.0.1:{free_port()}")
    setup = {"zones": {}, "masks": {"door": TRIANGLE}, "values": {}, "text": True}
    command = [*COMMAND, "demo", "--publish", "tcp://127.0.0.1:0", "--http", run.http, "--data-dir", tmp_path / "data"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as demo:
        try:
            demo.stdout.readline()
            answer = call(run, "/cameras/demo/setup", setup, secret_in(tmp_path))[1]
            wait_for(
                lambda: (view := call(run, "/views?camera=demo")[1]["views"][0]) and view["setup"] == setup, "a view"
            )
        finally:
            demo.terminate()
    (tmp_path / "streamsr.toml").write_text(answer["config"])
    assert load(tmp_path / "streamsr.toml").cameras["demo"].masks == setup["masks"]
