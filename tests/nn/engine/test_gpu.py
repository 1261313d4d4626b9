"""What can be known about the GPU's path without one: kernels, traffic, devices, the self-check."""

import functools
import json
import multiprocessing
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from tensorflow.python.framework import kernels

from sprint_bridge import api
from sprint_bridge.diagnostics.doctor import gpu_findings
from sprint_bridge.nn.backends.tensorflow import ctc, devices
from sprint_bridge.nn.backends.tensorflow.framework import tf
from sprint_bridge.nn.backends.tensorflow.importing import matching_the_host
from sprint_bridge.nn.backends.tensorflow.layers import recurrent
from sprint_bridge.nn.backends.tensorflow.scoring import TensorFlowBackend
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.engine import objective
from sprint_bridge.nn.engine.external_step import ExternalStep
from sprint_bridge.nn.engine.metrics import Metrics
from sprint_bridge.nn.engine.replicas import Replicas
from sprint_bridge.nn.engine.sprint_loss import SprintLoss
from sprint_bridge.nn.engine.worker_rank import WorkerRank
from sprint_bridge.nn.kernels.full_sum import Automaton
from sprint_bridge.nn.scoring import backends
from sprint_bridge.util.errors import ConfigError, DataError
from tests.support import FEED_FORWARD, ROOT, TASK_OPTIONS, Learner, graph_of, python

ON_THE_HOST = {
    "PyFuncStateless": "the full sum, which gets only the columns that its automata use",
    "EditDistance": "CTC's label error, which gets only the best labels",
}
CONFIGS = {path.stem: (path, {}) for path in sorted((ROOT / "examples").glob("*.config"))}
CONFIGS["ctc"] = (ROOT / "examples" / "blstm.config", {"loss": "ctc", "target": "orth"})


def row(frames, inputs, labels):
    """Its automaton lets each label last for any number of frames."""
    states = np.arange(1, len(labels) + 1)
    edges = np.hstack([[states - 1, states, labels], [states, states, labels]]).astype(np.int32)
    targets = {"classes": np.zeros(frames, np.int32), "orth": np.int32(labels)}
    automaton = Automaton(edges, np.zeros(edges.shape[1], np.float32))
    return Segment("", np.ones((frames, inputs), np.float32), targets, automaton=automaton)


@functools.cache
def gpu_kernels(operation):
    found = kernels.get_registered_kernels_for_op(operation).kernel
    return [kernel for kernel in found if kernel.device_type in ("GPU", "DEFAULT")]


def without_gpu_kernel(function):
    """Returns the operations, with their types, of a traced function and all that it calls."""
    graph = function.graph.as_graph_def()
    nodes = [*graph.node, *(node for called in graph.library.function for node in called.node_def)]

    def fits(node, constraint):
        given = node.attr[constraint.name]
        types = [given.type] if given.type else given.list.type
        return set(types) <= set(constraint.allowed_values.list.type)

    return {
        (node.op, *(tf.as_dtype(a.type).name for a in node.attr.values() if a.type))
        for node in nodes
        if node.op not in ON_THE_HOST
        and not any(all(fits(node, c) for c in k.constraint) for k in gpu_kernels(node.op))
    }


@pytest.mark.skipif(not gpu_kernels("MatMul"), reason="this TensorFlow is built without CUDA")
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", CONFIGS)
def test_every_operation_of_the_examples_has_a_gpu_kernel(name, dtype, monkeypatch):
    """Keras is told that there is a GPU, and the steps are traced but not run."""
    monkeypatch.setattr("keras.src.backend.tensorflow.rnn._is_gpu_available", lambda: True)
    if name == "ctc":  # Its LSTMs then run in two parts.
        monkeypatch.setattr(recurrent, "MAX_CUDNN_FRAMES", 40)
    settings = Settings(*CONFIGS[name])
    learner = Learner(settings, {"lstm": "cudnn", "dtype": dtype})
    if (loss := learner.network.nodes[-1].loss).kind == "sprint":
        parts = (settings, learner.network, learner.replicas, mock.Mock())
        learner.step = ExternalStep(*parts, SprintLoss("output", loss, is_softmax=True))
    traced = []

    def keep_instead_of_running(function, *_, **__):
        traced.append(function)
        raise InterruptedError

    placement = devices.Placement("CPU", (0,), learner.network.compute)
    scorer = TensorFlowBackend(graph_of(settings), lambda _: {}, placement)
    rows = [row(9, learner.network.graph.input_dim, [1, 2])]
    monkeypatch.setattr(
        type(scorer.function.get_concrete_function()), "__call__", keep_instead_of_running
    )
    with pytest.raises(InterruptedError):
        learner.train(rows, Metrics())
    for function in (*traced, scorer.function.get_concrete_function()):
        assert without_gpu_kernel(function) == set()


