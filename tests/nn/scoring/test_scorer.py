import shutil
from pathlib import Path

import numpy as np
import pytest

import sprint_bridge
from sprint_bridge import api
from sprint_bridge.demo import task
from sprint_bridge.nn.io.checkpoint import read_checkpoint, write_checkpoint
from sprint_bridge.nn.scoring import backends
from sprint_bridge.util.errors import BridgeError, ConfigError, DataError
from tests.host import HostOptions
from tests.reference.cases import from_, of
from tests.support import (
    BLSTM,
    FEED_FORWARD,
    SHARED,
    all_segments,
    needs_shared,
    python,
    write_config,
)

FEATURES = np.random.default_rng(0).normal(size=(40, task.DIMENSION)).astype(np.float32)

# Layers on top of the logits in `output`.
OUTPUT_KINDS = {
    "softmax": {"last": of("activation", activation="softmax", **from_("output"))},
    "log_softmax": {"last": of("activation", activation="log_softmax", **from_("output"))},
    "dropout after log_softmax": {
        "log": of("activation", activation="log_softmax", **from_("output")),
        "last": of("dropout", dropout=0.5, **from_("log")),
    },
    "average of softmaxes": {
        "one": of("activation", activation="softmax", **from_("output")),
        "last": of("combine", kind="average", **from_("one", "one")),
    },
}


def checkpoint_of(config, epoch=12):
    return Path(config).with_name(f"am.{epoch:03d}.h5")


def costs(options, features=FEATURES, classes=task.CLASSES):
    """Leaves out the first `reset` as flf-tool does, and asks twice as the aligner does."""
    scorer = sprint_bridge.init(sprint_unit="PythonFeatureScorer", config=options, callback=None)
    scorer.init(input_dim=features.shape[1], output_dim=classes)
    assert scorer.get_feature_buffer_size() == -1
    for time, feature in enumerate(features):
        scorer.add_feature(feature=feature, time=time)
    scorer.compute(num_frames=len(features))
    rows = [scorer.get_scores(time=time % len(features)) for time in range(2 * len(features))]
    assert (rows[0].dtype, rows[0].flags.c_contiguous) == (np.float32, True)
    return np.array(rows[len(features) :])


def changed(config, change):
    checkpoint = read_checkpoint(checkpoint_of(config))
    change(checkpoint)
    write_checkpoint(Path("changed.h5"), checkpoint)
    return "load:changed.h5"


def test_both_paths_give_equal_costs_and_say_who_applies_the_prior(trained, dev_host, capsys):
    prior = read_checkpoint(checkpoint_of(trained)).log_prior
    assert np.exp(prior).sum() == pytest.approx(1)
    assert prior.argmax() == task.SILENCE
    posteriors = dev_host.train(trained, options=HostOptions("forward-only", python_order=False))
    assert "RASR gets posteriors and applies the prior" in capsys.readouterr().err
    for (_, scored), frames in zip(dev_host.score(trained), posteriors, strict=True):
        np.testing.assert_allclose(scored, 0.7 * prior - np.log(frames), atol=1e-4)
    assert "applies the prior stored in the checkpoint at scale 0.7" in capsys.readouterr().err


@pytest.mark.parametrize("backend", ["native", "tensorflow"])
@pytest.mark.parametrize("kind", OUTPUT_KINDS)
def test_every_kind_of_output_on_every_path(kind, backend, trained):
    expected = api.AcousticModel(trained).log_posteriors(FEATURES)
    logits = {"class": "linear", "n_out": task.CLASSES, "from": ["fw", "bw"]}
    network = BLSTM | {"output": logits} | OUTPUT_KINDS[kind]
    config = write_config(
        network=network,
        load=str(checkpoint_of(trained)),
        forward_output_layer="last",
        scorer_backend=backend,
        prior_scale=0,
    )
    np.testing.assert_allclose(-costs(config), expected, atol=1e-4)
    api.forward(api.AcousticModel(config), FEATURES, "scores.cache")
    (cached,) = all_segments("scores.cache")
    np.testing.assert_allclose(cached.features, expected, atol=1e-4)
    layer = sprint_bridge.SprintNnPythonLayer(f"{config},action:forward")
    np.testing.assert_allclose(layer.forward([FEATURES.T]).T, expected, atol=1e-4)
    layer.finalize()
    sprint_bridge.init(task.DIMENSION, task.CLASSES, config, "forward-only")
    posteriors = sprint_bridge.feedInputForwarding(FEATURES.T).T
    np.testing.assert_allclose(posteriors, np.exp(expected), atol=1e-5)


