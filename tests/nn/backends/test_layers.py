"""What RETURNN cannot serve as the oracle for: kernels, randomness, and users' own layers."""

from unittest import mock

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.nn.backends.tensorflow.framework import keras, tf
from sprint_bridge.nn.backends.tensorflow.network import Network
from sprint_bridge.nn.backends.tensorflow.scope import ComputeOptions
from sprint_bridge.nn.config.data import BatchLimits, Chunking
from sprint_bridge.nn.data.batching import Batcher, collate
from sprint_bridge.nn.engine.metrics import Metrics
from sprint_bridge.util.errors import SegmentError
from tests.reference import cases
from tests.reference.cases import chain, of
from tests.support import (
    gradients_of,
    graph_of,
    learner_of,
    settings_of,
)

RANDOM = np.random.default_rng(0)
ROWS = [
    api.Segment(str(n), RANDOM.normal(size=(n, 6)), {"classes": RANDOM.integers(0, 5, n)})
    for n in (3, 50)
]
SEED = tf.constant([1, 2], tf.int64)


def gradients(learner, rows, padding=0.0):
    arrays = collate([learner.prepare(row) for row in rows], learner.layout)
    arrays["data"][0, rows[0].frames :] = padding
    return gradients_of(learner, arrays)


def layer_output(network, layer, data, seed=SEED, training=True):
    batch = {
        "data": tf.constant(data, tf.float32),
        "data:lengths": tf.fill([len(data)], data.shape[1]),
    }
    built = Network(graph_of(settings_of(network=network)), ComputeOptions(), True)
    return built.run(batch, training, seed).values[layer].tensor.numpy()


@pytest.mark.parametrize(
    "case",
    [
        "nativelstm2",
        "normalised_lstm_gates",
        "attention",
        "attentive_pooling",
        "conv_2d",
        "pool",
        "reduce",
    ],
)
def test_a_batchs_gradient_is_the_sum_of_its_rows_even_with_nan_in_the_padding(case):
    learner = learner_of(network=cases.NETWORKS[case], subsample_alignment=True)
    alone = [gradients(learner, [row]) for row in ROWS]
    for joined, first, second in zip(gradients(learner, ROWS, np.nan), *alone, strict=True):
        np.testing.assert_allclose(joined, first + second, atol=1e-4)
    with mock.patch.object(learner.network, "run", wraps=learner.network.run) as traces:
        for rows in (ROWS, ROWS[:1]):
            learner.train([learner.prepare(row) for row in rows], Metrics())
    assert traces.call_count == 1


def test_gradient_noise_reaches_weights_whose_gradient_has_no_static_shape():
    learner = learner_of(network=cases.NETWORKS["transposed_conv"], gradient_noise=1e4)
    learner.rate = 1e-4
    learner.train([learner.prepare(row) for row in ROWS], Metrics())
    assert 0.1 < np.abs(learner.network.weights()["l1/bias"]).max() < 2.1


def test_mixed_precision_follows_float32_and_lowers_its_loss_scale():
    network = {**cases.NETWORKS["attention"], "l0": of("rec", n_out=6, batch_norm=True)}
    results = []
    for dtype in ("float32", "float16"):
        learner = learner_of({"lstm": "keras", "dtype": dtype}, network=network)
        learner.rate = 0.001
        learner.step.restore({"loss_scale": [2.0**20]}, 0)
        learner.train([learner.prepare(row) for row in ROWS], Metrics())
        results.append(learner.network.weights())
    assert (learner.step.number, learner.step.state()["loss_scale"] < 2**16) == (1, True)
    for name, expected in results[0].items():
        np.testing.assert_allclose(results[1][name], expected, atol=2e-3)


def test_products_in_bfloat16_give_nearly_the_gradients_of_float32():
    network = chain(of("linear", n_out=32, activation="tanh"))
    changes = []
    for in_bfloat16 in (False, True):
        compute = {"lstm": "keras", "bfloat16_products": in_bfloat16}
        learner = learner_of(compute, network=network, optimizer="sgd")
        learner.rate = 1
        before = learner.network.weights()["output/W"]
        learner.train([learner.prepare(row) for row in ROWS], Metrics())
        changes.append(learner.network.weights()["output/W"] - before)
    assert 1e-4 < np.linalg.norm(changes[1] - changes[0]) / np.linalg.norm(changes[0]) < 2e-2


