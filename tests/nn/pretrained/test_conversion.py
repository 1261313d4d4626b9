"""Converted models, against what transformers computed for tiny random ones of each variant."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.nn.io.checkpoint import read_checkpoint
from tests.support import REFERENCE, blocks, page, python

MODELS = REFERENCE / "transformers"
EXPECTED = dict(np.load(MODELS / "results.npz"))
AUDIO = EXPECTED.pop("audio").astype(np.float32) / 32768


def outputs(converted, samples, **options):
    converted.save("converted.h5")
    model = api.AcousticModel("converted.h5", options=options)
    return model.outputs(model.front_end.features(samples))


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("backend", ["native", "tensorflow"])
@pytest.mark.parametrize("case", [name for name in EXPECTED if name[-1].isdigit()])
def test_hidden_states(case, backend):
    name, count = case.split("|")
    found = outputs(api.load_encoder(MODELS / name), AUDIO[: int(count)], scorer_backend=backend)
    np.testing.assert_allclose(found, EXPECTED[case], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "count"), [("whisper", 4840), ("wav2vec2", 4800), ("xls-r", 4800)]
)
def test_the_first_layers_alone(name, count):
    found = outputs(api.load_encoder(MODELS / name, levels=1), AUDIO[:count])
    np.testing.assert_allclose(found, EXPECTED[f"{name}|one level"], atol=1e-3)


@pytest.mark.parametrize(("name", "language"), [("wav2vec2", None), ("mms", "fra")])
def test_ctc_heads_and_a_languages_adapters(name, language):
    found = outputs(api.load_ctc_model(MODELS / name, language), AUDIO)
    np.testing.assert_allclose(np.log(found), EXPECTED[f"{name}|ctc"], atol=1e-3)


@pytest.mark.parametrize(
    ("precision", "most"), [("float32", 1e-4), ("float16", 0.01), ("int8", 0.1)]
)
def test_whisper_tiny(whisper_tiny, precision, most):
    found = outputs(api.load_encoder(whisper_tiny), AUDIO, scorer_precision=precision)[::7, ::5]
    assert relative_error(found, EXPECTED["whisper-tiny"]) < most


@pytest.mark.parametrize("name", ["whisper", "wav2vec2", "xls-r"])
def test_other_precisions_and_onnx(name):
    encoder = api.load_encoder(MODELS / name)
    for precision, most in (("float16", 0.005), ("int8", 0.15)):
        found = outputs(encoder, AUDIO, scorer_precision=precision)
        assert relative_error(found, EXPECTED[f"{name}|16000"]) < most
    assert api.export(api.AcousticModel("converted.h5"), "encoder.onnx") < 1e-3


def test_converting_needs_no_framework():
    code = f"""
import sys
from sprint_bridge import api
api.load_encoder({str(MODELS / "hubert")!r}).save("encoder.h5")
assert not {{"torch", "tensorflow", "transformers"}} & set(sys.modules)
"""
    python(code)
    assert api.AcousticModel("encoder.h5").frame_step == 2


@pytest.mark.parametrize("trainable", [False, True])
def test_the_manuals_config_freezes_or_fine_tunes(trainable):
    encoder = api.load_encoder(MODELS / "whisper")
    encoder.save("encoder.h5")
    config = blocks(page("pretrained.md"), "python")[-1].replace("9001", "3")
    Path("am.config").write_text(config.replace("trainable=False", f"trainable={trainable}"))
    features = encoder.front_end.features(AUDIO)
    api.train("am.config", data=[(features, np.arange(100) // 40)], options={"num_epochs": 1})
    before = read_checkpoint(Path("encoder.h5")).weights
    after = read_checkpoint(Path("models/am.001.h5")).weights
    change = max(abs(after[name] - before[name]).max() for name in before)
    assert (0 < change < 0.01) if trainable else change == 0
    assert api.AcousticModel("models/am.001.h5").front_end == encoder.front_end


def changed_copy(name, **changes):
    shutil.copytree(MODELS / name, "model")
    config = Path("model/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "bert"}, "model_type"),
        ({"num_hidden_layers": 3}, "have no encoder.layers.2"),
        ({"add_adapter": True}, "not supported"),
    ],
)
def test_what_does_not_fit_is_named(changes, message):
    changed_copy("hubert", **changes)
    with pytest.raises(api.BridgeError, match=message):
        api.load_encoder("model")


def test_a_cut_file_is_named():
    changed_copy("hubert")
    weights = Path("model/model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(api.BridgeError, match=r"Cannot read the weights in .*model.safetensors"):
        api.load_encoder("model")
