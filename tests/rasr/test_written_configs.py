"""What `rasr-config` refuses to write. These need no RASR."""

from pathlib import Path

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.util.errors import ConfigError
from tests.onnx_models import write_onnx
from tests.support import BLSTM, with_output, write_config, write_hdf


@pytest.fixture
def write(task_folder):
    def written(mode, **given):
        api.rasr_config(mode, "r.config", **{"lexicon": task_folder / "lexicon.xml"} | given)
        return Path("r.config").read_text()

    return written


@pytest.mark.parametrize(
    ("mode", "config"),
    [
        ("train", {}),
        ("train", {"num_inputs": None}),
        ("train", {"num_outputs": None, "network": with_output(BLSTM, n_out=50)}),
        ("train-criterion", {"num_inputs": None}),
        ("dataset", {}),
        ("flat-start", {"network": with_output(BLSTM, loss="fast_bw")}),
        ("automata", {"network": with_output(BLSTM, loss="fast_bw")}),
        ("mmi", {}),
    ],
)
def test_training_on_monophones_with_another_number_of_outputs(mode, config, write):
    with pytest.raises(ConfigError, match=r"monophone tying .* 34 classes, but the model has 50"):
        write(mode, model=write_config(**{"num_outputs": 50} | config))


def test_the_tying_is_that_of_the_scored_layer_and_matters_only_where_it_is_used(write):
    network = with_output(BLSTM, loss="ctc", target="orth")
    network["small"] = {"class": "softmax", "n_out": 34, "from": "fw"}
    config = write_config(network=network, num_outputs=50)
    assert "16x34.mix" in write("recognize", model=config, options="forward_output_layer:small")
    assert "CLASS" not in write("train", model=config, force=True)


def test_other_sizes_that_contradict_the_model(write):
    with pytest.raises(ConfigError, match="--classes is 34, but the model has 50"):
        write("train", model=write_config(num_outputs=50), classes=34)
    onnx = write_onnx(kernel=np.ones((5, 16, 1), np.float32), bias=np.zeros(5, np.float32))
    with pytest.raises(ConfigError, match="has 5 outputs, but --model or --classes gives 34"):
        write("recognize-onnx", model=write_config(), onnx=onnx)


@pytest.mark.parametrize(
    ("mode", "given"),
    [
        ("train", {"lattices": "x"}),
        ("align", {"lattices": "x"}),
        ("mmi", {"prior": "x"}),
        ("recognize", {"onnx": "x.onnx"}),
        ("recognize-ctc-cache", {"state_tying": "x"}),
        ("train", {"tying_dump": "x"}),
        ("recognize-cache", {"options": "prior_scale:0.3"}),
        ("recognize-cache", {"extra_inputs": {"ivector": "x"}}),
    ],
)
def test_what_cannot_take_effect(mode, given, write):
    with pytest.raises(ConfigError, match=r"no use for|no effect|no cached features"):
        write(mode, model=write_config(), **given)


def test_extra_inputs_must_be_the_networks(write, dev_set, capsys):
    streams = {"data": {"dim": 16}, "classes": {"dim": 34, "sparse": True}, "v": {"shape": (3,)}}
    network = with_output(BLSTM, **{"from": ["fw", "data:v"]})
    config = write_config(network=network, extern_data=streams)
    write_hdf("v.hdf", {"a": np.ones((1, 4), np.float32)})
    with pytest.raises(ConfigError, match="Give --extra-input v=FILE"):
        write("recognize", model=config, features=dev_set["features"])
    with pytest.raises(ConfigError, match=r"gives 'w', but .* reads 'v'"):
        write("recognize", model=config, extra_inputs={"w": "v.hdf"})
    for pair, message in (("v=v.hdf", "dimension 4, but the network's `v` has 3"), ("v", "KEY=")):
        assert main(["rasr-config", "train", "--model", config, "--extra-input", pair]) == 2
        assert message in capsys.readouterr().err


def test_a_value_that_rasr_would_cut_off(write):
    with pytest.raises(ConfigError, match="for a comment"):
        write("train", model=write_config(), options="learning_rates:0.1;0.2")
