"""A prior scale or a `partition_epoch` that cannot take effect is refused."""

from pathlib import Path

import numpy as np
import pytest

import sprint_bridge
from sprint_bridge import api
from sprint_bridge.demo import task
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.engine.sprint_loss import SprintLoss
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.util.errors import ConfigError
from tests.support import graph_of, meta_dataset, settings_of, write_config


@pytest.mark.parametrize(
    "use",
    [
        lambda model, data: api.forward(model, data, "scores.cache"),
        lambda model, _: api.export(model, "am.h5"),
        lambda model, _: api.serve(model),
        api.evaluate,
    ],
    ids=["forward", "export", "serve", "eval"],
)
def test_a_prior_scale_where_no_search_runs(use, trained, dev_set):
    with pytest.raises(ConfigError, match="`prior_scale` has no effect"):
        use(api.AcousticModel(trained, options="prior_scale:0.5"), dev_set)


def test_a_prior_scale_in_training_unless_the_config_uses_it():
    with pytest.raises(ConfigError, match="`prior_scale` has no effect in training"):
        api.check(write_config(), options="prior_scale:0.5")
    assert api.check(write_config(prior_scale=0.5))
    assert api.check(write_config(code="config.float('prior_scale')"), options="prior_scale:0.5")


def test_a_prior_scale_for_a_criterion_that_gets_posteriors():
    output = {"class": "softmax", "loss": "sprint", "loss_opts": {"prior_scale": 0.7}}
    (node,) = Computation(graph_of(settings_of(network={"output": output})), True).nodes
    with pytest.raises(ConfigError, match="no effect under `criterion-by-sprint`"):
        SprintLoss("output", node.loss, True).outputs(np.zeros((2, 5)))


def test_a_model_of_preloads_alone_needs_a_prior(trained):
    preloads = {"all": {"filename": str(Path(trained).with_name("am.012.h5"))}}
    config = write_config(model=None, preload_from_files=preloads)
    scorer = sprint_bridge.init(config=config, sprint_unit="PythonFeatureScorer")
    with pytest.raises(ConfigError, match="holds no prior"):
        scorer.init(task.DIMENSION, task.CLASSES)


def joined(member=None, control=None, **own):
    dataset = meta_dataset(classes="labels") | own
    dataset["datasets"]["features"]["partition_epoch"] = member
    if control:
        dataset["seq_order_control_dataset"] = "labels"
        dataset["datasets"]["labels"] |= control
    return dataset


HDF = {"class": "HDFDataset", "files": ["a.hdf"]}


@pytest.mark.parametrize(
    ("config", "options"),
    [
        ({"train": joined(member=4)}, {}),
        ({"train": joined(member=4, control={"seq_ordering": "random"})}, {}),
        ({"train": joined(partition_epoch=4, control={"partition_epoch": 2})}, {}),
        ({"train": joined(control={"seq_ordering": "random"}), "partition_epoch": 4}, {}),
        ({"train": HDF | {"partitionEpoch": 1}, "partition_epoch": 4}, {}),
        ({"train": HDF | {"partition_epoch": 2}}, {"partition_epoch": 4}),
    ],
)
def test_sub_epochs_that_would_be_lost(config, options):
    with pytest.raises(ConfigError, match="`partition_epoch`"):
        Settings(config, options).training_set()


@pytest.mark.parametrize(
    "config",
    [
        {"train": joined(member=4, control={"partition_epoch": 4})},
        {"train": joined(member=4), "partition_epoch": 4},
        {"train": HDF | {"partition_epoch": 4}, "partition_epoch": 2},
    ],
)
def test_sub_epochs_that_hold(config):
    assert Settings(config).training_set().epoch_part.partitions == 4


def test_sub_epochs_of_data_that_is_scored_whole(trained, dev_set):
    with pytest.raises(ConfigError, match="`partition_epoch` has no effect"):
        api.evaluate(api.AcousticModel(trained, options="partition_epoch:2"), dev_set)


def test_sub_epochs_in_rasr_without_our_segment_order():
    sprint_bridge.init(task.DIMENSION, task.CLASSES, write_config(partition_epoch=2))
    features = np.zeros((task.DIMENSION, 5), np.float32)
    with pytest.raises(ConfigError, match="`partition_epoch` needs `python-segment-order"):
        sprint_bridge.feedInputAndTargetAlignment(features, np.zeros(5), segmentName="a")