def test_the_check_for_kernels_can_fail():
    def trace(function, dtype):
        return tf.function(function).get_concrete_function(tf.TensorSpec([2, 1, 3], dtype))

    assert without_gpu_kernel(trace(lambda x: tf.nn.ctc_greedy_decoder(x, [2]), tf.float32))
    assert without_gpu_kernel(trace(lambda x: x @ tf.transpose(x, [0, 2, 1]), tf.int32))


@pytest.mark.parametrize(("loss", "most"), [("ce", 0.005), ("fast_bw", 0.02)])
def test_few_bytes_cross_to_the_host(loss, most, monkeypatch):
    """The bound is a share of the scores' size. A full sum on all classes would move twice that."""
    crossed, classes, frames = [], 12001, 300

    def counted(function):
        def call(*arguments):
            results = function(*arguments)
            crossed.extend(np.asarray(a).nbytes for a in tf.nest.flatten([arguments[1:], results]))
            return results

        return call

    def on_host(function, *arguments, real=tf.numpy_function):
        return real(lambda *arrays: counted(lambda _, *a: function(*a))(None, *arrays), *arguments)

    monkeypatch.setattr(tf, "numpy_function", on_host)
    monkeypatch.setattr(objective.Traced, "__call__", counted(objective.Traced.__call__))
    network = {"output": {"class": "softmax", "loss": loss}}
    learner = Learner(Settings({"network": network, "num_inputs": 2, "num_outputs": classes}), {})
    metrics = Metrics()
    learner.train([row(frames, 2, np.arange(90) * 133)], metrics)
    assert metrics.frames == frames
    assert 0 < sum(crossed) < most * frames * classes * 4


def test_ctc_on_the_device_equals_tensorflows_fused_operations():
    random = np.random.default_rng(0)
    logits = tf.constant(3 * random.standard_normal((4, 12, 5), np.float32))
    labels = np.int32([[1, 1, 2, 0], [3, 0, 0, 0], [0, 0, 0, 0], [2, 2, 2, 1]])
    frames, counts = np.int32([12, 7, 1, 6]), np.int32([4, 1, 0, 4])
    results = []
    for loss in (ctc.fused_loss, ctc.loss_on_device):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            losses = loss(logits, frames, labels, counts)
        results.append((losses, tape.gradient(losses, logits)))
    for fused, on_device in zip(*results, strict=True):
        np.testing.assert_allclose(on_device, fused, atol=2e-5, rtol=1e-5)
    (best,), _ = tf.nn.ctc_greedy_decoder(tf.transpose(logits, [1, 0, 2]), frames)
    spoken = tf.RaggedTensor.from_tensor(np.int64(labels), counts).to_sparse()
    np.testing.assert_array_equal(
        ctc.best_path_errors(logits, frames, labels, counts), tf.edit_distance(best, spoken, False)
    )


def test_a_tensorflow_that_is_in_use_still_runs_on_the_gpu_that_the_log_names(monkeypatch):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["a", "b", "c"])
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["b", "c"])
    monkeypatch.setattr(tf.config, "set_visible_devices", mock.Mock(side_effect=RuntimeError))
    placement = devices.set_up(Settings({"device": "gpu:2"}).device)
    assert "on GPU 2 in" in str(placement)
    assert Replicas(placement, WorkerRank(), 1).device == "/GPU:1"
    for device in ("gpu:0", "cpu:0,cpu:1"):
        with pytest.raises(ConfigError, match="set up without it"):
            devices.set_up(Settings({"device": device}).device)


