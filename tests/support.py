"""Builders and checks that many tests share."""

import functools
import json
import os
import re
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from sprint_bridge.api.datasets import open_data
from sprint_bridge.demo import task
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.opening import segments_of
from sprint_bridge.nn.engine.metrics import Metrics
from sprint_bridge.nn.engine.worker_rank import WorkerRank
from sprint_bridge.nn.graph.stages import NetworkStages
from sprint_bridge.nn.io.checkpoint import Checkpoint, Position, read_checkpoint
from sprint_bridge.nn.io.learning_rates import read_history
from sprint_bridge.rasr.configs.templates import MODES
from sprint_bridge.rasr.tools import find_tool
from tests.reference import cases

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "tests" / "reference"
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference material is absent")
needs_rasr = pytest.mark.skipif(
    not find_tool("nn-trainer"), reason="RASR is neither in RASR_BIN nor on the PATH"
)

SEED = np.array([1, 2])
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


def reference_group(case, group):
    prefix, arrays = f"{case}|{group}|", reference_arrays()
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def returnn_checkpoint(case, group="variables"):
    return Checkpoint(None, reference_group(case, group), Position(1))


def reference_facts(kind):
    return json.loads((REFERENCE / "returnn.json").read_text())[kind]


def log_softmax(logits):
    logits = np.asarray(logits, np.float64)
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def all_segments(data):
    return segments_of(open_data(data), "")


def settings_of(**options):
    streams = {"data": [cases.INPUTS, 2], "classes": [cases.CLASSES, 1], "orth": [cases.CLASSES, 1]}
    return Settings({"num_outputs": streams, **options})


def graph_of(settings, epoch=1):
    return NetworkStages(settings.network).graph(epoch)


class Learner:
    """A network with its step and preparation, put together as the trainer does."""

    def __init__(self, settings, compute):
        from sprint_bridge.nn.backends.tensorflow.devices import choose
        from sprint_bridge.nn.backends.tensorflow.network import Network
        from sprint_bridge.nn.engine.preparation import Preparation
        from sprint_bridge.nn.engine.replicas import Replicas
        from sprint_bridge.nn.engine.step import TrainingStep

        placement = choose(settings.device, 0)
        placement = replace(placement, compute=replace(placement.compute, **compute))
        self.settings, self.replicas = settings, Replicas(placement, WorkerRank(), 1)
        self.network = Network(graph_of(settings), placement.compute, True, settings.seed)
        self.step, self.rate = TrainingStep(settings, self.network, self.replicas), 0.0
        self.layout, self.evaluate = self.step.layout, self.step.score
        self._preparation = Preparation(settings, self.network.computation, [])

    def prepare(self, segment):
        return self._preparation.prepare(segment, Metrics())

    def train(self, rows, metrics):
        self.step.begin_epoch(0, self.rate)
        self.step.update(self.step.collate(rows), metrics)
        self.step.settle()


def learner_of(compute=None, **options):
    return Learner(settings_of(**options), compute or {})


def totals_of(learner, arrays):
    from sprint_bridge.nn.engine.objective import Traced, objective

    return Traced(lambda batch: objective(learner.network, learner.network.run(batch), 1).totals)(
        arrays
    )


def traced_gradients(learner, arrays):
    """Traces as training does, but changes no weight."""
    from sprint_bridge.nn.backends.tensorflow.framework import tf
    from sprint_bridge.nn.engine.objective import gradients

    def scaled(shard, seed):
        return gradients(learner.network, learner.replicas, [shard], seed, 1.0).scaled

    return tf.function(scaled, autograph=False).get_concrete_function(arrays, SEED)


def gradients_of(learner, arrays):
    return [gradient.numpy() for gradient in traced_gradients(learner, arrays)(arrays, SEED)]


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


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def python(code, **options):
    return run(sys.executable, "-c", code, **options)


def page(name):
    return (ROOT / "docs" / name).read_text()


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


def shell(script):
    """Runs with this environment, and with RASR's programs under their plain names."""
    os.mkdir("bin")
    for name in set(MODES.values()):
        if tool := find_tool(name):
            Path("bin", name).symlink_to(tool)
    path = os.pathsep.join(
        [os.path.abspath("bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    return run("bash", "-euc", script, env={"PATH": path}).stdout
