"""Which checkpoint a config with both `load` and `model` scores."""

import os
import shutil
from pathlib import Path

import pytest

from sprint_bridge import api
from sprint_bridge.util.errors import ConfigError
from tests.support import BLSTM, write_config


@pytest.fixture(autouse=True)
def checkpoints(trained):
    """`base` has epoch 1, and `models/am` was fine-tuned from it in the epochs 2 and 3."""
    Path("models").mkdir()
    for name in ("base.001.h5", "models/am.002.h5", "models/am.003.h5"):
        shutil.copy(Path(trained).with_name(f"am{name[-7:]}"), name)
    Path("best.h5").symlink_to("models/am.002.h5")


@pytest.mark.parametrize(
    ("code", "options", "epoch"),
    [
        ("", "", 3),
        ("task = 'train'", "", 3),
        ("task = 'train'", "task:forward", 3),
        ("task = config.value('task', 'train')", "", 3),
        ("load = 'removed.001'", "", 3),
        ("load_epoch = 1", "", 3),
        ("start_epoch = 1", "", 3),
        ("model = 'untrained'", "", 1),
        ("load = 'models/am.002'", "", 2),
        ("load = './models/../models/am.002.h5'", "", 2),
        ("load = 'best.h5'", "", 2),
        ("load = None\nload_epoch = 2", "", 2),
        ("epoch = 2", "", 2),
        ("", "epoch:2", 2),
        ("", "load_epoch:2", 2),
        ("", "load:base.001.h5", 1),
        ("epoch = 2", "load:base.001.h5", 1),
        ("load = config.value('ext_load')", "ext_load:base.001", 1),
        # As i6_core's jobs write their configs
        ("task = 'forward'", "", 1),
        ("task = 'forward'", "task:forward", 1),
        ("task = 'compute_priors'\nepoch = 2", "task:compute_priors", 1),
    ],
)
def test_the_epoch_that_is_scored(code, options, epoch):
    config = write_config(load="base.001", code=code)
    assert api.AcousticModel(config, options=options).epoch == epoch


def test_the_network_is_that_of_the_scored_epoch_and_not_of_load_epoch():
    code = f"def get_network(epoch): return {{**{BLSTM}, f'at{{epoch}}': {{'class': 'copy'}}}}"
    config = write_config(network=None, load="base.001", load_epoch=1, code=code)
    assert "at3" in api.AcousticModel(config).graph.layers
    assert "at2" in api.AcousticModel(config, epoch=2).graph.layers
    assert "at2" in api.AcousticModel("best.h5", config=config).graph.layers


def test_an_epoch_that_cannot_be_chosen_is_refused():
    config = write_config(load="base.001", model=None)
    assert api.AcousticModel(config, options="epoch:1").epoch == 1
    with pytest.raises(ConfigError, match=r"`epoch` is 2, but .*base.001.h5 \(`load`\) is epoch 1"):
        api.AcousticModel(config, options="epoch:2")


def test_an_earlier_runs_last_epoch_is_not_taken_for_the_newest():
    os.utime("models/am.003.h5", (1, 1))
    config = write_config(start_epoch=1)
    with pytest.raises(ConfigError, match="Epoch 3 of models/am is older than epoch 2"):
        api.AcousticModel(config)
    assert api.AcousticModel(config, epoch=3).epoch == 3


def test_fine_tuning_that_would_train_nothing_is_refused(dev_set):
    config = write_config(load="models/am.003", model="tuned", num_epochs=2)
    with pytest.raises(ConfigError, match="is epoch 3, and `num_epochs` is 2"):
        api.train(config, data=dev_set)
