"""A long job keeps its work through stalls and failures, does not grow, and says what happened."""

import gc
import os
import re
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import sprint_bridge
from sprint_bridge import api
from sprint_bridge.nn.backends.tensorflow.framework import tf
from sprint_bridge.nn.backends.tensorflow.network import Network
from sprint_bridge.nn.config.data import BatchLimits, Chunking
from sprint_bridge.nn.data.batching import Batcher, BatchLayout
from sprint_bridge.nn.engine import report
from sprint_bridge.nn.engine.external_step import ExternalStep
from sprint_bridge.nn.engine.metrics import Metrics
from sprint_bridge.nn.engine.optimizer import Optimizer
from sprint_bridge.nn.engine.sprint_loss import ExternalGradient, SprintLoss
from sprint_bridge.nn.io.checkpoint import read_checkpoint
from sprint_bridge.util.errors import ConfigError, DataError, Stopped, TrainingError
from tests.support import assert_same_weights, learner_of, wait_for, write_config

OUTPUT = {"class": "softmax", "loss": "ce"}
TINY = {"network": {"output": OUTPUT}, "num_inputs": 2, "num_outputs": 2, "model": "m/am"}
TINY |= {"batch_size": 6, "learning_rate": 0.01, "num_epochs": 1, "chunking": 0}
RESUME = Path("m/am.resume.h5")


def segment(index, frames=6):
    features = np.random.default_rng(index).normal(size=(frames, 2)).astype(np.float32)
    return api.Segment(f"s{index}", features, {"classes": features.argmax(1)})


DATA = [segment(index) for index in range(8)]


@pytest.fixture
def quick_stalls(monkeypatch):
    for module in ("stopping", "trainer", "session"):
        monkeypatch.setattr(f"sprint_bridge.nn.engine.{module}.STALL_SECONDS", 0.1)


def greedy_at(frames):
    """Returns a network that asks for a petabyte on rows of that length."""

    def greedy(source, **_):
        size = tf.cast(tf.equal(tf.shape(source(0))[1], frames), tf.int64) * 10**15
        return source(0) + tf.reduce_sum(tf.fill([size], source(0)[0, 0, 0]))

    layers = {"in": {"class": "eval", "eval": greedy, "from": "data"}}
    return {"network": layers | {"output": OUTPUT | {"from": "in"}}}


def test_running_out_of_memory_is_explained_saved_and_resumed_with_other_limits():
    data = [*DATA[:5], segment(99, 50), *DATA[5:]]
    with pytest.raises(TrainingError) as failure:
        api.train(TINY | greedy_at(50), data=data)
    assert re.fullmatch(
        r"Out of memory in epoch 1, step 5, .* 50 frames: 's99'\. Lower `batch_size`.* "
        r"Cause: OOM when allocating tensor with shape\[10{15}\][^\[]*",
        str(failure.value),
    )
    assert read_checkpoint(RESUME).position.step == 5
    limited = TINY | greedy_at(50) | {"max_seq_length": 20}
    api.train(limited, data=data)
    api.train(limited | {"model": "unbroken"}, data=data)
    assert_same_weights("m/am.001.h5", "unbroken.001.h5", 0)


def test_a_failure_in_the_middle_of_an_update_is_not_saved(monkeypatch):
    def failing_at_step_3(self, gradients, norm, statistics, factors, seed, real=Optimizer.update):
        real(self, gradients, norm, statistics, factors, seed)
        tf.debugging.assert_less(seed[1], np.int64(3), "planted")

    monkeypatch.setattr(Optimizer, "update", failing_at_step_3)
    with pytest.raises(TrainingError, match=r"TensorFlow failed in epoch 1, step 3, .*s3.*planted"):
        api.train(TINY, data=DATA)
    assert not RESUME.exists()


