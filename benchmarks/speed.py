"""Scoring against ONNX Runtime, and a training step against PyTorch and Keras."""

import argparse
import functools
import json
import logging
import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import sprint_bridge
from benchmarks.networks import blstm_config, write_onnx_blstm
from benchmarks.timing import median_seconds
from sprint_bridge.arrays import Array

SCORED = (6, 512, 40, 9001)  # levels, units a direction, inputs, classes
TRAINED, ROWS, FRAMES = (3, 128, 20, 58), 40, 50
PEERS = {"float32": "float32", "float16": "float32", "int8": "int8"}


def our_scorer(folder: Path, precision: str) -> Callable[[Array], None]:
    """Goes through the calls that RASR makes."""
    (config := folder / "config.json").write_text(json.dumps(blstm_config(*SCORED)))
    options = f"allow_random_model_init:1,log_verbosity:0,scorer_precision:{precision}"
    scorer = sprint_bridge.init(sprint_unit="PythonFeatureScorer", config=f"{config},{options}")
    scorer.init(input_dim=SCORED[2], output_dim=SCORED[3])

    def score(features: Array) -> None:
        scorer.reset(num_frames=0)
        for time, feature in enumerate(features):
            scorer.add_feature(feature=feature, time=time)
        scorer.compute(num_frames=len(features))
        for time in range(len(features)):
            scorer.get_scores(time=time)

    return score


def compare_scoring(folder: Path, threads: int, rounds: int) -> None:
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    logging.getLogger().setLevel(logging.ERROR)
    write_onnx_blstm(folder / "float32.onnx", *SCORED)
    quantize_dynamic(folder / "float32.onnx", folder / "int8.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    features = np.random.default_rng(0).normal(size=(1000, SCORED[2])).astype(np.float32)
    contestants: dict[str, Callable[[], object]] = {}
    for precision, peer in PEERS.items():
        contestants[precision] = functools.partial(our_scorer(folder, precision), features)
        session = onnxruntime.InferenceSession(folder / f"{peer}.onnx", options)
        contestants[f"peer {peer}"] = functools.partial(
            session.run, None, {"data": features[:, None]}
        )
    seconds = median_seconds(contestants, rounds)
    for precision, peer in PEERS.items():
        ours, theirs = (len(features) / seconds[name] for name in (precision, f"peer {peer}"))
        print(
            f"{threads} threads, {precision}: {ours:.0f} frames/s; ONNX Runtime "
            f"{onnxruntime.__version__} {peer}: {theirs:.0f}; ratio {ours / theirs:.2f}"
        )


def show_growth(folder: Path, threads: int, rounds: int) -> None:
    score = our_scorer(folder, "float32")
    for frames in (1000, 3000, 10000):
        run = functools.partial(score, np.ones((frames, SCORED[2]), np.float32))
        seconds = median_seconds({"ours": run}, 1)["ours"]
        tracemalloc.start()
        run()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        cost = f"{1e3 * seconds / frames:.2f} ms and {peak / frames / 1e3:.0f} kB"
        print(f"{frames} frames: {cost} a frame")


def our_step(lstm: str, features: Array, labels: Array) -> Callable[[], None]:
    from dataclasses import replace

    from sprint_bridge.config.settings import Settings
    from sprint_bridge.data.segment import Segment
    from sprint_bridge.engine.devices import set_up
    from sprint_bridge.engine.learner import Learner
    from sprint_bridge.engine.membership import Membership
    from sprint_bridge.engine.scores import Scoreboard
    from sprint_bridge.engine.team import Team
    from sprint_bridge.network.blueprint import Blueprint

    settings = Settings(blstm_config(*TRAINED) | {"adam": True, "device": "cpu"})
    placement = set_up(settings.device)
    team = Team(replace(placement, kernels=replace(placement.kernels, lstm=lstm)), Membership(), 1)
    learner = Learner(settings, Blueprint(settings.network).graph(1), team, [])
    learner.rate = 1e-3
    batch = [
        Segment("", x, {"classes": y.astype(np.int32)})
        for x, y in zip(features, labels, strict=True)
    ]
    return lambda: learner.train(batch, Scoreboard())


def torch_step(threads: int, features: Array, labels: Array) -> Callable[[], None]:
    import torch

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
    contestants = {"PyTorch": torch_step(threads, features, labels)}
    contestants |= {name: our_step(name, features, labels) for name in ("native", "keras")}
    seconds = median_seconds(contestants, rounds, calls=10)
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
    parser.add_argument("--threads", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.threads:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[given.only][0](Path(folder), given.threads, given.rounds)
        return
    # Thread pools are sized once a process, so each count gets its own.
    environment = {key: value for key, value in os.environ.items() if "OPENBLAS" not in key}
    for part in [given.only] if given.only else PARTS:
        for threads in PARTS[part][1]:
            arguments = [f"--only={part}", f"--threads={threads}", f"--rounds={given.rounds}"]
            subprocess.run(
                [sys.executable, "-m", "benchmarks.speed", *arguments],
                env=environment | {"OMP_NUM_THREADS": str(threads)},
                check=True,
            )


if __name__ == "__main__":
    main()
