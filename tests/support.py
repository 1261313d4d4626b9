"""Builders and checks that many tests share."""

import functools
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from sprint_bridge.config.settings import Settings
from sprint_bridge.demo import task
from sprint_bridge.formats.checkpoint import read_checkpoint
from sprint_bridge.formats.learning_rates import read_history
from sprint_bridge.graph.stages import NetworkStages
from sprint_bridge.rasr.tools import find_tool
from tests.reference import cases

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "tests" / "reference"
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference material is absent")
needs_rasr = pytest.mark.skipif(
    not find_tool("nn-trainer"), reason="RASR is neither in RASR_BIN nor on the PATH"
)

BLSTM = {
    "fw": {"class": "rec", "n_out": 12, "direction": 1},
    "bw": {"class": "rec", "n_out": 12, "direction": -1},
    "output": {"class": "softmax", "loss": "ce", "dropout": 0.1, "from": ["fw", "bw"]},
}
FEED_FORWARD = {
    "hidden": {"class": "linear", "activation": "relu", "n_out": 24},
    "output": {"class": "softmax", "loss": "ce", "from": "hidden"},
}
TASK_OPTIONS = {
    "network": BLSTM,
    "num_inputs": task.DIMENSION,
    "num_outputs": task.CLASSES,
    "batching": "random",
    "chunking": "40:20",
    "batch_size": 400,
    "optimizer": {"class": "adam", "epsilon": 1e-8},
    "learning_rate": 0.02,
    "num_epochs": 2,
    "model": "models/am",
    "learning_rate_file": "rates",
}


@functools.cache
def reference_arrays():
    return dict(np.load(REFERENCE / "returnn.npz"))


def reference_facts(kind):
    return json.loads((REFERENCE / "returnn.json").read_text())[kind]


def log_softmax(logits):
    logits = np.asarray(logits, np.float64)
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def settings_of(**options):
    streams = {"data": [cases.INPUTS, 2], "classes": [cases.CLASSES, 1], "orth": [cases.CLASSES, 1]}
    return Settings({"num_outputs": streams, **options})


def graph_of(settings, epoch=1):
    return NetworkStages(settings.network).graph(epoch)


def learner_of(compute=None, **options):
    from sprint_bridge.backends.tensorflow.devices import choose
    from sprint_bridge.engine.learner import Learner
    from sprint_bridge.engine.membership import Membership
    from sprint_bridge.engine.team import Team

    settings = settings_of(**options)
    placement = choose(settings.device, 0)
    placement = replace(placement, compute=replace(placement.compute, **compute or {}))
    return Learner(settings, graph_of(settings), Team(placement, Membership(), 1), [])


def gradients_of(learner, arrays):
    """Traces as training does, but changes no weight."""
    from sprint_bridge.backends.tensorflow.framework import tf

    function = tf.function(learner.stepper.gradients, autograph=False)
    return [gradient.numpy() for gradient in function([arrays], np.array([1, 2]), 1.0)[0]]


def with_output(network, **options):
    return {**network, "output": {**network["output"], **options}}


def write_config(name="am.config", code="", **options):
    """Writes a Python config for the synthetic task into the working folder."""
    lines = [f"{key} = {value!r}" for key, value in (TASK_OPTIONS | options).items()]
    Path(name).write_text("\n".join(["#!returnn", *lines, code, ""]))
    return str(name)


def write_hdf(path, rows):
    """Writes arrays by tag in the layout of RETURNN's simple writer."""
    with h5py.File(path, "w") as file:
        file["inputs"] = np.concatenate(list(rows.values()))
        file["seqTags"] = np.array(list(rows), h5py.string_dtype())
        file["seqLengths"] = [[len(values), 0] for values in rows.values()]
        file.attrs["inputPattSize"] = file["inputs"].shape[-1]


def meta_dataset(data="features", **streams):
    """Takes each stream from the inputs of <name>.hdf."""
    streams = {"data": data, **streams}
    return {
        "class": "MetaDataset",
        "datasets": {n: {"class": "HDFDataset", "files": [f"{n}.hdf"]} for n in streams.values()},
        "data_map": {key: (name, "data") for key, name in streams.items()},
    }


def scores(key="train_score", path="rates"):
    return [record.scores[key] for _, record in sorted(read_history(Path(path)).items())]


def assert_same_weights(first, second, tolerance=1e-5):
    first, second = (read_checkpoint(Path(path)).weights for path in (first, second))
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_allclose(first[name], second[name], atol=tolerance, rtol=0, err_msg=name)


def run(*command, status=0, env=None, **options):
    environment = os.environ | (env or {})
    result = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        timeout=240,
        env=environment,
        **options,
    )
    assert status is None or result.returncode == status, result.stderr[-3000:]
    return result


def python(code, **options):
    return run(sys.executable, "-c", code, **options)
