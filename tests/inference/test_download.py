import hashlib
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler

import numpy as np
import onnxruntime
import pytest
import trustme
import yaml

from streamsr.errors import InputError
from streamsr.inference import download
from streamsr.inference.download import DETECTOR, DETECTOR_FILE, MODEL_FILE, RECOGNIZER, SETTINGS_FILE
from streamsr.inference.ppocr import PPOCR, load_ppocr
from tools.rig import free_port, web
from tools.rig.commands import complaint, streamsr


class Hub:
    """This stands in for the hub. It serves small files, and keeps each request's path and headers."""

    def __init__(self, root):
        self.root, self.requests, self.cuts, self.url = root, [], 0, ""
        self.file(RECOGNIZER, SETTINGS_FILE).write_text("PostProcess: {character_dict: [a, b]}")
        self.file(RECOGNIZER).write_bytes(b"recognizer")
        self.file(DETECTOR).write_bytes(b"detector")
        self.pins = self.pin(RECOGNIZER), self.pin(DETECTOR)

    def file(self, model, name=MODEL_FILE):
        folder = self.root / model.repository / "resolve" / model.revision
        folder.mkdir(parents=True, exist_ok=True)
        return folder / name

    def pin(self, model):
        return replace(model, sha256=hashlib.sha256(self.file(model).read_bytes()).hexdigest())

    def pull(self):
        return download.pull(*self.pins)

    def failure(self):
        with pytest.raises(InputError) as caught:
            self.pull()
        return str(caught.value)


class Handler(SimpleHTTPRequestHandler):
    def __init__(self, hub, *arguments):
        self.hub = hub
        super().__init__(*arguments, directory=hub.root)

    def do_GET(self):
        if self.path.startswith("/storage/"):
            self.path = self.path.removeprefix("/storage")
            return super().do_GET()
        # Like the real hub, this redirects each download to where the file is stored.
        self.hub.requests.append((self.path, self.headers))
        self.send_response(302)
        self.send_header("Location", f"/storage{self.path}")
        self.end_headers()

    def copyfile(self, source, output):
        output.write(source.read(3 if self.hub.cuts else -1))
        self.hub.cuts = max(self.hub.cuts - 1, 0)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """`HF_ENDPOINT` names the stand-in, the cache starts empty, and retries do not wait."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("STREAMSR_PPOCR")
    monkeypatch.setattr(time, "sleep", lambda _: None)
    hub = Hub(tmp_path / "hub")
    with web.serve(partial(Handler, hub)) as hub.url:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        yield hub


def cached():
    """Gives every file and folder that is in streamsr's cache."""
    return {path.name for path in download.cache_folder().parent.rglob("*")}


WITHOUT_DETECTOR = {"ppocr-b8f84f0b", MODEL_FILE, SETTINGS_FILE}


def test_pulled_nets_are_found_and_the_reader_loads(hub, ppocr_model):
    characters = onnxruntime.InferenceSession(ppocr_model).get_modelmeta().custom_metadata_map["character"]
    settings = {"PostProcess": {"name": "CTCLabelDecode", "character_dict": characters.splitlines()}}
    hub.file(RECOGNIZER, SETTINGS_FILE).write_bytes(
        yaml.dump(settings, None, yaml.CDumper, allow_unicode=True, encoding="utf8")
    )
    shutil.copy(ppocr_model, hub.file(RECOGNIZER))
    shutil.copy(detector := download.detector_beside(ppocr_model), hub.file(DETECTOR))
    assert download.find() is None
    folder = download.pull(hub.pin(RECOGNIZER), hub.pin(DETECTOR))
    assert download.find() == folder
    assert isinstance(load_ppocr(folder), PPOCR)
    assert download.detector_beside(folder).read_bytes() == detector.read_bytes()
    assert cached() == WITHOUT_DETECTOR | {DETECTOR_FILE}


@pytest.mark.parametrize(("name", "requests"), [(MODEL_FILE, 2), (SETTINGS_FILE, 2), (DETECTOR_FILE, 1)])
def test_only_a_damaged_net_is_pulled_again(hub, name, requests):
    file = hub.pull() / name
    sound = file.read_bytes()
    hub.requests.clear()
    hub.pull()
    assert hub.requests == []
    file.write_bytes(b"cut")
    hub.pull()
    assert (file.read_bytes(), len(hub.requests)) == (sound, requests)


def test_a_folder_without_a_detector_is_found_and_gains_only_that(hub):
    folder = download.cache_folder().with_name("ppocr-b8f84f0b")
    shutil.copytree(hub.file(RECOGNIZER).parent, folder)
    assert (download.find(), download.detector_beside(folder)) == (folder, None)
    assert download.detector_beside(hub.pull()) == folder / DETECTOR_FILE
    assert [path for path, _ in hub.requests] == [f"/{DETECTOR.repository}/resolve/{DETECTOR.revision}/{MODEL_FILE}"]


def test_only_the_recognizer_of_the_known_name_has_a_detector_beside_it(tmp_path):
    recognizer, detector = tmp_path / "PP-OCRv6_rec_small.onnx", tmp_path / "PP-OCRv6_det_small.onnx"
    assert download.detector_beside(recognizer) is None
    for file in (recognizer, detector, tmp_path / "other.onnx"):
        file.touch()
    assert download.detector_beside(recognizer) == detector
    assert download.detector_beside(tmp_path / "other.onnx") is None


