"""What a model says of itself, and a system as a model."""

import json
from pathlib import Path

import numpy as np
import pytest

import sprint_bridge
from sprint_bridge import api
from sprint_bridge.nn.data.frame_rate import at_input_rate
from sprint_bridge.nn.frontends.log_mel import LogMel
from sprint_bridge.nn.io.checkpoint import read_checkpoint, write_checkpoint
from sprint_bridge.nn.io.prior import write_log_prior
from sprint_bridge.util.errors import BridgeError, ConfigError
from tests.support import SHARED, all_segments, needs_shared

PRIOR = np.log([0.1, 0.2, 0.3, 0.4])
STRIDED = {
    "short": {"class": "conv", "filter_size": (3,), "strides": 3, "padding": "same", "n_out": 4},
    "output": {"class": "softmax", "loss": "ce", "from": "short"},
}
FRONT_END = {"class": "log_mel", "sample_rate": 8000}
CONFIG = {"network": STRIDED, "num_inputs": 40, "num_outputs": 4}


def random_model(**options):
    return api.AcousticModel(CONFIG | {"allow_random_model_init": True} | options)


def write_system(**options):
    folder = Path("system/recogniser")
    folder.mkdir(parents=True)
    random_model(front_end=FRONT_END, **options).save(folder / "model.h5")
    write_log_prior(folder / "prior.xml", PRIOR)
    (folder / "search.config").write_text("[*]\npriori-scale = 0.5\n")
    (folder / "recogniser.json").write_text(json.dumps({"format": 2, "topology": "hmm"}))
    (folder / "model.config").write_text("#!returnn\nopen('ran', 'w').close()\n")
    return folder


def fed(options, frames):
    scorer = sprint_bridge.init(sprint_unit="PythonFeatureScorer", config=options)
    scorer.init(input_dim=len(frames[0]), output_dim=4)
    for time, frame in enumerate(frames):
        scorer.add_feature(feature=frame, time=time)
    scorer.compute(num_frames=len(frames))
    return np.array([scorer.get_scores(time=time) for time in range(len(frames))])


def test_a_checkpoint_keeps_front_end_labels_and_blank():
    random_model(front_end=FRONT_END, labels=list("_abc"), blank=0).save("am.h5")
    for model in (api.AcousticModel("am.h5"), api.AcousticModel("am.h5", config=CONFIG)):
        assert (model.front_end, model.labels, model.blank) == (LogMel(8000), list("_abc"), 0)
        assert (model.input_dim, model.classes, model.frame_step) == (40, 4, 3)
        assert (model.log_prior, model.needs_code) == (None, False)
        assert model.best_classes(np.eye(4)[[0, 3, 3, 0, 3, 1]]).tolist() == [3, 3, 1]
    assert (random_model().blank, random_model().labels) == (None, list("0123"))
    assert random_model(loss="ctc").labels == [*"0123", "<blank>"]


def test_ctc_trains_and_evaluates_with_its_blank_first():
    config = {"network": {"output": {"class": "softmax", "loss": "ctc"}}, "model": "am"}
    config |= {"num_inputs": 3, "num_outputs": 2, "labels": list("_ab"), "blank": 0}
    features = 3 * np.eye(3)[[1, 2, 1]]
    data = [(features, np.array([0, 1, 0]))] * 8
    api.train(config | {"learning_rate": 0.1, "adam": True, "batch_size": 7}, data=data)
    model = api.AcousticModel(config)
    assert [labels for _, labels in api.classify(model, features)] == [list("aba")]
    assert api.evaluate(model, data).total.errors == 0


def test_a_system_is_a_model_whose_config_does_not_run():
    folder = write_system()
    for name in ("system", folder):
        np.testing.assert_allclose(api.AcousticModel(name, trust_code=True).log_prior, PRIOR, 1e-6)
    assert not Path("ran").exists()
    with pytest.raises(ConfigError, match="no finished system"):
        api.AcousticModel(".")


def test_a_systems_code_runs_only_on_request():
    network = STRIDED | {"twice": {"class": "eval", "eval": "tf.add_n([source(0)] * 2)"}}
    network["short"] = network["short"] | {"from": "twice"}
    folder = write_system()
    checkpoint = read_checkpoint(folder / "model.h5")
    checkpoint.description["layers"]["twice"] = network["twice"] | {"from": ["data"]}
    checkpoint.description["layers"]["short"]["from"] = ["twice"]
    write_checkpoint(folder / "model.h5", checkpoint)
    with (folder / "model.config").open("a") as config:
        config.write(f"network = {network}\n")
    with pytest.raises(ConfigError, match="--trust-code"):
        api.AcousticModel("system")
    assert not Path("ran").exists()
    model = api.AcousticModel("system", trust_code=True)
    features = np.random.default_rng(0).normal(size=(9, 40))
    expected = random_model().log_posteriors(2 * features)
    np.testing.assert_allclose(model.log_posteriors(features), expected, atol=1e-4)
    assert (model.needs_code, model.front_end) == (True, LogMel(8000))


