"""Bad input, RASR's silent traps, and jobs that are stopped at any moment."""

import os
import re
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import sprint_bridge
from sprint_bridge import api
from sprint_bridge.demo import task
from sprint_bridge.nn.engine.evaluation import Evaluator
from sprint_bridge.nn.engine.optimizer import Optimizer
from sprint_bridge.nn.engine.preparation import Preparation
from sprint_bridge.nn.engine.step import TrainingStep
from sprint_bridge.nn.io.model_files import ModelFiles, ModelLock
from sprint_bridge.util.errors import BridgeError, ConfigError, DataError, Stopped, TrainingError
from tests.host import HostOptions
from tests.support import (
    FEED_FORWARD,
    all_segments,
    assert_same_weights,
    python,
    scores,
    write_config,
)


def feed(segments):
    for segment in segments:
        sprint_bridge.feedInputAndTargetAlignment(
            features=segment.features.T,
            targetAlignment=segment.targets["classes"].astype(np.uint32),
            segmentName=segment.name,
        )
    sprint_bridge.exit()


def start(**options):
    config = write_config(**{"network": FEED_FORWARD, **options})
    sprint_bridge.init(inputDim=task.DIMENSION, outputDim=task.CLASSES, config=config)


def at_call(monkeypatch, owner, method, numbers, action):
    """Runs `action(self)` before those calls of a method, counted across runs."""
    real, calls = getattr(owner, method), []

    def counted(*arguments, **keywords):
        calls.append(None)
        if len(calls) in numbers:
            action(arguments[0])
        return real(*arguments, **keywords)

    monkeypatch.setattr(owner, method, counted)
    return calls


def raising(error):
    def action(_):
        raise error

    return action


def send(number):
    def action(_):
        os.kill(os.getpid(), number)
        time.sleep(0.5)

    return action


def with_label(segment, label):
    labels = segment.targets["classes"].copy()
    labels[4] = label
    return segment.replace(targets={"classes": labels})


DAMAGES = {
    "label 34 at frame 4.* 34 classes": lambda s: with_label(s, task.CLASSES),
    "label -1 at frame 4": lambda s: with_label(s, -1),
    r"\d+ frames.* but \d+ labels": lambda s: s.replace(features=s.features[1:]),
    "the feature nan at frame 0.*feature-extraction": lambda s: s.replace(
        features=s.features * np.nan
    ),
    "features of dimension 15, .* takes 16.*num_inputs": lambda s: s.replace(
        features=s.features[:, 1:]
    ),
}


@pytest.mark.parametrize("message", DAMAGES)
def test_a_bad_segment_is_named_and_ends_the_run(message, train_set):
    segments = list(all_segments(train_set))
    segments[17] = DAMAGES[message](segments[17])
    before = threading.active_count(), len(os.listdir("/proc/self/fd"))
    start()
    with pytest.raises(DataError, match=f"'train/017/1' has {message}"):
        feed(segments)
    sprint_bridge.exit()
    assert sorted(os.listdir("models")) == ["am.lock", "am.resume.h5"]
    assert threading.active_count() <= before[0]
    assert len(os.listdir("/proc/self/fd")) <= before[1]


def test_bad_segments_are_counted_when_skipped(train_set, capsys):
    segments = list(all_segments(train_set))
    start(on_bad_segment="skip")
    feed([*(damage(segments[0]) for damage in DAMAGES.values()), *segments])
    start(model="clean")
    feed(segments)
    assert_same_weights("models/am.001.h5", "clean.001.h5", 0)
    assert "2 (label out of range), 1 (length mismatch), 1 (non-finite" in capsys.readouterr().err


