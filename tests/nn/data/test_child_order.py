"""The order of an `ExternSprintDataset`, against what RASR visits when run as RETURNN runs it."""

import re
from pathlib import Path

import pytest

from sprint_bridge import api
from sprint_bridge.demo import task
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.ordering import epoch_order
from sprint_bridge.rasr.children.datasets import open_dataset
from sprint_bridge.rasr.tools import find_tool
from tests.support import needs_rasr, run

pytestmark = needs_rasr

SHUFFLE = "--*.corpus.segment-order-shuffle=true"
SORT = "--*.segment-order-sort-by-time-length=true"
SPY = """
import os
init = exit = lambda **_: None
getSegmentList = lambda segmentList, **_: segmentList
def feedInputAndTarget(segmentName, **_):
    os.write(2, f"fed {segmentName}\\n".encode())
"""


@pytest.fixture
def command(task_folder):
    files = task.source(task_folder, "train")
    paths = {key: getattr(files, key) for key in ("corpus", "features", "alignment")}
    api.rasr_config("dataset", "dataset.config", lexicon=task_folder / "lexicon.xml", **paths)
    return [str(find_tool("nn-trainer")), "--config=dataset.config"]


def rasrs_order(command, *arguments):
    Path("spy.py").write_text(SPY)
    arguments += ("--*.python-segment-order=true",)
    for key in ("pymod", "python-segment-order-pymod"):
        arguments += (f"--*.{key}-name=spy", f"--*.{key}-path=.")
    return re.findall(r"^fed (.*)", run(*command, *arguments).stderr, re.M)


@pytest.mark.parametrize("own_order", [[SHUFFLE], [SORT]])
def test_rasrs_own_order_is_kept_and_changes_with_the_pass(command, own_order):
    child = {"sprintTrainerExecPath": command[0], "sprintConfigStr": command[1:] + own_order}
    train = {"class": "ExternSprintDataset", "partitionEpoch": 2, **child}
    settings = Settings({"train": train, "batching": "random"})
    dataset = open_dataset(settings.training_set())
    order = dataset.training_order(settings.order)
    for epoch, seed, part in ((2, 0, 1), (3, 1, 0)):
        read = dataset.read(
            lambda names, _, epoch=epoch: epoch_order(order, epoch, len(names)), order.seed(epoch)
        )
        partition = ("--*.corpus.partition=2", f"--*.corpus.select-partition={part}")
        expected = rasrs_order(command, *own_order, f"--*.seed={seed}", *partition)
        assert [segment.name for _, segment in read] == expected
