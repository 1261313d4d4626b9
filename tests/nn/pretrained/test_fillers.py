"""Attention's fillers, against the frames that they stand in for."""

from pathlib import Path

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.nn.io.checkpoint import write_checkpoint
from sprint_bridge.nn.kernels import reference
from sprint_bridge.nn.pretrained.fillers import with_fillers
from sprint_bridge.util.errors import ConfigError
from tests.nn.pretrained.test_conversion import AUDIO, MODELS, outputs, relative_error

LAYER = {"class": "self_attention", "n_out": 6, "total_key_dim": 4, "num_heads": 2}
LAYER |= {"max_frames": 13, "fillers": 2, "from": "data"}


def model_of(layer, **options):
    config = {"network": {"output": layer}, "num_inputs": 5, "num_outputs": 6, "model": "unused"}
    return api.AcousticModel(config | {"allow_random_model_init": True}, options=options)


@pytest.mark.parametrize("backend", ["native", "tensorflow"])
def test_fillers_count_as_the_frames_that_a_window_lacks(backend):
    random = np.random.default_rng(0)
    checkpoint = model_of(LAYER).as_checkpoint()
    fillers = checkpoint.weights["output/fillers"] = random.normal(size=(2, 5)).astype("f")
    write_checkpoint(Path("model.h5"), checkpoint)
    model = api.AcousticModel("model.h5", options={"scorer_backend": backend})
    for frames, windows, copies in ((3, 1, 5), (11, 1, 1), (14, 2, 3)):
        features = random.normal(size=(frames, 5)).astype("f")
        expected = []
        for window in np.split(features, windows):
            projected = np.vstack([window, *[fillers] * copies]) @ checkpoint.weights["output/QKV"]
            expected.append(reference.attend(projected.reshape(13, 2, 7), 2, None, False))
        expected = np.vstack([one[: frames // windows] for one in expected]).reshape(frames, 6)
        assert model.outputs(features) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("change", [{"max_frames": 0}, {"attention_left_only": True}])
def test_fillers_need_whole_windows(change):
    with pytest.raises(ConfigError, match="fillers"):
        model_of(LAYER | change).outputs(np.zeros((3, 5)))


def test_whisper_on_a_second_comes_closer_to_its_padded_self(whisper_tiny):
    encoder = api.load_encoder(whisper_tiny)
    padded = outputs(encoder, np.pad(AUDIO, (0, 30 * 16000 - len(AUDIO))))[: len(AUDIO) // 320]
    plain, filled = (outputs(one, AUDIO) for one in (encoder, with_fillers(encoder)))
    assert relative_error(filled, padded) < 0.75 * relative_error(plain, padded)


def test_only_whisper_gets_fillers_and_only_once():
    other = api.load_encoder(MODELS / "wav2vec2")
    assert with_fillers(other) is other
    filled = with_fillers(api.load_encoder(MODELS / "whisper"))
    assert with_fillers(filled) is filled
    filled.save("filled.h5")
    assert api.export(api.AcousticModel("filled.h5"), "filled.onnx") < 1e-3
