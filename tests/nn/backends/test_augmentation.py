"""A config's own function in an `eval` layer: in training, in scoring and after a restart."""

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.nn.backends.tensorflow.framework import tf
from sprint_bridge.nn.backends.tensorflow.network import Network
from sprint_bridge.nn.backends.tensorflow.scope import ComputeOptions
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.util.errors import ConfigError
from tests.reference.cases import chain, of
from tests.support import assert_same_weights, graph_of, write_config

CALL = "self.network.get_config().typed_value('transform')(source(0), network=self.network)"
MASKING = "x = network.cond_on_train(lambda: x * 0, lambda: x)"
# TensorFlow 1, in whose `where` a vector chooses rows. `config` is assigned to, as by i6_core.
WITH_WARM_UP = """
config = {}
def hide(x, start):
    from TFUtil import where_bc
    import tensorflow as tf
    end = start + tf.random_uniform(tf.shape(start), 1, 6, tf.int32)
    frames = tf.range(tf.shape(x)[1])
    return where_bc(((start[:, None] <= frames) & (frames < end[:, None]))[..., None], 0.0, x)

def transform(x, network):
    import tensorflow as tf
    x = tf.clip_by_value(x, -3.0, 3.0)
    most = tf.where(network.global_train_step >= 1000, 6, 2)
    def masked():
        counts = tf.random_uniform(tf.shape(x)[:1], most - 1, most + 1, tf.int32)
        _, starts = tf.nn.top_k(tf.random_uniform(tf.shape(x)[:2]), most)
        body = lambda i, y: (i + 1, tf.where(i < counts, hide(y, starts[:, i]), y))
        return tf.while_loop(lambda i, y: i < most, body, (0, x))[1]
    return network.cond_on_train(masked, lambda: x)
"""


def config_of(code, call=CALL, **options):
    network = chain(of("eval", eval=call))
    return write_config(network=network, code=code, allow_random_model_init=True, **options)


def transform(*lines):
    return "\n  ".join(["def transform(x, network):", "import tensorflow as tf", *lines])


def in_training(config):
    """Returns the traced layer, as a function of the shape of its input of ones and of the seed."""
    network = Network(graph_of(Settings(config)), ComputeOptions(), True)

    @tf.function(autograph=False)
    def run(rows, frames, seed):
        batch = {"data": tf.ones([rows, frames, 16]), "data:lengths": tf.fill([rows], frames)}
        return network.run(batch, True, seed).values["l0"].tensor[..., 0]

    return lambda *shape, seed: run(*map(tf.constant, shape), np.int64(seed)).numpy()


def test_masks_are_those_of_the_function_and_follow_from_the_seed():
    masked = in_training(config_of(WITH_WARM_UP))
    random = np.random.default_rng(0)
    for step, most in ((999, 2), (1000, 6)):
        expected = np.ones((3000, 50))
        for row in expected:
            for start in random.choice(50, random.integers(most - 1, most + 1), replace=False):
                row[start : start + random.integers(1, 6)] = 0
        found = masked(3000, 50, seed=[7, step]).sum(1)
        assert found.mean() == pytest.approx(expected.sum(1).mean(), abs=0.3)
        # One width for all masks of a row would give the same mean, but twice the spread.
        assert found.std() == pytest.approx(expected.sum(1).std(), rel=0.07)
    first, again, later = (masked(9, 50, seed=[7, step]) for step in (5, 5, 6))
    assert (first == again).all()
    assert (first != later).any()
    assert not masked(2, 3, seed=[7, 1000]).any()  # fewer frames than masks


def test_noise_in_any_eval_layer_follows_from_the_seed():
    noisy = in_training(config_of(transform("return x + tf.random.normal(tf.shape(x))")))
    first, again, later = (noisy(2, 9, seed=[7, step]) for step in (5, 5, 6))
    assert (first == again).all()
    assert (first != later).all()


def test_each_round_of_a_map_draws_anew():
    code = transform("return tf.map_fn(lambda row: tf.random.uniform(tf.shape(row)), x)")
    first, second = in_training(config_of(code))(2, 9, seed=[7, 5])
    assert (first != second).all()


def test_it_resumes_exactly_and_its_checkpoint_scores_natively_alone(dev_set):
    config = config_of(WITH_WARM_UP, train=dev_set)
    api.train(config, options="model:unbroken,learning_rate_file:unbroken")
    api.train(config, options="num_epochs:1")
    api.train(config)
    assert_same_weights("unbroken.002.h5", "models/am.002.h5", 0)
    model = api.AcousticModel("unbroken.002.h5", layer="l0", options="scorer_backend:native")
    features = np.linspace(-9, 9, 32).reshape(2, 16)
    np.testing.assert_allclose(model.outputs(features), features.clip(-3, 3), rtol=1e-6)
    with pytest.raises(ConfigError, match="Give that config"):
        api.train({"load": "unbroken.001.h5"}, data=dev_set)


@pytest.mark.parametrize(
    ("lines", "call"),
    [
        (["return x * 6"], CALL),
        (["return x * 2"], f"3 * {CALL}"),
        ([MASKING, "return x"], f"6 * {CALL}"),
        (["x *= 6", MASKING, "return x"], CALL),
        (["if x.shape.ndims == 3:\n    x = x * 6", MASKING, "return x"], CALL),
        ([MASKING, "return tf.clip_by_value(x, 6, 7)"], CALL),
        ([MASKING, "return tf.clip_by_value(tf.clip_by_value(x, 6, 7), 0, 9)"], CALL),
        (["return network.cond_on_train(lambda: x, lambda: x + 5)"], CALL),
    ],
)
def test_scoring_keeps_every_step_outside_training(lines, call):
    model = api.AcousticModel(config_of(transform(*lines), call), layer="l0")
    np.testing.assert_array_equal(model.outputs(np.ones((2, 16))), np.full((2, 16), 6))


def test_check_finds_a_mistake_in_the_branch_for_training():
    config = config_of(transform("return network.cond_on_train(lambda: maks(x), lambda: x)"))
    Computation(graph_of(Settings(config)), training=False)
    with pytest.raises(ConfigError, match="NameError: name 'maks'"):
        api.check(config)