@pytest.mark.parametrize("policy", ["stop", "skip"])
def test_a_loss_that_is_not_finite(policy, dev_set, capsys):
    segments = list(all_segments(dev_set))
    huge = segments[2].replace(name="huge", features=segments[2].features * 0 + 3e38)
    network = FEED_FORWARD | {
        "hidden": {"class": "conv", "filter_size": (1,), "padding": "same", "n_out": 9}
    }
    options = {"network": network, "on_bad_segment": policy, "chunking": 0, "batch_size": 9999}
    start(**options)
    feed(segments)
    good = Path("models/am.001.h5").read_bytes()
    start(**options)
    if policy == "stop":
        with pytest.raises(TrainingError, match=r"not finite in epoch 2, step 1, for 'huge'\."):
            feed([*segments, huge])
        assert sorted(os.listdir("models")) == ["am.001.h5", "am.lock"]
    else:
        feed([*segments, huge])
        assert "1 (non-finite loss)" in capsys.readouterr().err
        assert scores()[1] < scores()[0]
    assert Path("models/am.001.h5").read_bytes() == good


@pytest.mark.parametrize(
    ("sizes", "message"),
    [((15, 34), "15, but the network takes 16"), ((16, 30), "30 classes.* 34")],
)
def test_wrong_dimensions_are_refused_at_init(sizes, message):
    with pytest.raises(BridgeError, match=message):
        sprint_bridge.init(*sizes, config=write_config())
    ModelLock(ModelFiles(Path("models/am"))).release()


def test_system_exit_in_the_train_thread_reaches_the_host_through_a_full_buffer(host, monkeypatch):
    at_call(monkeypatch, TrainingStep, "update", {2}, raising(SystemExit(0)))
    with pytest.raises(RuntimeError, match="train thread failed: SystemExit"):
        host.train(write_config(buffer_megabytes=0))
    assert [path.name for path in Path("models").glob("*.h5")] == ["am.resume.h5"]


def test_an_exit_in_mid_epoch_saves_no_finished_epoch(train_set):
    segments = {segment.name: segment for segment in all_segments(train_set)}
    order = sprint_bridge.getSegmentList(
        "train", list(segments), config=write_config(network=FEED_FORWARD)
    )
    first = next(order)
    start()
    with pytest.raises(TrainingError, match="RASR ended in epoch 1"):
        feed([segments[first]])
    assert not Path("models/am.001.h5").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (HostOptions(shuffle=True), "`shuffle = false`"),
        (HostOptions(mini_batch_frames=64, buffer_frames=256), "`buffer-type = utterance`"),
        (HostOptions(mini_batch_frames=64), "Epoch 1 has no data.*`buffer-size`"),
    ],
)
def test_rasrs_silent_traps(options, message, host):
    with pytest.raises(ConfigError, match=message):
        host.train(write_config(), options=options)


@pytest.mark.parametrize(
    ("options", "warns"),
    [
        (HostOptions(buffer_frames=100), True),
        (HostOptions(buffer_frames=100, with_lengths=True), True),
        (HostOptions(segments=[f"train/00{n}/1" for n in range(9)], with_lengths=True), False),
        (HostOptions(partition=3), False),
    ],
)
def test_segments_that_never_arrive(options, warns, host, capsys):
    host.train(write_config(network=FEED_FORWARD), options=options)
    assert (
        bool(re.search("never arrived: 'train/.*`buffer-size`", capsys.readouterr().err)) == warns
    )


def test_an_empty_corpus_and_an_order_without_lengths(host):
    with pytest.raises(ConfigError, match=r"corpus\.file"):
        sprint_bridge.getSegmentList("train", [], config=write_config())
    with pytest.raises(ConfigError, match="python-segment-order-with-segment-info"):
        host.train(write_config(batching="laplace:.5"))


def test_a_second_job_on_the_model_is_refused(host):
    first = ModelLock(ModelFiles(Path("models/am")))
    with pytest.raises(ConfigError, match=f"being trained by process {os.getpid()}"):
        host.train(write_config())
    first.release()


RESUMED = {
    "ordered": (
        HostOptions(),
        {"shuffle_batches": True, "batch_size": 80, "seq_drop": 0.1, "gradient_noise": 0.1},
    ),
    "partitioned": (
        HostOptions(partition=4, select_partition=1),
        {"batch_size": 80, "accum_grad_multiple_step": 3},
    ),
    "held out": (
        HostOptions(counting_pass=True),
        {"dev_fraction": 0.3, "partition_epoch": 2, "batch_size": 120, "save_interval": 5},
    ),
    "no order": (
        HostOptions(python_order=False),
        {"dev_fraction": 0.3, "num_epochs": 1, "batch_size": 80},
    ),
    "criterion": (HostOptions("criterion-by-sprint"), {"loss": "sprint", "dev_fraction": 0.3}),
}


