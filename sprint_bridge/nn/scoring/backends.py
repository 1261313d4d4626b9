"""Chooses what runs the network, importing TensorFlow only if it is needed."""

import glob
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Protocol

from sprint_bridge.nn.backends.native.network import NativeBackend, obstacle
from sprint_bridge.nn.backends.tensorflow.forks import is_in_fork
from sprint_bridge.nn.config.runtime import cpu_threads
from sprint_bridge.nn.graph.computation import Computation, NeedsTensorFlow
from sprint_bridge.nn.io.lazy import as_lazy, read_all
from sprint_bridge.nn.kernels.library import WHY_MISSING, instruction_set
from sprint_bridge.nn.scoring.loading import ModelSource
from sprint_bridge.util.arrays import Array, Weights
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.extras import has_tensorflow, require_tensorflow


class Backend(Protocol):
    """What runs a computation for the scorer."""

    computation: Computation

    def run(self, batch: Sequence[Mapping[str, Array]]) -> list[Array]:
        """Maps each segment's inputs to a new array [T', C]: logits if the output is a
        distribution, and else its values. Inputs are as `TargetMaker` and the front end give them.
        """


class NativeInForks:
    """Scores in TensorFlow, but in a fork, where that would hang, on the native kernels.

    It keeps the weights for that, as their file may change after it was opened.
    """

    def __init__(self, backend: Backend, weights: Weights) -> None:
        self.computation = backend.computation
        self._tensorflow = backend
        self._weights = weights

    def __str__(self) -> str:
        return str(self._native if is_in_fork() else self._tensorflow)

    def run(self, batch: Sequence[Mapping[str, Array]]) -> list[Array]:
        return (self._native if is_in_fork() else self._tensorflow).run(batch)

    @cached_property
    def _native(self) -> Backend:
        weights = as_lazy(self._weights)
        return NativeBackend(self.computation, lambda _: weights, "float32", cpu_threads())


def may_have_gpu() -> bool:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not is_hidden and bool(glob.glob("/dev/nvidia[0-9]*") or os.path.exists("/dev/dxg"))


def open_backend(model: ModelSource, rasr_gpu: int = -1) -> Backend:
    if model.onnx:
        return model.onnx
    scorer = model.settings.scorer
    device = model.settings.device
    try:
        computation = Computation(model.graph, training=False)
        problem = obstacle(computation) if instruction_set() else WHY_MISSING
    except NeedsTensorFlow as error:
        problem = str(error)
    if scorer.backend == "tensorflow":
        problem = "`scorer_backend` is tensorflow"
    insists = scorer.backend == "native" or scorer.precision not in ("", "float32")
    if problem and insists:
        setting = "scorer_backend" if scorer.backend == "native" else "scorer_precision"
        raise ConfigError(f"`{setting}` asks for the native back end, but {problem}. Change it.")
    prefers_gpu = not insists and device.kind != "cpu" and may_have_gpu()
    if problem or (prefers_gpu and not is_in_fork() and has_tensorflow()):
        require_tensorflow(f"As {problem}, scoring")
        from sprint_bridge.nn.backends.tensorflow.devices import set_up
        from sprint_bridge.nn.backends.tensorflow.scoring import TensorFlowBackend

        placement = set_up(device, rasr_gpu)
        if problem:
            return TensorFlowBackend(model.graph, model.weights, placement)
        if placement.kind == "GPU":
            weights = read_all(model.weights(computation))
            backend = TensorFlowBackend(model.graph, lambda _: as_lazy(weights), placement)
            return NativeInForks(backend, weights)
    usual = model.system.description.precision if model.system else "float32"
    return NativeBackend(computation, model.weights, scorer.precision or usual, cpu_threads())
