"""Learning rates, devices, checkpoints' housekeeping, and where weights come from."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.nn.backends.tensorflow import devices
from sprint_bridge.nn.backends.tensorflow.framework import tf
from sprint_bridge.nn.config.checkpoints import Cleanup
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.engine.cleanup import epochs_to_keep
from sprint_bridge.nn.engine.learning_rate import MeasureCheck, error_key, learning_rate
from sprint_bridge.nn.engine.metrics import Metrics
from sprint_bridge.nn.engine.optimizer import Optimizer
from sprint_bridge.nn.io.checkpoint import read_checkpoint
from sprint_bridge.nn.io.learning_rates import EpochRecord
from sprint_bridge.nn.io.prior import read_log_prior
from sprint_bridge.util.errors import ConfigError, DataError
from tests.reference import cases
from tests.support import (
    BLSTM,
    FEED_FORWARD,
    REFERENCE,
    TASK_OPTIONS,
    all_segments,
    assert_same_weights,
    learner_of,
    python,
    reference_facts,
    write_config,
)


def weights(path):
    return read_checkpoint(Path(path)).weights


def optimizer_of(learner):
    return Optimizer(learner.settings.update, learner.network, learner.replicas)


def update(optimizer, gradients, rate, step):
    function = tf.function(optimizer.update, autograph=False)
    norm = tf.linalg.global_norm(gradients)
    function(gradients, norm, {}, optimizer.factors(rate, step), tf.zeros(2, tf.int64))
    optimizer.count(step)


@pytest.mark.parametrize("name", cases.RATE_CONTROLS)
def test_learning_rates_are_returnns(name):
    settings, history = Settings(cases.RATE_CONTROLS[name]).rates, {}
    for epoch, score in enumerate(cases.DEV_SCORES, 1):
        rate = learning_rate(settings, history, epoch)
        history[epoch] = EpochRecord(rate, {"dev_score": score, "train_score": 9.0})
    assert [r.learning_rate for r in history.values()] == pytest.approx(
        reference_facts("rates")[name]
    )


def test_the_list_of_rates_can_hold_in_pretraining():
    options = {"learning_rates": [1, 2, 3], "learning_rate": 5, "pretrain_learning_rate": 7}
    for always, expected in ((False, [7, 5, 3]), (True, [1, 2, 3])):
        settings = Settings(options | {"use_learning_rate_control_always": always}).rates
        assert [learning_rate(settings, {}, epoch, pretrain=1) for epoch in (1, 2, 3)] == expected


def test_the_error_measure_is_checked_and_named_before_the_first_step(dev_set, capsys):
    config = write_config(train=dev_set, learning_rate_control="newbob", network=FEED_FORWARD)
    with pytest.raises(ConfigError, match="`dev_score`, but the scores are train_score, train_e"):
        api.train(config, options="learning_rate_control_error_measure:dev_score")
    assert os.listdir("models") == ["am.lock"]
    api.train(config)
    log = capsys.readouterr().err
    assert log.count("learning rate follows") == 1
    assert "follows `train_score`, by newbob" in log.partition("Epoch 1")[0]


def test_an_error_measure_keeps_its_set_and_kind_where_one_loss_leaves_the_layer_unnamed():
    def rates(measure):
        options = {"learning_rate_control_error_measure": measure}
        return Settings(options | {"learning_rate_control": "newbob"}).rates

    scores = dict.fromkeys(("dev_score", "dev_error", "dev_other_score", "dev_other_error"), 1.0)
    assert error_key(rates("dev_error_ctc"), scores) == "dev_error"
    assert error_key(rates("dev_other_score_ctc"), scores) == "dev_other_score"
    with pytest.raises(ConfigError, match="`dev_other_eror`, but the scores are"):
        MeasureCheck().check(rates("dev_other_eror"), scores)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "asks for a GPU, but TensorFlow finds none"),
        ({"start_epoch": 2}, "no checkpoint of the epoch before"),
        ({"start_epoch": 2, "import_model_train_epoch1": "a.h5"}, "no checkpoint of the epoch"),
        ({"start_epoch": 3, "load": "a.h5"}, "Replace it by `load_epoch = 2`"),
        ({"distributed": True}, "no workers to join"),
        ({"optimizer": "sgd", "momentum": 0.9}, "`momentum` cannot be combined"),
        ({"optimizer": None, "adagrad": 0.1}, "`adagrad` .* must be true or false"),
        ({"target_vocab": {"ort": ["a", "b"]}}, "names `ort`, .* Did you mean `orth`"),
        ({"max_seq_length": {"clases": 9}}, "names `clases`, which is no input or target"),
        ({"gradient_clipp": 1}, "Did you mean `gradient_clip`"),
        ({"dev_fraction": 1e-9, "learning_rate_control": "newbob"}, "cannot steer"),
    ],
)
def test_training_refuses_what_it_would_not_honour(options, message, dev_set, monkeypatch):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    with pytest.raises(api.BridgeError, match=message):
        api.train(TASK_OPTIONS | {"network": FEED_FORWARD} | options, data=dev_set)
    assert not Path("models/am.001.h5").exists()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"prefix": "encoder_"}, "`prefix` 'encoder_' of .* matches no weight"),
        ({"ignore_params": ["outptu/W"]}, "No weight has the name 'outptu/W'"),
    ],
)
def test_a_preload_that_names_nothing_is_refused(given, message):
    preload = {"filename": str(REFERENCE / "returnn.003"), **given}
    config = {"network": cases.NETWORKS["nativelstm2"], "num_inputs": 6, "num_outputs": 5}
    with pytest.raises(ConfigError, match=message):
        api.AcousticModel(config | {"preload_from_files": {"a": preload}}).outputs(np.ones((3, 6)))


@pytest.mark.parametrize("options", [{"optimizer": {"class": "nadam"}}, {"nadam": True}])
def test_both_nadams_against_their_formulas(options):
    """RETURNN cannot run either on this TensorFlow."""
    learner = learner_of(
        network={"output": {"class": "softmax", "loss": "ce", "with_bias": False}}, **options
    )
    optimizer = optimizer_of(learner)
    expected, mean, square, product = learner.network.weights()["output/W"], 0.0, 0.0, 1.0
    for t, gradient in enumerate(
        np.random.default_rng(0).normal(size=(4, 6, 5)).astype(np.float32), 1
    ):
        update(optimizer, [gradient], 0.1, t)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        if "optimizer" in options:
            direction = (0.9 * mean + 0.1 * gradient) / (1 - 0.9**t)
        else:
            now, then = (0.9 * (1 - 0.5 * 0.96 ** (0.004 * step)) for step in (t, t + 1))
            product *= now
            direction = (1 - now) * gradient / (1 - product) + then * mean / (1 - product * then)
        expected = expected - 0.1 * direction / np.sqrt(square / (1 - 0.999**t))
    np.testing.assert_allclose(learner.network.weights()["output/W"], expected, atol=2e-5)


@pytest.mark.parametrize(("size", "reason"), [(np.nan, "loss"), (1e25, "gradient")])
def test_a_rejected_batch_changes_nothing(size, reason):
    network = cases.chain(
        cases.linear(), side=cases.linear(4, "tanh", batch_norm=True, loss="as_is")
    )
    learner = learner_of(network=network, nadam=True, on_bad_segment="skip")
    learner.rate, board = 0.1, Metrics()
    row = learner.prepare(api.Segment("", np.eye(6), {"classes": np.arange(6) % 5}))
    learner.train([row], board)
    before = learner.network.weights(), learner.step.state()
    learner.train([row.replace(features=row.features * np.float32(size))], board)
    assert (learner.step.number, board.skips) == (1, {f"non-finite {reason}": 1})
    np.testing.assert_equal((learner.network.weights(), learner.step.state()), before)


def test_gradient_noise_has_its_size():
    learner = learner_of(network=cases.chain(cases.linear(500)), gradient_noise=0.3)
    before = learner.network.weights()
    zeros = [tf.zeros(before[name].shape) for name in learner.network.trainable]
    update(optimizer_of(learner), zeros, 1.0, 0)
    noise = learner.network.weights()["l0/W"] - before["l0/W"]
    assert (noise.std(), np.abs(noise).max()) == pytest.approx((0.3 * 0.88, 0.6), rel=0.05)


@pytest.mark.parametrize(
    ("options", "gpus", "rasr_gpu", "expected"),
    [
        ({}, 0, -1, ("CPU", (0,), "native", "float32")),
        ({"device": "gpu", "mixed_precision": True}, 0, -1, ("CPU", (0,), "native", "float32")),
        ({"device": "cpu"}, 2, 1, ("CPU", (0,), "native", "float32")),
        ({}, 2, -1, ("GPU", (0,), "cudnn", "float32")),
        ({"device": "gpu"}, 2, 1, ("GPU", (1,), "cudnn", "float32")),
        ({"device": "gpu0", "mixed_precision": True}, 2, 1, ("GPU", (0,), "cudnn", "float16")),
        ({"device": "gpu:2,gpu:0"}, 3, -1, ("GPU", (2, 0), "cudnn", "float32")),
        ({"device": "gpu:all"}, 3, -1, ("GPU", (0, 1, 2), "cudnn", "float32")),
    ],
)
def test_device_choice(options, gpus, rasr_gpu, expected):
    chosen = devices.choose(Settings(options).device, gpus, rasr_gpu)
    assert (chosen.kind, chosen.indices, chosen.compute.lstm, chosen.compute.dtype) == expected


def test_set_up_hides_other_gpus_grows_memory_and_limits_the_pools(monkeypatch):
    calls = []
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["a", "b"])
    for owner, name in (
        (tf.config, "set_visible_devices"),
        (tf.config.experimental, "set_memory_growth"),
        (tf.config.threading, "set_intra_op_parallelism_threads"),
        (tf.config.threading, "set_inter_op_parallelism_threads"),
    ):
        monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments))
    assert "GPU 1 in float32; LSTM kernel: cuDNN" in str(devices.set_up(Settings({}).device, 1))
    assert calls == [(["b"], "GPU"), ("b", True), (1,), (1,)]
    with pytest.raises(ConfigError, match="GPU 2 is asked for, but TensorFlow sees 2"):
        devices.set_up(Settings({"device": "gpu:2"}).device)


@pytest.mark.parametrize(("gpus", "local_rank", "expected"), [(4, 2, 2), (1, 2, 0), (4, None, 3)])
@pytest.mark.parametrize("tf32", [False, True])
def test_a_worker_takes_the_gpu_of_its_local_rank_and_tf32_only_if_asked(
    gpus, local_rank, expected, tf32, monkeypatch
):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["gpu"] * gpus)
    monkeypatch.setattr(devices, "_configure", lambda *_: None)
    settings = Settings({"tensor_float_32": True} if tf32 else {}).device
    placement = devices.set_up_training(settings, 3, local_rank)
    assert placement.indices == (expected,)
    assert tf.config.experimental.tensor_float_32_execution_enabled() == tf32
    assert ("with TF32" in str(placement)) == tf32


def test_cleanup_keeps_last_best_and_the_default_pattern():
    history = {
        e: EpochRecord(1, {"dev_score": abs(e - 33), "flat": 0, ":meta:x": e}) for e in range(1, 51)
    }
    assert epochs_to_keep(Cleanup(2, 3, None), history, history) == {
        5,
        10,
        20,
        40,
        32,
        33,
        34,
        49,
        50,
    }


def test_all_that_training_writes(train_set, dev_set):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    hooked = []
    options = {
        "network": FEED_FORWARD,
        "dev": dev_set,
        "eval": dev_set,
        "num_epochs": 3,
        "save_interval": 2,
    }
    options |= {
        "save_epoch1_initial_model": True,
        "learning_curves": True,
        "tensorboard_dir": "board",
    }
    options |= {
        "ctc_prior_file": "prior.xml",
        "dump_json": "network.json",
        "log": ["logs/train.log"],
    }
    hook = {"init_train_epoch_posthook": lambda epoch: hooked.append(epoch)}
    history = api.train(write_config(**options), data=train_set, options=hook)
    assert hooked == [1, 2, 3]
    assert sorted(os.listdir("models")) == [
        "am.000.h5",
        "am.002.h5",
        "am.003.h5",
        "am.curves.png",
        "am.lock",
    ]
    assert json.loads(Path("network.json").read_text()).keys() == FEED_FORWARD.keys()
    assert Path("logs/train.log").read_text().count("dev score") == 3
    model = api.AcousticModel("am.config")
    np.testing.assert_allclose(read_log_prior("prior.xml"), api.priors(model), atol=1e-6)
    total = api.evaluate(model, dev_set).total
    assert [history[3].scores[k] for k in ("dev_score", "eval_error")] == pytest.approx(
        [total.score, total.error_rate], rel=1e-5
    )
    events = EventAccumulator("board").Reload().Scalars("dev_score")
    assert [event.value for event in events] == pytest.approx(
        [r.scores["dev_score"] for r in history.values()]
    )


def test_an_extended_schedule_and_start_epoch(train_set):
    config = write_config(network=FEED_FORWARD, train=train_set, learning_rates=[0.02, 0.01])
    api.train(config)
    history = api.train(config, options="num_epochs:3,learning_rates:0.02;0.01;0.004")
    assert [record.learning_rate for record in history.values()] == [0.02, 0.01, 0.004]
    shutil.copy("models/am.003.h5", "first.h5")
    api.train(config, options="num_epochs:3,start_epoch:3,random_seed:0,batching:reverse")
    assert (weights("first.h5")["output/b"] != weights("models/am.003.h5")["output/b"]).any()
    with pytest.raises(ConfigError, match="`epoch` is 2, but training goes on with epoch 4"):
        api.train(config, options="num_epochs:5,epoch:2")


def test_pretraining_names_rates_and_resuming(train_set):
    rates = {"pretrain_learning_rate": 0.05, "learning_rates": [9] * 9}
    config = write_config(
        network=cases.DEEP, pretrain="default", num_epochs=5, train=train_set, **rates
    )
    history = api.train(config, options="model:unbroken")
    assert [record.learning_rate for record in history.values()] == [0.05] * 4 + [0.02]
    assert [len(weights(f"unbroken.pretrain.00{epoch}.h5")) for epoch in (1, 2, 3, 4)] == [
        2,
        6,
        10,
        14,
    ]
    api.train(config, options="num_epochs:2")
    assert api.AcousticModel(config).outputs(np.ones((2, 16))).shape == (2, 34)
    api.train(config)
    assert_same_weights("unbroken.005.h5", "models/am.005.h5", 0)


def test_importing_and_preloading_report_what_they_copy(trained, dev_set, capsys):
    source = str(Path(trained).with_name("am.012.h5"))
    frozen = {
        "old_fw": {**BLSTM["fw"], "trainable": False},
        "bw": {**BLSTM["bw"], "trainable": False},
    }
    network = frozen | {"output": {**BLSTM["output"], "from": ["old_fw", "bw", "data"]}}
    preload = {"old": {"filename": source, "prefix": "old_", "init_for_train": True}}
    config = write_config(
        network=network, import_model_train_epoch1=source, preload_from_files=preload
    )
    api.train(config, data=dev_set)
    for ours, theirs in (("old_fw/kernel", "fw/kernel"), ("bw/bias", "bw/bias")):
        np.testing.assert_array_equal(weights("models/am.002.h5")[ours], weights(source)[theirs])
    report = capsys.readouterr().err
    assert "Of another shape there: 'output/W'" in report
    assert "Copied 3 variables" in report
    preload["old"]["prefix"] = ""
    with pytest.raises(DataError, match=r"`ignore_missing`.* lacks 'old_fw/kernel'"):
        api.train(config, data=dev_set, options={"model": "other", "preload_from_files": preload})


def test_initialize_from_model_takes_the_stored_network(trained, dev_set):
    source = str(Path(trained).with_name("am.001.h5"))
    api.train(
        write_config(network=FEED_FORWARD, load=source, initialize_from_model=True), data=dev_set
    )
    assert weights("models/am.002.h5").keys() == weights(source).keys()


def test_training_goes_on_from_returnns_checkpoint_and_fills_in_its_dev_score():
    for path in REFERENCE.glob("returnn.003.*"):
        shutil.copy(path, ".")
    Path("rates").write_text(
        "{3: EpochData(learningRate=0.0, error="
        "{'train_score': np.float32(2), 'devtrain_score': 2})}"
    )
    sizes = {"num_inputs": cases.INPUTS, "num_outputs": cases.CLASSES, "train": "never-opened.hdf"}
    config = write_config(
        network=cases.blstm("nativelstm2"), model="returnn", num_epochs=4, **sizes
    )
    data = [(np.ones((9, cases.INPUTS)), np.arange(9) % 5)]
    history = api.train(config, data=data, dev=data)
    assert history[3].scores["dev_score"] == pytest.approx(history[4].scores["dev_score"])
    before, after = (api.AcousticModel(config, epoch=e).log_posteriors(data[0][0]) for e in (3, 4))
    np.testing.assert_array_equal(before, after)


def test_a_state_from_mid_epoch_is_neither_the_initial_model_nor_a_finished_epoch(dev_set):
    options = {"network": FEED_FORWARD, "batch_size": 50, "save_epoch1_initial_model": True}
    config, segments = write_config(batching="default", **options), list(all_segments(dev_set))
    with pytest.raises(DataError, match="no target"):
        api.train(config, data=[*segments[:-1], segments[-1].replace(targets={})])
    initial = Path("models/am.000.h5").read_bytes()
    assert list(api.train(config, data=segments, options="model:b,load:models/am.resume.h5")) == [
        1,
        2,
    ]
    api.train(config, data=segments)
    assert Path("models/am.000.h5").read_bytes() == initial


def test_other_spellings_of_one_config_train_alike(dev_set):
    labeling = {"state_tying_file": dev_set["state_tying"]}
    streams = {"data": {"filename": dev_set["features"]}}
    streams["classes"] = {"filename": dev_set["alignment"], "allophone_labeling": labeling}
    Path("network.json").write_text(json.dumps(FEED_FORWARD))
    common = {"batch_size": 99, "learning_rate": 0.01, "num_epochs": 1}
    sizes = {"data": {"shape": (None, 16)}, "classes": {"dim": 34, "sparse": True}}
    options = {"get_network": lambda epoch, **_: FEED_FORWARD, "extern_data": sizes, "model": "a"}
    api.train(common | options, data=dev_set)
    lines = common | {"initialize_from_json": "network.json", "num_inputs": 16, "num_outputs": 34}
    lines |= {"model": "b", "train": json.dumps({"class": "SprintCacheDataset", "data": streams})}
    Path("lines").write_text("".join(f"{key} {value}\n" for key, value in lines.items()))
    api.train("lines")
    assert_same_weights("a.001.h5", "b.001.h5", 0)


def test_training_without_rasr_does_not_import_the_plugin():
    python(
        "import sys, sprint_bridge.api.training\n"
        "assert 'sprint_bridge.rasr.plugin' not in sys.modules"
    )