def test_a_layers_learning_rate_scale_shrinks_only_its_own_steps():
    changes = []
    for scale in (1, 0.25):
        network = chain(of("linear", n_out=4, learning_rate_scale=scale))
        learner = learner_of(network=network, optimizer="adam")
        learner.rate = 0.01
        before = learner.network.weights()
        learner.train([learner.prepare(row) for row in ROWS], Metrics())
        changes.append({name: w - before[name] for name, w in learner.network.weights().items()})
    assert len(changes[0]) == 4
    for name, change in changes[0].items():
        expected = change if name.startswith("output/") else 0.25 * change
        np.testing.assert_allclose(changes[1][name], expected, atol=1e-6)
        assert abs(change).max() > 0.005


def test_the_gpus_lstm_is_one_cudnn_operation(monkeypatch):
    """Keras is told that there is a GPU, and the graph is traced but not run."""
    monkeypatch.setattr("keras.src.backend.tensorflow.rnn._is_gpu_available", lambda: True)
    network = Network(
        graph_of(settings_of(network=cases.blstm("lstmp"))),
        ComputeOptions("cudnn", "float16"),
        True,
    )
    specs = {
        "data": tf.TensorSpec([None, None, 6]),
        "data:lengths": tf.TensorSpec([None], tf.int32),
    }
    function = tf.function(lambda batch: network.run(batch, True).values["output"].tensor)
    types = [op.type for op in function.get_concrete_function(specs).graph.get_operations()]
    assert types.count("CudnnRNNV3") == 2
    assert not {"While", "StatelessWhile", "Assert"} & set(types)


def test_dropout_has_one_mask_for_all_frames_that_follows_the_seed():
    ones, network = np.ones((3, 40, 6)), chain(of("dropout", dropout=0.5))
    first, again, other = (layer_output(network, "l0", ones, SEED + shift) for shift in (0, 0, 1))
    assert set(np.unique(first)) == {0, 2}
    assert (first == first[0, 0]).all()
    assert ((first == again).all(), (first == other).all()) == (True, False)
    elementwise = layer_output(
        chain(of("dropout", dropout=0.5, dropout_noise_shape={"*": None})), "l0", ones
    )
    assert 0.3 < np.mean(elementwise != elementwise[0, 0]) < 0.7


def test_specaugment_masks_stretches_in_training_only():
    ones, network = (
        np.ones((50, 80, 6)),
        chain(of("specaugment", time_width=5, feature_masks=1, feature_width=2)),
    )
    assert layer_output(network, "l0", ones, training=False).all()
    masked = layer_output(network, "l0", ones) == 0
    frames, features = masked.all(axis=2), masked.all(axis=1)
    assert (masked == (frames[:, :, None] | features[:, None])).all()
    assert (5 < frames.sum(axis=1).max() <= 10, features.sum(axis=1).max()) == (True, 2)


def test_a_users_layer_trains_and_its_stride_is_found():
    class Halve(keras.layers.Layer):
        def __init__(self, n_out):
            super().__init__()
            self.dense = keras.layers.Dense(n_out)

        def call(self, inputs):
            return self.dense(inputs[:, ::2])

    learner = learner_of(
        network=chain(of("config.Halve", n_out=4)), Halve=Halve, subsample_alignment=True
    )
    assert [learner.network.computation.output_frames("output", n) for n in (1, 2, 3, 50)] == [
        1,
        1,
        2,
        25,
    ]
    assert [gradient.any() for gradient in gradients(learner, ROWS)] == [True] * 4


def test_context_window_gives_a_chunk_its_real_neighbours():
    network = chain(cases.conv((5,), "valid"))
    learner = learner_of(network=network, context_window=5, chunk_eval=True)

    totals = []
    for chunking in (None, Chunking(7, 7)):
        batcher, board = Batcher(BatchLimits(999, chunking=chunking), learner.layout), Metrics()
        batcher.add(learner.prepare(ROWS[1]), board.skips)
        batcher.flush()
        learner.evaluate(batcher.pop(), board)
        totals.append(board.sums["output"])
    np.testing.assert_allclose(totals[0], totals[1], rtol=1e-5)
    assert totals[0][1] == 50


def test_attention_refuses_more_frames_than_it_can_hold():
    options = {"num_inputs": 6, "num_outputs": 5}
    model = api.AcousticModel(
        options | {"network": cases.NETWORKS["attention"], "allow_random_model_init": True}
    )
    with pytest.raises(SegmentError, match="at most 65536"):
        model.outputs(np.zeros((65537, 6)))
    long = [(np.zeros((20000, 6)), np.zeros(20000, int))]
    config = options | {"network": cases.NETWORKS["attention"], "chunking": 9, "batch_size": 99}
    with pytest.raises(SegmentError, match="at most 16384"):  # Dev data is not chunked.
        api.train(config, data=ROWS, dev=long)
