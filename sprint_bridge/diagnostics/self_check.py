"""Takes small training steps on a device and on the CPU, and compares them.

`doctor --device` runs this module in a process of its own, and reads one line for each step.
"""

import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sprint_bridge.nn.backends.tensorflow.devices import Placement, choose, set_up_training
from sprint_bridge.nn.backends.tensorflow.network import Network
from sprint_bridge.nn.config.runtime import DeviceSettings
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.engine.metrics import Metrics
from sprint_bridge.nn.engine.replicas import Replicas
from sprint_bridge.nn.engine.step import TrainingStep
from sprint_bridge.nn.engine.worker_rank import WorkerRank
from sprint_bridge.nn.graph.stages import NetworkStages
from sprint_bridge.nn.io.checkpoint import Checkpoint, Position, read_checkpoint, write_checkpoint
from sprint_bridge.nn.kernels.full_sum import Automaton
from sprint_bridge.util.arrays import Weights
from sprint_bridge.util.errors import BridgeError

# Relative differences
_TOLERANCES = {"float32": 0.01, "float16": 0.05}
_INPUTS = 16
_CLASSES = 24
_WIDTH = 32
_ROWS = 8
# Frames per label in the timed batches. As in an epoch, the lengths differ, and some pad alike.
_TIMED_DURATIONS = (3, 4, 12, 13, 18, 23)
_MESSAGE_LENGTH = 600


def _blstm(**output: Any) -> dict[str, Any]:
    return {
        "fw": {"class": "rec", "n_out": _WIDTH, "direction": 1},
        "bw": {"class": "rec", "n_out": _WIDTH, "direction": -1},
        "output": {"class": "softmax", "from": ["fw", "bw"], **output},
    }


def _conformer() -> dict[str, Any]:
    heads = {"num_heads": 4, "total_key_dim": _WIDTH, "key_shift": "positions"}
    conv = {"class": "conv", "n_out": _WIDTH, "filter_size": (5,), "padding": "same"}
    return {
        "front": conv,
        "norm": {"class": "layer_norm", "from": "front"},
        "positions": {
            "class": "relative_positional_encoding",
            "from": "norm",
            "n_out": _WIDTH // 4,
        },
        "heads": {"class": "self_attention", "from": "norm", "n_out": _WIDTH, **heads},
        "up": {"class": "linear", "from": "heads", "n_out": 2 * _WIDTH},
        "gate": {"class": "gating", "from": "up", "activation": "identity"},
        "depth": conv | {"from": "gate", "groups": _WIDTH},
        "batch": {"class": "batch_norm", "from": "depth"},
        "down": {"class": "linear", "from": "batch", "n_out": _WIDTH, "activation": "swish"},
        "block": {"class": "combine", "kind": "add", "from": ["front", "down"]},
        "output": {"class": "softmax", "from": "block", "loss": "ce"},
    }


NETWORKS = {
    "BLSTM": _blstm(loss="ce"),
    "Conformer": _conformer(),
    "CTC": _blstm(loss="ctc", target="orth"),
    "full sum": _blstm(loss="fast_bw"),
}


@dataclass(frozen=True)
class Comparison:
    """One step on the device against the CPU's in float32. The differences are relative."""

    network: str
    precision: str
    loss: float
    gradients: float
    keeps_checkpoint: bool
    first_frames_per_second: float  # on batches of new lengths, for which a GPU tunes its kernels
    frames_per_second: float  # on the same batches again

    @property
    def agrees(self) -> bool:
        tolerance = _TOLERANCES[self.precision]
        return self.loss <= tolerance and self.gradients <= tolerance and self.keeps_checkpoint

    def __str__(self) -> str:
        return (
            f"{self.network:9}  {self.precision}  loss {self.loss:.0e}  "
            f"gradients {self.gradients:.0e}  "
            f"checkpoint {'equal' if self.keeps_checkpoint else 'DIFFERS'}  "
            f"{self.frames_per_second:9,.0f} frames/s, "
            f"{self.first_frames_per_second:,.0f} on new lengths"
        )