def test_outputs_that_are_no_probabilities_are_never_taken_for_them(trained, capsys):
    options = f"{trained},forward_output_layer:fw,prior_scale:0"
    with pytest.raises(ConfigError, match="`fw` gives negative values"):
        costs(options, classes=12)
    layer = sprint_bridge.SprintNnPythonLayer(f"{options},action:forward")
    with pytest.raises(ConfigError, match="`fw` gives negative values"):
        layer.forward([FEATURES.T])
    layer.finalize()
    sprint_bridge.init(task.DIMENSION, 12, options, "forward-only")
    sprint_bridge.feedInputForwarding(FEATURES.T)
    assert "apply-log = false" in capsys.readouterr().err


def test_the_stored_prior_is_not_applied_to_another_target_of_its_size(trained):
    other = of("softmax", n_out=task.CLASSES, target="other", reuse_params="output")
    config = write_config(
        network=BLSTM | {"side": other | from_("fw", "bw")}, load=str(checkpoint_of(trained))
    )
    with pytest.raises(ConfigError, match="holds no prior for this output"):
        costs(f"{config},forward_output_layer:side")


def test_epoch_load_and_prior_options(trained):
    np.savetxt("prior.txt", prior := np.log(np.arange(1, 35) / 595))
    plain = costs(f"{trained},epoch:2,prior_scale:0")
    np.testing.assert_array_equal(plain, costs(f"load:{checkpoint_of(trained, 2)},prior_scale:0"))
    assert np.abs(plain - costs(f"{trained},prior_scale:0")).max() > 0.1
    with_file = costs(f"{trained},epoch:2,prior_scale:0.3,prior_file:prior.txt")
    np.testing.assert_allclose(with_file, plain + 0.3 * prior, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("epoch:19", "Epoch 19 of .* these do: 1, 2, 3"),
        ("load:absent.h5", "absent.h5 does not exist. Check `load`"),
        ("prior_file:short.txt", "short.txt has 2 values, but the network has 34"),
        ("num_outputs:30", r"shape \(24, 34\) in .* but \(24, 30\)"),
        ("forward_output_layer:outptu", "Did you mean `output`"),
        ("scorer_backend:tensorflow,scorer_precision:int8", "`scorer_precision` asks for"),
    ],
)
def test_mistakes_are_refused_at_init(options, message, trained):
    Path("short.txt").write_text("-1 -2")
    scorer = sprint_bridge.init(sprint_unit="PythonFeatureScorer", config=f"{trained},{options}")
    with pytest.raises(BridgeError, match=message):
        scorer.init(input_dim=task.DIMENSION, output_dim=task.CLASSES)


def test_segments_with_no_or_the_same_name_get_their_own_scores(trained):
    sprint_bridge.init(task.DIMENSION, task.CLASSES, f"{trained},action:forward", "forward-only")
    model = api.AcousticModel(trained)
    for start, name in enumerate([None, None, "", "a", "a"]):
        result = sprint_bridge.feedInputForwarding(FEATURES[start : start + 9].T, segmentName=name)
        np.testing.assert_array_equal(result.T, model.outputs(FEATURES[start : start + 9]))


def test_extreme_logits_and_an_unseen_class_stay_finite(trained, capsys):
    def extreme(checkpoint):
        checkpoint.weights["output/b"] = np.resize(np.float32([200, -200]), task.CLASSES)
        checkpoint.log_prior[1] = -np.inf

    options = changed(trained, extreme)
    assert np.isfinite(scored := costs(options)).all()
    assert 1 not in scored.argmin(axis=1)
    assert capsys.readouterr().err.count("warning") == 1
    sprint_bridge.init(task.DIMENSION, task.CLASSES, options, "forward-only")
    assert sprint_bridge.feedInputForwarding(FEATURES.T).min() > 0


@pytest.mark.parametrize("backend", ["scorer_backend:tensorflow", "scorer_precision:int8"])
def test_posteriors_that_are_not_finite_save_the_features(backend, trained):
    options = changed(trained, lambda checkpoint: checkpoint.weights["fw/kernel"].fill(np.nan))
    with pytest.raises(DataError, match=r"non-finite outputs.* saved in"):
        costs(f"{options},{backend}")
    (saved,) = Path().glob("non-finite-*.npy")
    np.testing.assert_array_equal(np.load(saved), FEATURES)


