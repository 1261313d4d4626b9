"""The table of operations by spec, and what they are given when loaded and when run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

from sprint_bridge.nn.backends.native.plan import Step
from sprint_bridge.nn.graph.layers.normalisation import LayerNorm
from sprint_bridge.nn.graph.spec import LayerSpec
from sprint_bridge.nn.io.lazy import LazyWeights
from sprint_bridge.nn.kernels.epilogue import ACTIVATIONS, Epilogue
from sprint_bridge.nn.kernels.library import contiguous
from sprint_bridge.nn.kernels.matrix import InputNorm, PackedMatrix
from sprint_bridge.nn.kernels.threads import ThreadPool
from sprint_bridge.util.arrays import Array

# The kernels take as long for this many floats as for any fewer integers.
_MAX_ROWS_LEFT_EXACT = 16
# With fewer, rotating the inputs would take about as long as the product.
_MIN_ROTATED_COLUMNS = 128


@dataclass(frozen=True)
class Loader:
    """Gives a step its weights. Each is read when it is asked for, and not kept."""

    step: Step
    weights: LazyWeights
    precision: str

    def weight(self, name: str) -> Array:
        return contiguous(self.weights[self.step.node.path(name)].read())

    def packed(self, matrix: Array) -> PackedMatrix:
        if len(matrix) <= _MAX_ROWS_LEFT_EXACT:
            return PackedMatrix(matrix, "float32")
        rotates = self.precision == "int8" and matrix.shape[1] >= _MIN_ROTATED_COLUMNS
        return PackedMatrix(matrix, "int8_rotated" if rotates else self.precision)

    def input_norm(self) -> InputNorm | None:
        if (norm := self.step.input_norm) is None:
            return None
        assert isinstance(norm.spec, LayerNorm)
        return InputNorm(norm.spec.epsilon, *map(self.of(norm).weight, ("scale", "bias")))

    def of(self, step: Step) -> "Loader":
        return replace(self, step=step)


@dataclass(frozen=True)
class Call:
    """One step on one segment. Values have no batch axis, and no operation may change them."""

    step: Step
    values: Mapping[str, Array]
    input_frames: int
    pool: ThreadPool

    def epilogue(self, bias: Array | None = None) -> Epilogue:
        """Returns the rest of the step, except for an activation that the kernels lack."""
        step = self.step
        activation = step.activation if step.activation in ACTIVATIONS else "identity"
        residual = contiguous(self.values[step.residual]) if step.residual else None
        return Epilogue(bias, activation, step.scale, residual)


# Maps a layer's input to its output.
Operation: TypeAlias = Callable[[Array, Call], Array]
Load = TypeVar("Load", bound=Callable[[Any, Loader], Operation])

ARITHMETIC: dict[type[LayerSpec], Callable[[Any, Loader], Operation]] = {}


def computes(spec: type[LayerSpec]) -> Callable[[Load], Load]:
    """Registers the function that loads a spec's weights and returns its operation."""

    def register(load: Load) -> Load:
        ARITHMETIC[spec] = load
        return load

    return register
