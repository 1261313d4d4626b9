"""Which of a published model's files count, and PyTorch's weight files as PyTorch wrote them."""

import contextlib
import json
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
from safetensors.numpy import save_file

from sprint_bridge import api
from sprint_bridge.nn.io.lazy import read_all
from sprint_bridge.nn.pretrained.files import PretrainedFiles
from sprint_bridge.nn.pretrained.torch_file import read_torch_file
from tests.support import REFERENCE

MODELS = REFERENCE / "transformers"
SAVED = REFERENCE / "torch"


@pytest.mark.parametrize("name", ["views.bin", "views-protocol-4.bin", "views-old.bin"])
def test_tensors_that_share_a_storage_or_have_other_types(name):
    whole = np.arange(24.0).reshape(4, 6)
    expected = {"whole": whole, "transposed": whole.T, "part": whole[1:, 2::2], "count": 7}
    expected |= {"parameter": whole + 1, "bfloat16": whole, "empty": np.zeros((0, 3))}
    found = read_all(read_torch_file(SAVED / name))
    np.testing.assert_equal({key: value.astype(float) for key, value in found.items()}, expected)


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize("protocol", [0, 2, 4])
@pytest.mark.parametrize("state", [MakesFolder(), {"weight": MakesFolder()}])
def test_other_objects_are_refused_and_never_made(state, protocol):
    with zipfile.ZipFile("model.bin", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(state, protocol))
    with pytest.raises(api.BridgeError, match="tensor"):
        read_torch_file(Path("model.bin"))
    assert not Path("made").exists()


@pytest.mark.parametrize("name", ["views.bin", "views-old.bin"])
def test_a_damaged_file_gives_tensors_or_one_error(name):
    content = (SAVED / name).read_bytes()
    for length in range(0, len(content), 97):
        Path("cut.bin").write_bytes(content[:length])
        with pytest.raises(api.BridgeError, match=r"cut\.bin"):
            read_torch_file(Path("cut.bin"))
    random = np.random.default_rng(0)
    for _ in range(300):
        changed = bytearray(content)
        changed[random.integers(len(content))] = random.integers(256)
        Path("changed.bin").write_bytes(changed)
        with contextlib.suppress(api.BridgeError):
            tensors = read_all(read_torch_file(Path("changed.bin")))
            assert all(tensor.size <= 24 for tensor in tensors.values())


def only_in_torchs_format(folder, name="pytorch_model.bin"):
    shutil.copytree(MODELS / "xls-r", folder, ignore=shutil.ignore_patterns("model*"))
    shutil.copy(SAVED / "xls-r.bin", Path(folder, name))


def assert_is_xls_r(name):
    found, expected = (api.load_encoder(one).weights for one in (name, MODELS / "xls-r"))
    np.testing.assert_equal(read_all(found), read_all(expected))


def test_shards_in_torchs_format():
    only_in_torchs_format("model", "part.bin")
    Path("model/pytorch_model.bin.index.json").write_text('{"weight_map": {"x": "part.bin"}}')
    assert_is_xls_r("model")


def test_a_cached_model_opens_without_a_network_or_a_progress_bar(monkeypatch, capfd):
    commit = "0" * 40
    cached = Path("cache/models--owner--xls-r").absolute()
    only_in_torchs_format(cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cached.parent))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert_is_xls_r("owner/xls-r")
    assert not capfd.readouterr().err


def test_of_two_generations_of_files_those_count_that_transformers_takes():
    shutil.copytree(MODELS / "xls-r", "model")
    shutil.copy(SAVED / "views.bin", "model/pytorch_model.bin")
    assert_is_xls_r("model")
    save_file({"new": np.ones(1, np.float32)}, "model/model.safetensors")
    assert list(PretrainedFiles("model").weights()) == ["new"]
    for processor, normalises in (({}, True), ({"feature_extractor": {"do_normalize": 0}}, False)):
        Path("model/processor_config.json").write_text(json.dumps(processor))
        assert PretrainedFiles("model").audio_options().flag("do_normalize") == normalises
