"""The arithmetic of each spec that runs without TensorFlow, on one segment with no batch axis."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from sprint_bridge.arrays import Array, Weights
from sprint_bridge.graph.layers.augmentation import SpecAugment
from sprint_bridge.graph.layers.combination import Combine
from sprint_bridge.graph.layers.dense import Activation, Copy, Linear
from sprint_bridge.graph.layers.recurrent import LSTM_WEIGHTS, Lstm
from sprint_bridge.graph.node import Node
from sprint_bridge.graph.spec import LayerSpec
from sprint_bridge.kernels import reference
from sprint_bridge.kernels.lstm import PackedLstm
from sprint_bridge.kernels.matrix import PackedMatrix

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    **dict.fromkeys(("swish", "silu"), lambda x: x * reference.sigmoid(x)),
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "sigmoid": reference.sigmoid,
    "softmax": lambda x: np.exp(reference.log_softmax(x)),
    "log_softmax": reference.log_softmax,
}
COMBINATIONS = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "average": np.add}


@dataclass(frozen=True)
class Loading:
    """What a layer's function packs its weights from."""

    node: Node
    weights: Weights
    precision: str

    def parameter(self, name: str) -> Array:
        return np.ascontiguousarray(self.weights[self.node.path(name)], np.float32)


# Maps the input, or the sources if the spec does not join them, to the output before its
# activation. The number is how many threads it may use.
Operation: TypeAlias = Callable[[list[Array], int], Array]
Spec = TypeVar("Spec", bound=LayerSpec)
Loader = Callable[[Loading, Spec], Operation]

ARITHMETIC: dict[type[LayerSpec], Loader[Any]] = {}


def computes(spec_class: type[Spec]) -> Callable[[Loader[Spec]], Loader[Spec]]:
    def register(function: Loader[Spec]) -> Loader[Spec]:
        ARITHMETIC[spec_class] = function
        return function

    return register


class LstmOperation:
    """Can also write into a part of a wider array, which spares joining the directions."""

    def __init__(self, loading: Loading, spec: Lstm) -> None:
        kernel, recurrent, bias = map(loading.parameter, LSTM_WEIGHTS)
        self._packed = PackedLstm(kernel, recurrent, bias, spec.reverse, loading.precision)

    def __call__(self, sources: list[Array], threads: int, out: Array | None = None) -> Array:
        return self._packed.apply(sources[0], threads, out)


ARITHMETIC[Lstm] = LstmOperation


@computes(Linear)
def linear(loading: Loading, spec: Linear) -> Operation:
    matrix = PackedMatrix(loading.parameter("W"), loading.precision)
    bias = loading.parameter("b") if spec.with_bias else None
    return lambda sources, threads: matrix.apply(sources[0], bias, threads)


@computes(Copy)
def copy(loading: Loading, spec: Copy) -> Operation:
    return lambda sources, _: sources[0]


@computes(Activation)
def activation(loading: Loading, spec: Activation) -> Operation:
    return lambda sources, _: sources[0]


@computes(Combine)
def combine(loading: Loading, spec: Combine) -> Operation:
    divisor = np.float32(len(loading.node.sources) if spec.kind == "average" else 1)
    return lambda sources, _: functools.reduce(COMBINATIONS[spec.kind], sources) / divisor


@computes(SpecAugment)
def specaugment(loading: Loading, spec: SpecAugment) -> Operation:
    return lambda sources, _: np.clip(sources[0], *spec.clip) if spec.clip else sources[0]