def test_precisions_against_tensorflow_with_keras_kernels(trained, monkeypatch, capsys):
    native = {p: costs(f"{trained},scorer_precision:{p}") for p in ("float32", "float16", "int8")}
    monkeypatch.setenv("SPRINT_BRIDGE_KERNELS", "none")
    expected = costs(trained)
    assert "Keras, because the native kernels were not built" in capsys.readouterr().err
    for precision, tolerance in (("float32", 1e-3), ("float16", 0.05), ("int8", 1.0)):
        np.testing.assert_allclose(native[precision], expected, atol=tolerance)


def test_a_gpu_in_the_machine_that_tensorflow_cannot_use(trained, monkeypatch):
    monkeypatch.setattr(backends, "may_have_gpu", lambda: True)
    assert "native kernels" in str(api.AcousticModel(trained).scorer.backend)


def test_new_lengths_cause_no_retracing(trained):
    model = api.AcousticModel(trained, options="scorer_backend:tensorflow")
    for frames in (1, 7, 40):
        assert model.log_posteriors(FEATURES[:frames]).shape == (frames, task.CLASSES)
    assert model.scorer.backend.function.experimental_get_tracing_count() == 1


def test_an_hour_scores_without_tensorflow_and_the_limit_holds(trained):
    code = f"""
import sys, numpy as np, sprint_bridge
sprint_bridge.init(16, 34, {trained!r}, "forward-only")
posteriors = sprint_bridge.feedInputForwarding(np.ones((16, 360_000), "f"))
print(posteriors.shape, "tensorflow" in sys.modules)
sprint_bridge.feedInputForwarding(np.broadcast_to(np.float32(0), (16, 2_000_001)))
"""
    result = python(code, status=1)
    assert result.stdout == "(34, 360000) False\n"
    assert "over the limit of 2000000" in result.stderr


def test_input_stddev_window_and_transform(train_set):
    code = "segment_transform = lambda s: s.replace(features=s.features[:, :8] + 1)"
    options = {"network": FEED_FORWARD, "num_inputs": 24, "window": 3, "num_epochs": 1}
    config = write_config(code=code, sprint_interface_dataset_opts={"input_stddev": 3.0}, **options)
    api.train(config, data=train_set)
    weights = read_checkpoint(Path("models/am.001.h5")).weights
    inputs = np.concatenate(FEATURES[4:7, :8] / 3 + 1)
    hidden = np.maximum(inputs @ weights["hidden/W"] + weights["hidden/b"], 0)
    logits = hidden @ weights["output/W"] + weights["output/b"]
    expected = np.logaddexp.reduce(logits) - logits
    np.testing.assert_allclose(costs(f"{config},prior_scale:0")[5], expected, atol=1e-5)
    with pytest.raises(ConfigError, match="trained with a `segment_transform`"):
        costs("load:models/am.001.h5")


def test_a_users_subclass_of_the_scorer(trained):
    code = """
from returnn.sprint.interface import PythonFeatureScorer
class SprintInterfacePythonFeatureScorer(PythonFeatureScorer):
    def get_features(self, num_frames=None):
        return super().get_features(num_frames)[1:]
    def get_posteriors(self, num_frames=None):
        return super().get_posteriors(num_frames) ** 2
"""
    config = write_config(code=code, model=str(Path(trained).with_name("am")), num_epochs=12)
    wider = np.hstack([FEATURES[:, :1], FEATURES])
    expected = 2 * costs(f"{trained},prior_scale:0")
    np.testing.assert_allclose(costs(f"{config},prior_scale:0", wider), expected, atol=1e-4)


@needs_shared
@pytest.mark.parametrize("backend", ["native", "tensorflow"])
def test_returnns_own_checkpoint(backend):
    shutil.copytree(
        SHARED / "returnn-blstm", ".", dirs_exist_ok=True, copy_function=shutil.copyfile
    )
    expected = np.load("expected.npz")
    for number, choice in enumerate(
        ["epoch:5", "load:models/blstm.005", "load:models/blstm.005.meta"], 1
    ):
        options = f"blstm.config,{choice},prior_scale:0,scorer_backend:{backend}"
        scored = costs(options, expected[f"features_{number}"], 58)
        np.testing.assert_allclose(-scored, np.log(expected[f"posteriors_{number}"]), atol=1e-3)
