"""Inputs and targets besides the features and `classes`, by frame and by segment."""

import numpy as np
import pytest

import sprint_bridge
from sprint_bridge import api
from sprint_bridge.nn.io.checkpoint import read_checkpoint
from sprint_bridge.util.errors import ConfigError, SegmentError
from tests.reference.cases import from_, linear, of
from tests.support import all_segments, log_softmax, write_config

STREAMS = {
    "data": {"dim": 2},
    "classes": {"dim": 3, "sparse": True},
    "ivector": {"shape": (3,)},
    "pitch": {"dim": 1},
    "phone": {"dim": 4, "sparse": True},
    "accent": {"dim": 2, "sparse": True, "shape": ()},
}
NETWORK = {
    "phones": linear(2, **from_("data:phone")),
    "accents": linear(2, **from_("data:accent")),
    "output": of(
        "softmax", loss="ce", **from_("data", "data:ivector", "data:pitch", "phones", "accents")
    ),
}
CONFIG = {"network": NETWORK, "extern_data": STREAMS, "model": "am", "num_epochs": 2}
CONFIG |= {"batch_size": 30, "chunking": "6:3", "learning_rate": 0.05}


def segment(index):
    """Only its i-vector tells its class."""
    random, frames = np.random.default_rng(index), 7 + index % 5
    targets = {
        "classes": np.full(frames, index % 3),
        "ivector": np.eye(3)[index % 3],
        "pitch": random.normal(size=(frames, 1)),
        "phone": random.integers(0, 4, frames),
        "accent": np.array(index % 2),
    }
    return api.Segment(str(index), random.normal(size=(frames, 2)), targets)


def by_hand(weights, given):
    further = given.targets
    accent = weights["accents/W"][further["accent"]] + weights["accents/b"]
    phones = weights["phones/W"][further["phone"]] + weights["phones/b"]
    ivectors, accents = (
        np.tile(vector, (given.frames, 1)) for vector in (further["ivector"], accent)
    )
    joined = np.hstack([given.features, ivectors, further["pitch"], phones, accents])
    return np.exp(log_softmax(joined @ weights["output/W"] + weights["output/b"]))


def test_further_inputs_reach_the_network_in_training_and_in_forward(tmp_path):
    data = [segment(index) for index in range(30)]
    assert api.train(CONFIG, data=data)[2].scores["train_error"] < 0.02
    for backend in ("auto", "tensorflow"):
        model = api.AcousticModel("am.002.h5", options={"scorer_backend": backend})
        api.forward(model, data[:3], "out.hdf", force=True)
        weights = read_checkpoint(model_path := api.info(model).checkpoint).weights
        for given, result in zip(data, all_segments("out.hdf"), strict=False):
            np.testing.assert_allclose(result.features, by_hand(weights, given), atol=1e-5)
    short = data[0].replace(targets=data[0].targets | {"pitch": np.zeros((3, 1))})
    with pytest.raises(SegmentError, match=r"7 frames.* but 3 labels in `pitch`"):
        api.forward(model, [short], "short.hdf")
    with pytest.raises(ConfigError, match="needs the input `accent`, but an export"):
        api.export(api.AcousticModel(model_path), "am.onnx")


def test_inputs_at_the_end_of_the_features_are_split_off():
    """They follow in alphabetical order, and are not divided by `input_stddev`."""
    scaled = {"sprint_interface_dataset_opts": {"input_stddev": 3}}
    config = write_config(**CONFIG, **scaled, allow_random_model_init=True)
    given = segment(1)
    model = api.AcousticModel(config)
    expected = model.scorer.log_posteriors(given)

    def frames(*keys):
        parts = (np.atleast_1d(given.targets[key]) for key in keys)
        columns = [p.reshape(len(p), -1) if len(p) == 8 else np.tile(p, (8, 1)) for p in parts]
        return np.hstack([given.features, *columns])

    usual = frames("accent", "ivector", "phone", "pitch")
    np.testing.assert_array_equal(model.log_posteriors(usual), expected)
    options = {"appended_inputs": ["pitch", "phone", "ivector", "accent"]}
    named = api.AcousticModel(config, options=options | {"segment_transform": lambda s: s})
    np.testing.assert_array_equal(
        named.log_posteriors(frames(*options["appended_inputs"])), expected
    )
    usual[3, 4] += 1
    with pytest.raises(SegmentError, match=r"`ivector`. It must be one for the whole segment"):
        model.log_posteriors(usual)


def test_a_transform_that_needs_a_name_is_told_of_the_alternative():
    def look_up(segment):
        return segment.replace(targets={"ivector": {"a": np.ones(3)}[segment.name]})

    options = {"allow_random_model_init": True, "segment_transform": look_up}
    with pytest.raises(ConfigError, match=r"KeyError.*no segment name.*--extra-input"):
        api.AcousticModel(CONFIG | options).log_posteriors(np.ones((4, 2)))


@pytest.mark.parametrize("mode", ["forward-only", "target-alignment"])
def test_an_input_that_rasr_cannot_send_is_refused_at_init(mode):
    config = write_config(**CONFIG, allow_random_model_init=True)
    with pytest.raises(ConfigError, match="`accent`, but RASR sends only"):
        sprint_bridge.init(2, 3, config, mode)
