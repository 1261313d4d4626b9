"""Which network an epoch has."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.nn.config.returnn_names import WrapEpochValue
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.graph.stages import NetworkStages
from sprint_bridge.util.errors import ConfigError
from tests.reference import cases
from tests.reference.cases import chain, from_, linear, of
from tests.support import (
    REFERENCE,
    graph_of,
    reference_arrays,
    reference_facts,
    settings_of,
    write_config,
)


def stages_of(**options):
    return NetworkStages(settings_of(**options).network)


@pytest.mark.parametrize("name", cases.PRETRAININGS)
def test_pretrain_stages_are_returnns(name):
    settings = settings_of(network=cases.DEEP, **cases.PRETRAININGS[name])
    expected = reference_facts("stages")[name]
    epochs = range(1, len(expected) + 1)
    assert [graph_of(settings, epoch).layers["output"]["from"] for epoch in epochs] == expected


@pytest.mark.parametrize(
    ("extra", "repetitions", "sizes"),
    [
        ({}, 2, [2, 2, 4, 4]),
        ({"#repetition": 3}, None, [2, 2, 2, 4]),
        ({"#repetitions": 3}, None, [2, 2, 2, 4]),
        ({}, {0: 2, "final": 3}, [2, 2, 4, 4, 4]),
    ],
)
def test_custom_pretraining_ends_with_the_whole_network(extra, repetitions, sizes):
    def construct(idx, net_dict):
        return None if idx else chain(linear(2)) | extra

    pretrain = {"construction_algo": construct, "repetitions": repetitions}
    stages = stages_of(network=chain(linear(4)), pretrain=pretrain)
    epochs = range(1, stages.pretrain_epoch_count + 1)
    assert [stages.graph(epoch).layers["l0"]["n_out"] for epoch in epochs] == sizes


def test_a_frozen_layer_is_no_stage_and_functions_of_the_epoch_stop_with_pretraining():
    dropout = WrapEpochValue(lambda epoch: epoch / 10)
    network = chain(of("copy", trainable=False), linear(), linear(dropout=dropout))
    stages = stages_of(network=network, pretrain="default")
    assert stages.pretrain_epoch_count == 2
    assert [stages.graph(epoch).layers["l2"]["dropout"] for epoch in (2, 3, 9)] == [0.2] * 3


def test_entries_that_are_no_layers():
    entries = {"#config": {"batch_size": 7}, "#copy_param_mode": "subset"}
    stages = stages_of(get_network=lambda epoch: chain(linear()) | (entries if epoch > 1 else {}))
    assert [stages.overrides(epoch) for epoch in (1, 2)] == [{}, {"batch_size": 7}]
    assert [stages.copy_mode(epoch) for epoch in (1, 2)] == ["ifpossible", "subset"]
    assert stages.graph(1) == stages.graph(2)
    with pytest.raises(ConfigError, match=r"`#finish_all_data` .* is not supported"):
        stages_of(network=chain(linear()) | {"#finish_all_data": True}).graph(1)


def test_each_config_gets_the_staged_networks_that_lie_beside_it():
    code = (
        "def get_network(epoch):\n  from networks import networks_dict\n  return networks_dict[1]"
    )
    for size in (2, 3):
        (folder := Path(f"job{size}/networks")).mkdir(parents=True)
        (folder / "first.py").write_text(f"network = {chain(linear(size))}")
        (folder / "__init__.py").write_text(
            "from .first import network\nnetworks_dict = {1: network}"
        )
        settings = Settings(write_config(folder.parent / "am.config", code))
        assert graph_of(settings).layers["l0"]["n_out"] == size


def test_a_checkpoint_without_an_epoch_gets_the_last_stage_and_unused_weights_are_named(capsys):
    for ending in (".index", ".data-00000-of-00001"):
        shutil.copyfile(REFERENCE / f"returnn.003{ending}", f"average{ending}")
    final = cases.NETWORKS["nativelstm2"]
    first = final | {"l1": of("copy", **from_("l0", "l0"))}
    del first["bw"]
    config = {"num_inputs": 6, "num_outputs": 5, "num_epochs": 9}
    config["get_network"] = lambda epoch: final if epoch > 6 else first
    features = reference_arrays()["features"][:13]
    outputs = api.AcousticModel("average", config=config).outputs(features)
    np.testing.assert_allclose(outputs, reference_arrays()["nativelstm2|outputs|13"], atol=1e-5)
    assert "Set `load_epoch` for another" in capsys.readouterr().err
    api.AcousticModel("average", config=config | {"load_epoch": 2}).outputs(features)
    assert "(`load`) holds weights that `network` does not use: 'bw/" in capsys.readouterr().err
