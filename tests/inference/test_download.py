import hashlib

import numpy as np
import onnxruntime
import pytest
import yaml

from streamsr.errors import InputError
from streamsr.inference import download
from streamsr.inference.ppocr import load_ppocr
from tools.rig import web
from tools.rig.commands import complaint, streamsr


@pytest.fixture(scope="module")
def characters(ppocr_model):
    return onnxruntime.InferenceSession(ppocr_model).get_modelmeta().custom_metadata_map["character"].splitlines()


@pytest.fixture(scope="module")
def sha256(ppocr_model):
    return hashlib.sha256(ppocr_model.read_bytes()).hexdigest()


@pytest.fixture
def repository(tmp_path, monkeypatch, ppocr_model, characters):
    """The files of a stand-in hub, which `HF_ENDPOINT` names. The cache starts empty."""
    files = tmp_path / "hub" / download.REPOSITORY / "resolve" / download.REVISION
    files.mkdir(parents=True)
    (files / download.MODEL_FILE).symlink_to(ppocr_model)
    settings = {"PostProcess": {"name": "CTCLabelDecode", "character_dict": characters}}
    (files / download.SETTINGS_FILE).write_bytes(
        yaml.dump(settings, None, yaml.CDumper, allow_unicode=True, encoding="utf8")
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("STREAMSR_PPOCR")
    with web.serve(web.folder(tmp_path / "hub")) as site:
        monkeypatch.setenv("HF_ENDPOINT", site)
        yield files


def test_a_pulled_reader_is_found_and_loads(repository, sha256):
    from streamsr.inference.ppocr import PPOCR

    assert download.find() is None
    folder = download.pull(sha256=sha256)
    assert download.find() == folder
    assert isinstance(load_ppocr(folder), PPOCR)


def test_only_a_missing_or_damaged_copy_is_pulled_again(repository, sha256):
    folder = download.pull(sha256=sha256)
    download.pull(lambda *_: pytest.fail("downloaded again"), sha256)
    (folder / download.MODEL_FILE).write_bytes(b"cut")
    download.pull(sha256=sha256)
    assert (folder / download.MODEL_FILE).read_bytes() == (repository / download.MODEL_FILE).read_bytes()


def test_the_wrong_model_is_discarded(repository):
    assert download.MODEL_SHA256 in complaint(streamsr("models", "pull"))
    assert list(download.cache_folder().parent.iterdir()) == []


def test_a_missing_file_fails_the_pull(repository, sha256):
    (repository / download.MODEL_FILE).unlink()
    with pytest.raises(InputError, match=r"inference\.onnx .* 404"):
        download.pull(sha256=sha256)
    assert download.find() is None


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
    assert load_ppocr(link).probabilities(np.zeros((48, 64), np.float32)).shape[0] == 8
