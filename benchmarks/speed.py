"""Scoring against ONNX Runtime, and a training step against PyTorch and Keras."""

import argparse
import json
import logging
import os
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import sprint_bridge
from benchmarks.networks import blstm_config, write_onnx_blstm
from benchmarks.timing import Work, median_seconds
from sprint_bridge.arrays import Array
from sprint_bridge.backends.tensorflow.allocator import keep_freed_memory

SCORED = (6, 512, 40, 9001)  # levels, units a direction, inputs, classes
TRAINED, ROWS, FRAMES = (3, 128, 20, 58), 40, 50
PEERS = {"float32": "float32", "float16": "float32", "int8": "int8"}


def our_scorer(folder: Path, precision: str, features: Array) -> Work:
    """Goes through the calls that RASR makes."""
    (config := folder / "config.json").write_text(json.dumps(blstm_config(*SCORED)))
    options = f"allow_random_model_init:1,log_verbosity:0,scorer_precision:{precision}"
    scorer = sprint_bridge.init(sprint_unit="PythonFeatureScorer", config=f"{config},{options}")
    scorer.init(input_dim=SCORED[2], output_dim=SCORED[3])

    def score() -> None:
        scorer.reset(num_frames=0)
        for time, feature in enumerate(features):
            scorer.add_feature(feature=feature, time=time)
        scorer.compute(num_frames=len(features))
        for time in range(len(features)):
            scorer.get_scores(time=time)

    return score


def onnx_scorer(model: Path, threads: int, features: Array) -> Work:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options)
    return partial(session.run, None, {"data": features[:, None]})


def compare_scoring(folder: Path, threads: int, rounds: int) -> None:
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    logging.getLogger().setLevel(logging.ERROR)
    write_onnx_blstm(folder / "float32.onnx", *SCORED)
    quantize_dynamic(folder / "float32.onnx", folder / "int8.onnx")
    features = np.random.default_rng(0).normal(size=(1000, SCORED[2])).astype(np.float32)
    makers: dict[str, Callable[[], Work]] = {}
    for precision, peer in PEERS.items():
        makers[precision] = partial(our_scorer, folder, precision, features)
        makers[f"peer {peer}"] = partial(onnx_scorer, folder / f"{peer}.onnx", threads, features)
    seconds = median_seconds(makers, rounds)
    for precision, peer in PEERS.items():
        ours, theirs = (len(features) / seconds[name] for name in (precision, f"peer {peer}"))
        print(
            f"{threads} threads, {precision}: {ours:.0f} frames/s; ONNX Runtime "
            f"{onnxruntime.__version__} {peer}: {theirs:.0f}; ratio {ours / theirs:.2f}"
        )


def show_growth(folder: Path, threads: int, rounds: int) -> None:
    for frames in (1000, 3000, 10000):
        make = partial(our_scorer, folder, "float32", np.ones((frames, SCORED[2]), np.float32))
        seconds, run = median_seconds({"ours": make}, 3)["ours"], make()
        tracemalloc.start()
        run()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        cost = f"{1e3 * seconds / frames:.2f} ms and {peak / frames / 1e3:.0f} kB"
        print(f"{frames} frames: {cost} a frame")


def our_step(lstm: str, features: Array, labels: Array) -> Work:
    from dataclasses import replace

    from sprint_bridge.backends.tensorflow.devices import set_up
    from sprint_bridge.backends.tensorflow.network import Network
    from sprint_bridge.config.settings import Settings
    from sprint_bridge.data.segment import Segment
    from sprint_bridge.engine.metrics import Metrics
    from sprint_bridge.engine.replicas import Replicas
    from sprint_bridge.engine.step import Step
    from sprint_bridge.engine.worker_rank import WorkerRank
    from sprint_bridge.graph.stages import NetworkStages

    settings = Settings(blstm_config(*TRAINED) | {"adam": True, "device": "cpu"})
    placement = set_up(settings.device)
    placement = replace(placement, compute=replace(placement.compute, lstm=lstm))
    network = Network(NetworkStages(settings.network).graph(1), placement.compute, True)
    step = Step(settings, network, Replicas(placement, WorkerRank(), 1))
    step.begin_epoch(1, 1e-3)
    batch = [
        Segment("", x, {"classes": y.astype(np.int32)})
        for x, y in zip(features, labels, strict=True)
    ]
    return lambda: step.update(batch, Metrics())


def torch_step(threads: int, features: Array, labels: Array) -> Work:
    import torch

    keep_freed_memory()  # As ours does. Page faults would slow some of its processes by half.
    torch.set_num_threads(threads)
    levels, units, inputs, classes = TRAINED
    lstm = torch.nn.LSTM(inputs, units, levels, bidirectional=True)
    top = torch.nn.Linear(2 * units, classes)
    optimizer = torch.optim.Adam([*lstm.parameters(), *top.parameters()])
    data, targets = (
        torch.tensor(features).transpose(0, 1).contiguous(),
        torch.tensor(labels).T.flatten(),
    )

    def step() -> None:
        optimizer.zero_grad()
        logits = top(lstm(data)[0]).flatten(0, 1)
        torch.nn.functional.cross_entropy(logits, targets, reduction="sum").backward()
        optimizer.step()

    return step


def compare_training(folder: Path, threads: int, rounds: int) -> None:
    random = np.random.default_rng(0)
    features = random.normal(size=(ROWS, FRAMES, TRAINED[2])).astype(np.float32)
    labels = random.integers(0, TRAINED[3], (ROWS, FRAMES))
    makers = {"PyTorch": partial(torch_step, threads, features, labels)}
    makers |= {name: partial(our_step, name, features, labels) for name in ("native", "keras")}
    seconds = median_seconds(makers, rounds, calls=10)
    times = ", ".join(f"{name} {1e3 * value:.0f} ms" for name, value in seconds.items())
    ratio = seconds["PyTorch"] / seconds["native"]
    print(f"{threads} threads, training step: {times}; ratio {ratio:.2f}")


PARTS: dict[str, tuple[Callable[..., Any], tuple[int, ...]]] = {
    "scoring": (compare_scoring, (1, 2)),
    "training": (compare_training, (2,)),
    "growth": (show_growth, (2,)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--rounds", type=int, default=9)
    given = parser.parse_args()
    for key in [key for key in os.environ if "OPENBLAS" in key]:
        del os.environ[key]
    for part in [given.only] if given.only else PARTS:
        measure, thread_counts = PARTS[part]
        for threads in thread_counts:
            os.environ["OMP_NUM_THREADS"] = str(threads)
            with tempfile.TemporaryDirectory() as folder:
                measure(Path(folder), threads, given.rounds)


if __name__ == "__main__":
    main()