@pytest.mark.parametrize("case", RESUMED)
def test_a_stopped_and_a_killed_run_end_as_an_unbroken_one(case, host, monkeypatch):
    options, config = RESUMED[case][0], write_config(**RESUMED[case][1])
    stopping, killing = set(), set()
    steps = at_call(monkeypatch, Optimizer, "count", (), None)
    segments = at_call(monkeypatch, Preparation, "prepare", stopping, send(signal.SIGUSR2))
    host.train(f"{config},model:unbroken,learning_rate_file:unbroken", options=options)
    total, last = len(steps), f"{len(scores(path='unbroken')):03d}.h5"
    stopping.add(len(segments) * 4 // 3)
    with pytest.raises(Stopped, match="same command continues"):
        host.train(config, options=options)
    killing.add(total // 3)
    at_call(monkeypatch, Optimizer, "count", killing, raising(KeyboardInterrupt()))
    with pytest.raises((RuntimeError, KeyboardInterrupt)):
        host.train(f"{config},save_minutes:0", options=options)
    host.train(config, options=options)
    assert len(steps) == 2 * total
    assert_same_weights(f"unbroken.{last}", f"models/am.{last}", 0)
    assert Path("rates").read_text() == Path("unbroken").read_text()
    assert not Path("models/am.resume.h5").exists()


def test_a_kill_between_training_and_evaluation_costs_no_step(host, dev_set, monkeypatch):
    config = write_config(
        network=FEED_FORWARD, dev=dev_set, cleanup_old_models={"keep_last_n": 1, "keep_best_n": 1}
    )
    steps = at_call(monkeypatch, Optimizer, "count", (), None)
    at_call(monkeypatch, Evaluator, "score", {2}, raising(KeyboardInterrupt()))
    with pytest.raises(RuntimeError):
        host.train(config)
    trained = len(steps)
    Path("models/.am.002.h5.77.partial").write_text("what a kill during a save leaves")
    host.train(config)
    assert (len(steps), len(scores("dev_score"))) == (trained, 2)
    assert sorted(os.listdir("models")) == ["am.002.h5", "am.lock"]
    Path("rates").unlink()
    host.train(config)
    assert len(scores("dev_score")) == 2


def test_a_damaged_newest_checkpoint_is_reported_and_trained_again(train_set, capsys):
    config = write_config(network=FEED_FORWARD, train=train_set)
    api.train(config)
    Path("models/am.002.h5").rename("whole.h5")
    Path("models/am.002.h5").write_bytes(Path("whole.h5").read_bytes()[:3000])
    api.train(config)
    assert re.search(r"am\.002\.h5 is damaged.* Going back", capsys.readouterr().err)
    assert_same_weights("whole.h5", "models/am.002.h5", 0)
    assert Path("models/am.002.h5.unused-1").stat().st_size == 3000


def test_real_signals_and_an_exit_that_never_comes(train_set):
    config = write_config(network=FEED_FORWARD, buffer_megabytes=0, batch_size=50)
    code = f"""
import os, signal, sys, sprint_bridge
assert "numpy" not in sys.modules
from sprint_bridge.api.datasets import open_data
sprint_bridge.init(16, 34, {config!r})
os.kill(os.getpid(), {signal.SIGUSR1.value})
for index, segment in open_data({train_set!r}).read():
    sprint_bridge.feedInputAndTargetAlignment(segment.features.T, segment.targets["classes"])
    if index == 5 and not os.path.exists("models/am.resume.h5"):
        os.kill(os.getpid(), signal.SIGTERM)
"""
    stopped = python(code, status=1).stderr
    assert "session.py" in stopped.partition("most recent call first")[2]
    assert "Stopped on request in epoch 1" in stopped
    assert re.search(r"Starting epoch 1 from .*resume.h5, after \d+ segments", python(code).stderr)
    assert not Path("models/am.001.h5").exists()