@pytest.mark.parametrize(("gpus", "way"), [(1, "NCCL"), (0, "AUTO")])
def test_gpu_workers_sum_by_nccl(gpus, way, monkeypatch):
    cluster = {"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(cluster))
    monkeypatch.setattr("sprint_bridge.nn.engine.replicas.Watchdog", mock.Mock())
    with mock.patch.object(tf.distribute, "MultiWorkerMirroredStrategy") as strategy:
        Replicas(devices.choose(Settings({}).device, gpus), WorkerRank(0, 2), 1)
    assert strategy.call_args.args[1].implementation.name == way


def test_the_self_check_passes_on_two_devices_and_finds_a_planted_error():
    code = """
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.engine import objective
from sprint_bridge.diagnostics.self_check import compare
from sprint_bridge.nn.backends.tensorflow.devices import set_up
placement = set_up(Settings({"device": "cpu:0,cpu:1"}).device)
print(next(compare("full sum", placement)).agrees)
objective.sum_over_replicas = lambda tensors: tensors
print(next(compare("BLSTM", placement)).agrees)
"""
    result = python(code)
    assert (result.stdout.split(), result.stderr) == (["True", "False"], "")


@pytest.fixture
def pretended_gpu(monkeypatch):
    """The scorer takes its GPU's branch, with Keras's LSTM on the CPU."""

    def choose(settings, *_, real=devices.choose):
        placement = real(settings, 1)
        return replace(placement, compute=replace(placement.compute, lstm="keras"))

    monkeypatch.setattr(backends, "may_have_gpu", lambda: True)
    monkeypatch.setattr(devices, "choose", choose)
    monkeypatch.setattr(devices, "_configure", lambda *_: None)
    monkeypatch.setattr(devices.Placement, "devices", ["/CPU:0"])


def in_fork(function):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(function()))
    child.start()
    try:
        assert ours.poll(60)
        return ours.recv()
    finally:
        child.kill()
        child.join()


def test_a_fork_scores_on_the_cpu_or_is_refused(trained, pretended_gpu):
    features = np.random.default_rng(0).normal(size=(20, 16))
    model = api.AcousticModel(trained)
    insisting = api.AcousticModel(trained, options="scorer_backend:tensorflow")
    assert all("TensorFlow on GPU" in str(each.scorer.backend) for each in (model, insisting))
    expected = model.log_posteriors(features)

    def score():
        with pytest.raises(ConfigError, match=r"fork .* threads"):
            insisting.log_posteriors(features)
        return [each.log_posteriors(features) for each in (model, api.AcousticModel(trained))]

    np.testing.assert_allclose(in_fork(score), [expected] * 2, atol=1e-4)


def test_export_compares_in_float32_under_mixed_precision(trained, pretended_gpu):
    model = api.AcousticModel(trained, options="mixed_precision:true")
    assert api.export(model, "am.onnx") < 1e-4
    assert "float16" in str(model.scorer.backend)


def test_scoring_says_that_memory_ran_out(trained, monkeypatch):
    model = api.AcousticModel(trained, options="scorer_backend:tensorflow")
    monkeypatch.setattr(model.scorer.backend, "function", lambda _: tf.zeros([10**15]))
    with pytest.raises(DataError, match=r"'a': Out of memory scoring 9 frames\. Split.*10{15}"):
        model.scorer.log_posteriors(Segment("a", np.ones((9, 16))))


def test_deterministic_train_turns_tensorflows_determinism_on(dev_set):
    from tensorflow.python.framework import config

    options = TASK_OPTIONS | {"network": FEED_FORWARD, "num_epochs": 1}
    api.train(options, data=dev_set)
    assert not config.is_op_determinism_enabled()
    try:
        api.train(options | {"deterministic_train": True, "num_epochs": 2}, data=dev_set)
        assert config.is_op_determinism_enabled()
        assert Path("models/am.002.h5").exists()
    finally:
        config.disable_op_determinism()


def test_doctor_names_the_card_that_tensorflow_was_not_built_for():
    log = (
        "W0000 00:00:1.5 7 gpu_device.cc:2459] TensorFlow was not built with CUDA kernel binaries "
        "compatible with compute capability 12.0a. CUDA kernels will be jit-compiled from PTX"
    )
    cards = ["0, A40, compute capability 8.6", "1, RTX 5090, compute capability 12.0"]
    old, new = gpu_findings(cards, log)
    assert (old.level, new.level) == ("ok", "problem")
    assert new.detail == f"{cards[1]}: TensorFlow was not built for it"


def test_a_failed_import_names_the_tensorflow_that_rasr_is_linked_to(monkeypatch):
    monkeypatch.setattr("ctypes.CDLL", lambda _: mock.Mock(TF_Version=lambda: b"2.18.1"))
    with pytest.raises(ConfigError, match=r"pip install tensorflow==2\.18\.1"), matching_the_host():
        raise ImportError("undefined symbol")