@pytest.mark.parametrize("context", [1, 3])
def test_stored_rows_are_cut_and_batched_anew_under_smaller_limits(context):
    layout = BatchLayout(context_window=context)
    before = Batcher(BatchLimits(frames=99), layout)
    after = Batcher(BatchLimits(frames=2 * (context + 3), chunking=Chunking(4, 4)), layout)
    for row in (segment(0, 3), segment(1, 10)):
        before.add(row, Counter())
    after.restore(before.state(), Counter())
    after.flush()
    batches = [after.pop(), after.pop()]
    assert [[row.frames - context + 1 for row in rows] for rows in batches] == [[3, 4], [4, 2]]
    np.testing.assert_array_equal(batches[1][0].features[context // 2], segment(1, 10).features[4])


def test_a_stop_is_answered_while_the_train_thread_stalls(quick_stalls):
    released = threading.Event()

    def transform(given):
        if given.name == "s5" and not released.is_set():
            signal.raise_signal(signal.SIGTERM)
            released.wait(60)
        return given

    config = TINY | {"segment_transform": transform}
    with pytest.raises(Stopped, match="after step 5"):
        api.train(config, data=DATA)
    released.set()
    api.train(config, data=DATA)
    api.train(config | {"model": "unbroken"}, data=DATA)
    assert_same_weights("m/am.001.h5", "unbroken.001.h5", 0)


def test_a_stop_is_answered_while_the_host_computes_an_error_signal(quick_stalls):
    def host(model, stop_at=None):
        sprint_bridge.init(2, 2, f"{config},model:{model}", "criterion-by-sprint")
        for given in DATA:
            posteriors = sprint_bridge.feedInput(given.features.T, None, given.name)
            if given.name == stop_at:
                signal.raise_signal(signal.SIGTERM)
                wait_for(RESUME.exists)
            sprint_bridge.finishError(1.0, posteriors - np.eye(2)[:, :1], "softmax")
        sprint_bridge.exit()

    config = write_config(**TINY, loss="sprint", learning_rate_file=None)
    with pytest.raises(Stopped, match="after step 4"):
        host("m/am", "s4")
    host("m/am")
    host("unbroken")
    assert_same_weights("m/am.001.h5", "unbroken.001.h5", 0)


def test_a_job_that_is_stuck_inside_h5py_saves_and_exits():
    """The read holds h5py's lock, and keeps Python from running its signal handlers."""
    code = f"""
import os, h5py, numpy as np, sprint_bridge
from sprint_bridge.nn.engine import stopping
stopping._SECONDS_FOR_THE_SOURCE = 0.1
file = h5py.File("data.hdf", "w")
inputs = file.create_dataset("inputs", (9,), "f4", external=[("pipe", 0, 36)])
os.mkfifo("pipe")
sprint_bridge.init(2, 2, {write_config(**TINY, buffer_megabytes=0)!r})
for index in range(6):
    sprint_bridge.feedInputAndTargetAlignment(np.ones((2, 6)), np.zeros(6, int), None, str(index))
import signal
signal.siginterrupt(signal.SIGTERM, False)
print(flush=True)
inputs[:]
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as job:
        try:
            job.stdout.readline()
            time.sleep(0.2)
            job.terminate()
            log = job.communicate(timeout=120)[1]
        finally:
            job.kill()
    assert (job.returncode, "Stopped on request" in log) == (1, True), log
    assert read_checkpoint(RESUME).position.step >= 4


def test_a_signal_to_a_fork_does_not_stop_training():
    def hook():
        if (child := os.fork()) == 0:
            signal.raise_signal(signal.SIGTERM)
            os._exit(0)
        os.waitpid(child, 0)
        time.sleep(0.1)

    assert list(api.train(TINY | {"init_train_epoch_posthook": hook}, data=DATA)) == [1]


@pytest.mark.parametrize("loss", ["ce", "sprint"])
def test_no_stage_outlives_its_epochs(loss, monkeypatch):
    """Both the loss and the LSTM have custom gradients, which TensorFlow would keep."""
    handles, alive = [], []

    def build(self, *arguments, real=Network.__init__):
        alive.append(sum(handle() is not None for handle in handles))
        real(self, *arguments)
        handles.append(weakref.ref(self.variables["output/W"].handle))

    def network(epoch):
        output = {"class": "softmax", "loss": loss, "from": "lstm"}
        return {"lstm": {"class": "rec", "n_out": epoch}, "output": output}

    monkeypatch.setattr(Network, "__init__", build)
    monkeypatch.setattr(
        ExternalStep, "_pool_criterion", lambda _: lambda _, x: lambda: [ExternalGradient(1, x[0])]
    )
    api.train(TINY | {"network": None, "get_network": network, "num_epochs": 2}, data=DATA[:1])
    assert alive == [0, 0]
    gc.collect()
    assert [handle() for handle in handles] == [None, None]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (DATA[7].replace(targets={}), "In `dev`: Segment 's7' has no target `classes`"),
        (DATA[7].replace(features=np.ones((6, 3))), "In `dev`: Segment 's7' .* dimension 3"),
    ],
)
def test_what_a_dev_set_lacks_is_found_before_the_first_step(last, message):
    with pytest.raises(DataError, match=message):
        api.train(TINY, data=DATA, dev=[*DATA[:7], last])
    assert os.listdir("m") == ["am.lock"]


def test_what_a_later_stage_needs_of_a_dev_set_is_found_before_its_first_step():
    def network(epoch):
        return {"output": OUTPUT | {"n_out": 2, "target": "classes" if epoch == 1 else "other"}}

    data = [DATA[0].replace(targets=dict.fromkeys(("classes", "other"), np.zeros(6, int)))]
    with pytest.raises(DataError, match=r"In `dev`: .* no target `other`"):
        api.train(
            TINY | {"network": None, "get_network": network, "num_epochs": 2}, data=data, dev=DATA
        )
    assert sorted(os.listdir("m")) == ["am.001.h5", "am.lock"]


def test_a_dev_set_without_alignments_for_the_loss_sprint():
    with pytest.raises(ConfigError, match="needs alignments, and 's0' has none"):
        api.train(TINY | {"loss": "sprint"}, data=DATA, dev=[DATA[0].replace(targets={})])


def test_the_epochs_line_accounts_for_all_its_time(monkeypatch, capsys):
    """The clock moves only where the test says."""
    clock = [1e12]

    def transform(given):
        clock[0] += 30 if given.name == "s0" else 10
        return given

    def save_epoch(*_):
        clock[0] += 50

    monkeypatch.setattr(report, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    monkeypatch.setattr("sprint_bridge.nn.engine.writer.ModelWriter.save_epoch", save_epoch)
    api.train(TINY | {"segment_transform": transform}, data=DATA[:1], dev=DATA[1:2])
    shares = "0 % waiting for data, 30 % preparing, 0 % steps, 20 % dev sets, 50 % saving."
    assert f"; 100.0 s: {shares}" in capsys.readouterr().err


def external_learner(compute, criterion):
    learner = learner_of(compute, network={"output": {"class": "softmax", "loss": "sprint"}})
    loss = SprintLoss("output", learner.network.nodes[-1].loss, is_softmax=True)
    parts = (learner.settings, learner.network, learner.replicas, None, loss)
    learner.step, learner.rate = ExternalStep(*parts, host=criterion), 0.1
    return learner


def test_sequence_training_retries_an_overflow_and_names_only_the_bad_row():
    asked = []

    def criterion(rows, logits):
        asked.append([row.name for row in rows])
        return lambda: [ExternalGradient(1.0, np.eye(*x.shape), "logits") for x in logits]

    good = api.Segment("good", np.eye(6, dtype=np.float32))
    bad = good.replace(name="bad", features=good.features * np.nan)
    exact = external_learner({}, criterion)
    exact.train([good], Metrics())
    half = external_learner({"lstm": "keras", "dtype": "float16"}, criterion)
    half.step.restore({"loss_scale": [2.0**20]}, 0)
    with pytest.raises(TrainingError, match=r"not finite in .* for 'bad'\."):
        half.train([good, bad], Metrics())
    metrics = Metrics()
    half.train([good], metrics)
    assert (half.step.number, metrics.skips, asked) == (1, {}, [["good"], ["good"]])
    assert half.step.state()["loss_scale"] < 2.0**16
    for name, expected in exact.network.weights().items():
        np.testing.assert_allclose(half.network.weights()[name], expected, atol=1e-4)
