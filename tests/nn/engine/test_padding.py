"""The GPU's branch, forced onto the CPU: few shapes, equal results, and very long rows."""

import numpy as np
import pytest

from sprint_bridge.nn.backends.tensorflow.devices import Placement
from sprint_bridge.nn.backends.tensorflow.framework import keras, tf
from sprint_bridge.nn.backends.tensorflow.layers import recurrent
from sprint_bridge.nn.backends.tensorflow.scope import ComputeOptions
from sprint_bridge.nn.backends.tensorflow.scoring import TensorFlowBackend
from sprint_bridge.nn.config.data import BatchLimits, Chunking
from sprint_bridge.nn.data.padding import padded_shape
from sprint_bridge.nn.engine.metrics import Metrics
from sprint_bridge.nn.io.lazy import as_lazy
from tests.nn.engine.test_gpu import row
from tests.reference import cases
from tests.support import learner_of

CONV = {"class": "conv", "n_out": 4, "filter_size": (3,), "padding": "same"}
LSTM = {"class": "rec", "n_out": 4, "direction": -1}


def centred(source, **_):
    return source(0) - tf.reduce_mean(source(0), [0, 1], keepdims=True)


def augmented(self, source, **_):
    x = source(0)
    return self.network.cond_on_train(lambda: x * tf.random.uniform(tf.shape(x)), lambda: x)


def keras_model():
    return keras.Sequential(
        [keras.layers.Conv1D(4, 3, 2, "same"), keras.layers.BatchNormalization()]
    )


NETWORKS = {
    "own layers": cases.chain(
        {"class": "specaugment", "time_width": 3, "feature_width": 2},
        CONV | {"batch_norm": True},
        {"class": "self_attention", "n_out": 4, "num_heads": 2, "total_key_dim": 4}
        | {"attention_dropout": 0.2, "dropout": 0.2, "dropout_noise_shape": {"*": None}},
        LSTM,
    ),
    "a user's code": cases.chain(
        {"class": "eval", "eval": augmented},
        {"class": "eval", "eval": centred},
        {"class": "keras", "model": keras_model},
        {"class": "transposed_conv", "n_out": 4, "filter_size": [2]},
    ),
    "ctc": {
        "c": CONV,
        "output": {"class": "softmax", "loss": "ctc", "target": "orth", "from": "c"},
    },
    "pooling over time": cases.chain(
        cases.linear(4, "sigmoid"),
        mean={"class": "reduce", "mode": "mean", "axes": "T", "from": "l0"},
        scaled={"class": "linear", "n_out": 4, "with_bias": False, "from": "mean"},
        size={"class": "eval", "eval": "tf.math.log(source(0) * source(0))", "from": "scaled"},
        ratio={"class": "combine", "kind": "truediv", "from": ["l0", "mean"]},
        output={"class": "softmax", "loss": "ce", "from": ["ratio", "size"]},
    ),
    "full sum": {"c": CONV, "output": {"class": "softmax", "loss": "fast_bw", "from": "c"}},
}


def results(network, lengths):
    """Returns the scores of a step, the weights after it, and then each row's outputs."""
    random = np.random.default_rng(0)
    rows = [
        row(n, cases.INPUTS, [1, 2]).replace(features=random.normal(size=(n, 6)).astype("f4"))
        for n in lengths
    ]
    learner, metrics = learner_of({"lstm": "keras"}, network=network), Metrics()
    learner.rate = 0.01
    shape = learner.step.collate(rows).tensors[0]["data"].shape
    learner.train(rows, metrics)
    weights = learner.network.weights()
    placement = Placement("CPU", (0,), learner.network.compute)
    backend = TensorFlowBackend(
        learner.network.graph,
        lambda c: as_lazy({n: weights[n] for n in c.weight_shapes}),
        placement,
    )
    outputs = backend.run([{"data": given.features} for given in rows])
    return shape, [metrics.sums, metrics.posterior_sum, metrics.frames, weights, outputs]


def assert_close(found, expected):
    for one, other in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("name", NETWORKS)
def test_padding_changes_no_result(name, monkeypatch):
    lengths = [5 + index % 9 for index in range(17)]
    plain_shape, expected = results(NETWORKS[name], lengths)
    monkeypatch.setattr(ComputeOptions, "is_for_gpu", True)
    shape, found = results(NETWORKS[name], lengths)
    assert (plain_shape[:2], shape[:2]) == ((17, 13), (18, 64))
    assert_close(found, expected)


def test_an_lstm_runs_in_parts_beyond_cudnns_limit(monkeypatch):
    _, expected = results(cases.chain(LSTM), [57, 9])
    frames = []

    def call(layer, tensor, real=keras.layers.LSTM.__call__, **keywords):
        noted = tf.numpy_function(lambda x: frames.append(x.shape[1]) or 0, [tensor], tf.int64)
        with tf.control_dependencies([noted]):
            return real(layer, tf.identity(tensor), **keywords)

    monkeypatch.setattr(ComputeOptions, "is_for_gpu", True)
    monkeypatch.setattr(recurrent, "MAX_CUDNN_FRAMES", 25)
    monkeypatch.setattr(keras.layers.LSTM, "__call__", call)
    assert_close(results(cases.chain(LSTM), [57, 9])[1], expected)
    assert frames == [22] * 6


def test_segments_of_up_to_twenty_seconds_take_few_lengths_and_little_padding():
    lengths = np.arange(100, 2001)
    padded = np.array([padded_shape(1, int(frames))[1] for frames in lengths])
    assert (padded >= lengths).all()
    assert len(set(padded)) <= 24
    assert padded.sum() < 1.06 * lengths.sum()


def test_full_batches_of_chunks_keep_their_shape():
    limits = BatchLimits(frames=5000, chunking=Chunking(150, 75))
    shapes = [padded_shape(rows, frames, limits) for rows, frames in [(33, 150), (21, 140), (3, 9)]]
    assert shapes == [(33, 150), (22, 150), (3, 64)]