def test_rasr_feeds_samples_to_a_systems_front_end():
    write_system()
    samples = np.random.default_rng(0).normal(0, 1000, 80 * 31).astype(np.float32)
    frames = np.split(samples, range(80, len(samples), 80))
    model = api.AcousticModel("system")
    expected = 0.5 * PRIOR - model.log_posteriors(LogMel(8000).features(samples / 32768))
    costs = fed("load:system,rasr_input:samples", frames)
    assert len(costs) == len(frames)
    np.testing.assert_allclose(costs[:30:3], expected, atol=1e-5)
    with pytest.raises(BridgeError, match=r"frames of 160 samples, but .* takes 80"):
        fed("load:system,rasr_input:samples", np.ones((9, 160), np.float32))


@needs_shared
def test_a_system_of_format_1():
    model = api.AcousticModel(SHARED / "an4/system")
    assert model.front_end == LogMel(16000, mean_of_speech=False)
    assert (model.classes, model.frame_step, model.blank) == (239, 3, None)
    assert model.source.prior_scale == 0.8


OWN = {"front_end": FRONT_END, "labels": list("_abc"), "blank": 0, "target_vocab": ["x", "y"]}
OWN |= {"sprint_interface_dataset_opts": {"input_stddev": 3.0}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sprint_interface_dataset_opts": {}}, "`input_stddev` 3.0, not 1.0"),
        ({"context_window": 3}, "`context_window` 1, not 3"),
        ({"front_end": FRONT_END | {"sample_rate": 16000}}, "8000.*, not .*16000"),
        ({"labels": list("_acb")}, "'b' as class 2 of `labels`, not 'c'"),
        ({"blank": 3}, "`blank` 0, not 3"),
        ({"target_vocab": ["y", "x"]}, "'x' as class 0 of `target_vocab`, not 'y'"),
    ],
)
def test_other_inputs_than_its_own_are_refused(change, message):
    random_model(**OWN).save("am.h5")
    config = CONFIG | OWN | change | {"load": "am.h5"}
    with pytest.raises(ConfigError, match=message):
        api.AcousticModel(config)
    with pytest.raises(ConfigError, match=message):
        api.train(config | {"model": "new"}, data=[(np.ones((9, 40)), np.zeros(9, int))])


def test_a_checkpoint_needs_no_vocabulary_file_and_refuses_an_override():
    random_model(**OWN).save("am.h5")
    model = api.AcousticModel("am.h5", options={"target_vocab": "moved.txt"})
    assert model.graph.vocabularies == {"orth": ["x", "y"]}
    with pytest.raises(ConfigError, match="`window` 1, not 3"):
        api.AcousticModel("am.h5", options="window:3")


def test_no_path_takes_the_prior_of_another_output():
    side = {"class": "softmax", "loss": "ce", "from": "short", "target": "other", "n_out": 4}
    checkpoint = random_model(network=STRIDED | {"side": side}).as_checkpoint()
    checkpoint.log_prior = PRIOR
    write_checkpoint(Path("am.h5"), checkpoint)
    np.testing.assert_allclose(api.priors(api.AcousticModel("am.h5")), PRIOR, 1e-6)
    other = api.AcousticModel("am.h5", layer="side")
    assert other.log_prior is None
    with pytest.raises(ConfigError, match="no prior for this output"):
        api.priors(other)


@pytest.mark.parametrize(
    ("options", "output", "repeat", "frames"),
    [
        ({}, "a.cache", None, 30),
        ({}, "a.cache", False, 10),
        ({"blank": 0}, "a.cache", None, 10),
        ({}, "a.hdf", None, 10),
    ],
)
def test_a_hybrids_cache_has_an_output_for_each_frame(options, output, repeat, frames):
    api.forward(random_model(**options), np.ones((30, 40)), output, repeat=repeat)
    assert [segment.frames for segment in all_segments(output)] == [frames]


def test_onnx_repeats_each_row_of_a_padded_batch():
    import onnxruntime

    model = random_model()
    api.export(model, "am.onnx")
    data = np.random.default_rng(0).normal(size=(2, 31, 40)).astype(np.float32)
    inputs = {"data": data, "data_len": np.int32([31, 14])}
    scores, lengths = onnxruntime.InferenceSession("am.onnx").run(
        ["classes", "classes_len"], inputs
    )
    assert lengths.tolist() == [31, 14]
    expected = at_input_rate(model.log_posteriors(data[1, :14]), 14)
    np.testing.assert_allclose(scores[1, :14], expected, atol=1e-4)


def test_a_prior_that_is_asked_for_is_applied_or_refused():
    write_system()
    model = "system/recogniser/model.h5"
    api.rasr_config("align", "a.config", model=model, prior="p.xml", prior_scale=0.2)
    assert f"prior_scale:0.2,prior_file:{Path('p.xml').absolute()}" in Path("a.config").read_text()
    with pytest.raises(ConfigError, match="need --model"):
        api.rasr_config("align", "b.config", prior_scale=0.2)
    with pytest.raises(ConfigError, match="no use for --prior-scale"):
        api.rasr_config("train", "b.config", model=model, prior_scale=0.2)
    with pytest.raises(ConfigError, match="RASR applies the prior"):
        sprint_bridge.init(40, 4, "load:system,action:forward,prior_scale:0.3", "forward-only")