@pytest.mark.parametrize(("content", "cause"), [(None, "HTTP 404"), (b"other", "SHA-256")])
def test_the_recognizer_is_kept_when_only_the_detector_fails(hub, content, cause):
    hub.file(DETECTOR).write_bytes(content) if content else hub.file(DETECTOR).unlink()
    message = hub.failure()
    assert message.startswith(f"the second reader is kept in {download.find()}, but its detector failed")
    assert cause in message
    assert cached() == WITHOUT_DETECTOR


def test_the_command_discards_the_wrong_model_and_tells_the_hub_nothing_of_the_user(hub, tmp_path):
    home = tmp_path / "hf-home"
    result = streamsr("models", "pull", HF_TOKEN="hf_SECRET", HF_HOME=str(home), HF_HUB_DISABLE_TELEMETRY="0")
    assert RECOGNIZER.sha256 in complaint(result)
    assert (cached(), home.exists()) == (set(), False)
    assert [path.rpartition("/")[2] for path, _ in hub.requests] == [SETTINGS_FILE, MODEL_FILE]
    for _, headers in hub.requests:
        assert "SECRET" not in str(headers)
        assert ";" not in headers["User-Agent"]


def test_a_missing_file_fails_the_pull(hub):
    hub.file(RECOGNIZER).unlink()
    assert hub.failure().startswith(f"cannot download inference.onnx from {hub.url}: HTTP 404")
    assert cached() == set()


def test_a_sign_in_page_is_not_taken_for_the_settings(hub):
    hub.file(RECOGNIZER, SETTINGS_FILE).write_text("<html>Sign in</html>")
    assert "inference.yml lists no characters" in hub.failure()
    assert cached() == set()


def test_a_cut_transfer_is_tried_again_but_not_for_ever(hub):
    hub.cuts = 100
    assert "closed connection" in hub.failure()
    assert cached() == set()
    hub.cuts = 2
    assert (hub.pull() / MODEL_FILE).read_bytes() == b"recognizer"


def test_a_file_past_the_limit_is_refused(hub, monkeypatch):
    monkeypatch.setattr("streamsr.inference.hub.MAX_FILE_BYTES", 100)
    hub.file(RECOGNIZER).write_bytes(bytes(101))
    assert "too large" in hub.failure()


def test_an_untrusted_certificate_is_refused(hub, monkeypatch):
    with web.serve(partial(Handler, hub), trustme.CA().issue_cert("127.0.0.1")) as site:
        monkeypatch.setenv("HF_ENDPOINT", site)
        assert "certificate" in hub.failure()
    assert hub.requests == []


@pytest.mark.parametrize(
    ("endpoint", "cause"),
    [
        ("http://me:SECRET@127.0.0.1:{port}/SECRET", "refused"),
        ("http://localhost:{port}/SECRET@127.0.0.1", "not a valid URL"),
        ("http://127.0.0.1:SECRET", "not a valid URL"),
        ("127.0.0.1/SECRET", "not a valid URL"),
        ("http://[SECRET", "not a valid URL"),
    ],
)
def test_a_bad_mirror_is_one_line_without_its_secret(hub, monkeypatch, caplog, endpoint, cause):
    monkeypatch.setenv("HF_ENDPOINT", endpoint.format(port=free_port()))
    message = hub.failure()
    assert cause in message
    assert "SECRET" not in message + caplog.text and "\n" not in message


def test_a_cache_that_cannot_be_written_is_named(hub, tmp_path):
    (tmp_path / "cache").touch()
    assert hub.failure() == f"cannot write to {download.cache_folder()}: Not a directory"


def test_only_a_pull_loads_the_hubs_client():
    script = "import sys, streamsr.inference.download as download; download.find(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "streamsr.inference.download" in loaded and "huggingface_hub" not in loaded


def test_the_environment_overrules_the_config(monkeypatch, tmp_path):
    assert download.find(str(tmp_path)) is None
    monkeypatch.setenv("STREAMSR_PPOCR", str(tmp_path))
    assert download.find("off") == tmp_path
    monkeypatch.delenv("STREAMSR_PPOCR")
    assert (download.find("off"), download.find(str(tmp_path))) == (None, tmp_path)


def test_a_bad_reader_is_named_with_its_cause(tmp_path):
    with pytest.raises(InputError, match=r"absent\.onnx: no such file"):
        load_ppocr(tmp_path / "absent.onnx")
    with pytest.raises(InputError, match=r"inference\.yml: No such file"):
        load_ppocr(tmp_path)
    (tmp_path / download.SETTINGS_FILE).write_text("<html>Sign in</html>")
    with pytest.raises(InputError, match="character_dict"):
        load_ppocr(tmp_path)
    (tmp_path / "junk.onnx").write_text("junk")
    with pytest.raises(InputError, match="second reader"):
        load_ppocr(tmp_path / "junk.onnx")


def test_a_model_loads_from_a_name_that_is_not_utf_8(ppocr_model, tmp_path):
    (link := tmp_path / "mod\udce8le.onnx").symlink_to(ppocr_model)
    assert load_ppocr(link).probabilities(np.zeros((48, 64, 3), np.float32)).shape[0] == 8
