"""What changes from one epoch or step to the next: options, weights' shapes, the rate."""

from pathlib import Path

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.chunking import spans
from sprint_bridge.nn.io.checkpoint import read_checkpoint
from sprint_bridge.util.errors import ConfigError
from tests.support import assert_same_weights, write_config

FEATURES = np.random.default_rng(0).normal(size=(12, 3))
DATA = [(FEATURES, FEATURES.argmax(1))]
BASE = {"num_inputs": 3, "num_outputs": 3, "batch_size": 12, "learning_rate": 0.1, "model": "am"}
SOFTMAX = {"output": {"class": "softmax", "loss": "ce"}}


def saved(epoch):
    return read_checkpoint(Path(f"am.{epoch:03d}.h5"))


def staged(*networks):
    return BASE | {"get_network": lambda epoch: networks[epoch - 1], "num_epochs": len(networks)}


def test_config_holds_for_its_epoch_and_reset_starts_anew():
    options = {"batch_size": 4, "learning_rate": 0.05}
    reset = {"#copy_param_mode": "reset", "#config": {"learning_rate": 0.1}}
    history = api.train(staged(SOFTMAX, SOFTMAX | {"#config": options}, SOFTMAX | reset), data=DATA)
    assert [record.learning_rate for record in history.values()] == [0.1, 0.05, 0.1]
    assert [saved(epoch).position.step for epoch in (1, 2, 3)] == [1, 4, 5]
    assert_same_weights("am.001.h5", "am.003.h5", 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"window": 3}, "`#config` sets `window`"), ({"chunking": "2:5"}, "step of `chunking`")],
)
def test_a_later_stages_config_is_checked_first(options, message):
    with pytest.raises(ConfigError, match=f"epoch 2: .*{message}"):
        api.check(staged(SOFTMAX, SOFTMAX | {"#config": options}))


def test_subset_copies_each_gate_and_source_also_after_a_restart():
    def network(units):
        lstm = {"class": "rec", "n_out": units}
        return {"lstm": lstm, "output": SOFTMAX["output"] | {"from": ["lstm", "data"]}}

    frozen = {"#copy_param_mode": "subset", "#config": {"learning_rate": 0}}
    config = staged(network(2), network(3) | frozen)
    api.train(config | {"num_epochs": 1}, data=DATA)
    api.train(config, data=DATA)
    small, large = saved(1).weights, saved(2).weights
    gates = [0, 1, 3, 4, 6, 7, 9, 10]
    np.testing.assert_array_equal(large["lstm/kernel"][:, gates], small["lstm/kernel"])
    np.testing.assert_array_equal(
        large["lstm/recurrent_kernel"][:2, gates], small["lstm/recurrent_kernel"]
    )
    np.testing.assert_array_equal(large["output/W"][[0, 1, 3, 4, 5]], small["output/W"])
    assert large["output/W"][2].all()


@pytest.mark.parametrize(
    "code",
    [
        "dynamic_learning_rate = {'interval': 2, 'decay': 0.5}",
        """
def dynamic_learning_rate(*, network, global_train_step, learning_rate, **kwargs):
    from returnn.tf.compat import v1 as tf
    return learning_rate / (1 + tf.cast(tf.mod(network.global_train_step, 2), tf.float32))
""",
    ],
)
def test_a_dynamic_rate_gives_the_steps_of_a_list(code):
    config = write_config(code=code, network=SOFTMAX, num_epochs=3, learning_rate_file=None, **BASE)
    api.train(config, data=DATA)
    listed = {"model": "b", "learning_rates": [0.1, 0.05, 0.1], "dynamic_learning_rate": None}
    api.train(config, data=DATA, options=listed)
    assert_same_weights("am.003.h5", "b.003.h5", 1e-7)


@pytest.mark.parametrize(
    ("chunking", "least", "starts"),
    [
        ("50:25", 0, [0, 25, 50, 75]),
        ("50:25", 5, [0, 25, 50]),
        ("50:25", {"data": 4}, [0, 25, 50, 75]),
        ("50:25", 500, [0]),
        (({"data": 50, "classes": 10}, {"data": 25, "classes": 5}), 6, [0, 25]),
    ],
)
def test_min_chunk_size(chunking, least, starts):
    limits = Settings({"chunking": chunking, "min_chunk_size": least}).data.train_batches
    assert [start for start, _ in spans(80, limits.chunking)] == starts


def test_cleanup_options_in_a_tuple():
    assert Settings({"cleanup_old_models": ({"keep": [60]},)}).saving.cleanup.keep == {60}
