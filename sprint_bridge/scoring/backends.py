"""Chooses what runs the network, importing TensorFlow only if it is needed."""

import glob
import os
from collections.abc import Sequence
from typing import Protocol

from sprint_bridge.arrays import Array
from sprint_bridge.config.runtime import cpu_threads
from sprint_bridge.errors import ConfigError
from sprint_bridge.kernels.library import WHY_MISSING, instruction_set
from sprint_bridge.scoring.loading import Model
from sprint_bridge.scoring.native import NativeBackend, obstacle


class Backend(Protocol):
    final_softmax: str | None  # softmax or log_softmax, which `run` leaves to the caller
    output_dim: int
    uses_context: bool

    def run(self, batch: Sequence[Array]) -> list[Array]:
        """Maps each [T, D] to a new array [T', C]."""


def may_have_gpu() -> bool:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not is_hidden and bool(glob.glob("/dev/nvidia[0-9]*") or os.path.exists("/dev/dxg"))


def open_backend(model: Model, rasr_gpu: int = -1) -> Backend:
    scorer, device = model.settings.scorer, model.settings.device
    problem = obstacle(model.graph) if instruction_set() else WHY_MISSING
    if scorer.backend == "tensorflow":
        problem = "`scorer_backend` is tensorflow"
    insists = scorer.backend == "native" or scorer.precision != "float32"
    if problem and insists:
        setting = "scorer_backend" if scorer.backend == "native" else "scorer_precision"
        raise ConfigError(f"`{setting}` asks for the native back end, but {problem}. Change it.")
    if problem or (not insists and device.kind != "cpu" and may_have_gpu()):
        from sprint_bridge.backends.tensorflow.devices import set_up
        from sprint_bridge.scoring.tensorflow import TensorFlowBackend

        placement = set_up(device, rasr_gpu)
        if problem or placement.kind == "GPU":
            return TensorFlowBackend(model, placement)
    return NativeBackend(model, scorer.precision, cpu_threads())