class _Trial:
    """A network on some devices. At a rate of 1, plain descent changes it by its gradients."""

    def __init__(self, layers: Mapping[str, Any], placement: Placement) -> None:
        sizes = {"data": [_INPUTS, 2], "classes": [_CLASSES, 1], "orth": [_CLASSES, 1]}
        settings = Settings({"network": layers, "num_outputs": sizes})
        replicas = Replicas(placement, WorkerRank(), 0)
        with replicas.scope():
            self.network = Network(
                NetworkStages(settings.network).graph(1), placement.compute, True
            )
        self._step = TrainingStep(settings, self.network, replicas)

    def train(self, batches: Sequence[list[Segment]], rate: float) -> float:
        """Returns the loss."""
        metrics = Metrics()
        self._step.begin_epoch(1, rate)
        for rows in batches:
            self._step.update(self._step.collate(rows), metrics)
        self._step.wait()
        return float(metrics.sums["output"][0])

    def frames_per_second(self, batches: Sequence[list[Segment]]) -> float:
        start = time.perf_counter()
        self.train(batches, 0.0)
        return sum(row.frames for rows in batches for row in rows) / (time.perf_counter() - start)

    def close(self) -> None:
        self._step.close()


def compare(name: str, placement: Placement) -> Iterator[Comparison]:
    """Tries one of `NETWORKS` in each precision."""
    rows = _batch(6)
    timed = [_batch(frames) for frames in _TIMED_DURATIONS]
    reference = _Trial(NETWORKS[name], choose(DeviceSettings("cpu"), 0))
    before = reference.network.weights()
    loss = reference.train([rows], 1.0)
    after = reference.network.weights()
    reference.close()
    for precision in _TOLERANCES:
        compute = replace(placement.compute, dtype=precision)
        if precision == "float16" and compute.lstm == "native":
            compute = replace(compute, lstm="keras")  # The kernels train in float32 only.
        trial = _Trial(NETWORKS[name], replace(placement, compute=compute))
        trial.network.assign(_through_checkpoint(before))
        returned = _through_checkpoint(trial.network.weights())
        trial_loss = trial.train([rows], 1.0)
        difference = _largest_difference(before, after, trial.network.weights())
        trial.network.assign(before)
        first_speed = trial.frames_per_second(timed)
        speed = trial.frames_per_second(timed)
        trial.close()
        yield Comparison(
            network=name,
            precision=precision,
            loss=abs(trial_loss / loss - 1),
            gradients=difference,
            keeps_checkpoint=all(np.array_equal(before[key], returned[key]) for key in before),
            first_frames_per_second=first_speed,
            frames_per_second=speed,
        )


def _batch(frames_per_label: int) -> list[Segment]:
    """Returns rows of unequal length, each with an alignment, its labels and their automaton."""
    random = np.random.default_rng(0)
    rows = []
    for index in range(_ROWS):
        labels = random.integers(0, _CLASSES, 5 + index, np.int32)
        alignment = labels.repeat(frames_per_label)
        states = np.arange(1, len(labels) + 1, dtype=np.int32)
        edges = np.hstack([[states - 1, states, labels], [states, states, labels]])
        features = random.standard_normal((len(alignment), _INPUTS), np.float32)
        segment = Segment(f"row {index}", features, {"classes": alignment, "orth": labels})
        rows.append(segment.replace(automaton=Automaton(edges, np.ones(2 * len(labels), "f4"))))
    return rows


def _through_checkpoint(weights: Weights) -> Weights:
    with tempfile.TemporaryDirectory() as folder:
        write_checkpoint(Path(folder, "check.h5"), Checkpoint({}, weights, Position(0)))
        return dict(read_checkpoint(Path(folder, "check.h5")).weights)


def _largest_difference(before: Weights, expected: Weights, found: Weights) -> float:
    """Each weight counts by its own change, unless that is next to nothing beside the others'."""
    changes = {name: np.linalg.norm(expected[name] - before[name]) for name in before}
    floor = 0.01 * max(changes.values())
    errors = [np.linalg.norm(found[n] - expected[n]) / max(changes[n], floor) for n in before]
    return float(np.max(errors))


def main(device: str) -> None:
    settings = Settings({"device": device}).device
    placement = set_up_training(settings, -1, None)
    print("ok", placement, flush=True)
    for name in NETWORKS:
        for comparison in compare(name, placement):
            print("ok" if comparison.agrees else "problem", comparison, flush=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except BridgeError as error:
        sys.exit(str(error))
    except Exception as error:  # TensorFlow's messages end with the reason.
        sys.exit(" ".join(str(error).split())[-_MESSAGE_LENGTH:])
