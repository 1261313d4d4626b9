"""Frozen layers and `preload_from_files`: training and scoring must use the same weights."""

from pathlib import Path

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.nn.io.checkpoint import read_checkpoint
from sprint_bridge.util.errors import ConfigError
from tests.support import BLSTM, write_config

FROZEN = BLSTM | {side: BLSTM[side] | {"trainable": False} for side in ("fw", "bw")}
FEATURES = np.ones((3, 16))


@pytest.fixture
def base(trained):
    return str(Path(trained).with_name("am.001.h5"))


def preload(file, **options):
    return {"filename": file, "ignore_params_prefixes": ["output/"], **options}


@pytest.mark.parametrize("ignore_missing", [False, True])
@pytest.mark.parametrize(
    ("network", "message"), [(FROZEN, "leave 'fw/kernel'.* random"), (BLSTM, "replace the trained")]
)
def test_training_refuses_a_preload_for_scoring_only(network, message, ignore_missing, base):
    preloads = {"base": preload(base, ignore_missing=ignore_missing)}
    with pytest.raises(ConfigError, match=f"lacks `init_for_train`.*{message}"):
        api.check(write_config(network=network, preload_from_files=preloads))


def test_a_preload_for_scoring_may_repeat_frozen_weights_or_add_layers(base):
    twice = {"a": preload(base, init_for_train=True), "b": preload(base)}
    assert api.check(write_config(network=FROZEN, preload_from_files=twice))
    second = {"second": BLSTM["fw"], "own": BLSTM["output"]}
    network = BLSTM | second | {"output": {"class": "copy", "from": ["own", "second"]}}
    added = {"a": {"filename": base, "prefix": "second"}}
    assert api.check(write_config(network=network, preload_from_files=added))


def test_scoring_keeps_the_trained_weights_of_the_configs_own_model(trained, base):
    own = {"model": str(Path(trained).with_name("am")), "preload_from_files": {"a": preload(base)}}
    with pytest.raises(ConfigError, match=r"would replace 'fw/kernel'.* `model` was trained"):
        api.AcousticModel(write_config(**own)).outputs(FEATURES)
    same = api.AcousticModel(write_config(**own), epoch=1).outputs(FEATURES)
    np.testing.assert_array_equal(same, api.AcousticModel(base).outputs(FEATURES))
    mixed = write_config(**own | {"model": None, "load": f"{own['model']}.012"})
    np.testing.assert_array_equal(
        api.AcousticModel(mixed).as_checkpoint().weights["fw/kernel"],
        read_checkpoint(Path(base)).weights["fw/kernel"],
    )


@pytest.mark.parametrize("source", ["preload", "import"])
def test_a_frozen_layer_that_the_source_lacks_is_refused(source, base, dev_set):
    network = FROZEN | {"new": FROZEN["fw"], "output": BLSTM["output"] | {"from": ["new", "bw"]}}
    options = {"import_model_train_epoch1": base}
    if source == "preload":
        entry = preload(base, init_for_train=True, ignore_missing=True)
        options = {"preload_from_files": {"a": entry}}
    with pytest.raises(ConfigError, match="Nothing loads the weights of 'new', which are frozen"):
        api.train(write_config(network=network, **options), data=dev_set)


def test_a_frozen_layer_that_a_later_stage_adds_is_refused_unless_it_has_a_seed(base):
    def check(**initialiser):
        late = {"class": "linear", "n_out": 4, "trainable": False, **initialiser}
        later = BLSTM | {"late": late, "output": BLSTM["output"] | {"from": "late"}}
        code = f"def get_network(epoch): return {BLSTM} if epoch == 1 else {later}"
        return api.check(write_config(network=None, import_model_train_epoch1=base, code=code))

    with pytest.raises(ConfigError, match="epoch 2: Nothing loads the weights of 'late'"):
        check(forward_weights_init="glorot_uniform")
    assert check(forward_weights_init="glorot_uniform(seed=1)")
