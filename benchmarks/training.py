"""A training step against PyTorch's, and for the BLSTM against Keras's."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.networks import CLASSES, INPUTS, blstm_config, conformer_config
from benchmarks.timing import Work, measure
from sprint_bridge.nn.backends.tensorflow.allocator import keep_freed_memory
from sprint_bridge.util.arrays import Array

BLSTM = (3, 128, 20, 58)  # layers, units a direction, inputs, classes
CONFORMER = (4, 256)  # blocks, width


def random_batch(rows: int, frames: int, inputs: int, classes: int) -> tuple[Array, Array]:
    random = np.random.default_rng(0)
    features = random.normal(size=(rows, frames, inputs)).astype(np.float32)
    return features, random.integers(0, classes, (rows, frames))


def our_step(config: Mapping[str, Any], lstm: str, features: Array, labels: Array) -> Work:
    from sprint_bridge.nn.backends.tensorflow.devices import set_up
    from sprint_bridge.nn.backends.tensorflow.network import Network
    from sprint_bridge.nn.config.settings import Settings
    from sprint_bridge.nn.data.segment import Segment
    from sprint_bridge.nn.engine.metrics import Metrics
    from sprint_bridge.nn.engine.replicas import Replicas
    from sprint_bridge.nn.engine.step import TrainingStep
    from sprint_bridge.nn.engine.worker_rank import WorkerRank
    from sprint_bridge.nn.graph.stages import NetworkStages

    settings = Settings({**config, "adam": True, "device": "cpu"})
    placement = set_up(settings.device)
    placement = replace(placement, compute=replace(placement.compute, lstm=lstm))
    network = Network(NetworkStages(settings.network).graph(1), placement.compute, True)
    step = TrainingStep(settings, network, Replicas(placement, WorkerRank(), 1))
    step.begin_epoch(1, 1e-3)
    batch = [
        Segment("", x, {"classes": y.astype(np.int32)})
        for x, y in zip(features, labels, strict=True)
    ]

    def train() -> None:
        step.update(step.collate(batch), Metrics())
        step.wait()

    return train


def torch_step(
    build: Callable[[], tuple[Any, Callable[[Any], Any]]],
    threads: int,
    features: Array,
    labels: Array,
) -> Work:
    """`build` returns a module, and its way from the features to log posteriors."""
    import torch

    keep_freed_memory()  # As ours does. Page faults would slow some of its processes by half.
    torch.set_num_threads(threads)
    module, forward = build()
    optimizer = torch.optim.Adam(module.parameters())
    data, targets = torch.tensor(features), torch.tensor(labels).flatten()

    def step() -> None:
        optimizer.zero_grad()
        scores = forward(data).flatten(0, 1)
        torch.nn.functional.nll_loss(scores, targets, reduction="sum").backward()
        optimizer.step()

    return step


def torch_blstm() -> tuple[Any, Callable[[Any], Any]]:
    """Is time-major, which suits PyTorch's LSTM."""
    from torch import nn

    num_layers, units, inputs, classes = BLSTM
    lstm, top = (
        nn.LSTM(inputs, units, num_layers, bidirectional=True),
        nn.Linear(2 * units, classes),
    )
    return nn.ModuleList([lstm, top]), lambda data: top(lstm(data)[0]).log_softmax(-1)


def torch_conformer() -> tuple[Any, Callable[[Any], Any]]:
    from benchmarks.torch_conformer import Conformer

    return (model := Conformer(*CONFORMER)), model


def compare(title: str, makers: Mapping[str, Callable[[], Work]], rounds: int, calls: int) -> None:
    results = measure(makers, rounds, calls)
    times = ", ".join(f"{name} {1e3 * result.seconds:.0f} ms" for name, result in results.items())
    print(f"{title}: {times}; ratio {results['PyTorch'].seconds / results['ours'].seconds:.2f}")


def compare_blstm(folder: Path, threads: int, rounds: int) -> None:
    batch, config = random_batch(40, 50, *BLSTM[2:]), blstm_config(*BLSTM)
    time_major = [array.swapaxes(0, 1).copy() for array in batch]
    makers = {
        "ours": partial(our_step, config, "native", *batch),
        "PyTorch": partial(torch_step, torch_blstm, threads, *time_major),
        "Keras": partial(our_step, config, "keras", *batch),
    }
    compare(f"A step of the BLSTM, {threads} threads", makers, rounds, calls=10)


def compare_conformer(folder: Path, threads: int, rounds: int) -> None:
    batch = random_batch(8, 240, INPUTS, CLASSES)
    makers = {
        "ours": partial(our_step, conformer_config(*CONFORMER), "native", *batch),
        "PyTorch": partial(torch_step, torch_conformer, threads, *batch),
    }
    compare(f"A step of the Conformer, {threads} threads", makers, rounds, calls=2)
