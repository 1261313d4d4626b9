"""Chooses what runs the network, importing TensorFlow only if it is needed."""

import glob
import os
from collections.abc import Mapping, Sequence
from typing import Protocol

from sprint_bridge.arrays import Array
from sprint_bridge.backends.native.network import NativeBackend, obstacle
from sprint_bridge.config.runtime import cpu_threads
from sprint_bridge.errors import ConfigError
from sprint_bridge.graph.computation import Computation, NeedsTensorFlow
from sprint_bridge.kernels.library import WHY_MISSING, instruction_set
from sprint_bridge.scoring.loading import ModelSource


class Backend(Protocol):
    """What runs a computation for the scorer."""

    computation: Computation

    def run(self, batch: Sequence[Mapping[str, Array]]) -> list[Array]:
        """Maps each segment's inputs to a new array [T', C]: logits if the output is a
        distribution, and else its values. Inputs are as `TargetMaker` and the front end give them.
        """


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
    if problem or (not insists and device.kind != "cpu" and may_have_gpu()):
        from sprint_bridge.backends.tensorflow.devices import set_up
        from sprint_bridge.backends.tensorflow.scoring import TensorFlowBackend

        placement = set_up(device, rasr_gpu)
        if problem or placement.kind == "GPU":
            return TensorFlowBackend(model.graph, model.weights, placement)
    usual = model.system.description.precision if model.system else "float32"
    return NativeBackend(computation, model.weights, scorer.precision or usual, cpu_threads())
