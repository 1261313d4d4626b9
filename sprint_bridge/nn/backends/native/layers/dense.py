"""Layers that treat each frame alone."""

from typing import Any

import numpy as np

from sprint_bridge.nn.backends.native.elementwise import FUNCTIONS
from sprint_bridge.nn.backends.native.operation import Call, Loader, Operation, computes
from sprint_bridge.nn.graph.layers.augmentation import ConfigAugment, SpecAugment
from sprint_bridge.nn.graph.layers.dense import Activation, Copy, Gating, Linear
from sprint_bridge.nn.kernels import rows
from sprint_bridge.nn.kernels.epilogue import ACTIVATIONS
from sprint_bridge.util.arrays import Array


@computes(Linear)
def linear(spec: Linear, loader: Loader) -> Operation:
    bias = loader.weight("b") if spec.with_bias else None
    if loader.step.node.input_shape.classes:
        table = loader.weight("W")
        return lambda x, call: rows.scale(table[x[..., 0]], None, call.epilogue(bias), call.pool)
    matrix = loader.packed(loader.weight("W"))
    norm = loader.input_norm()
    return lambda x, call: matrix.apply(x, call.epilogue(bias), call.pool, norm)


@computes(Copy)
def copy(spec: Copy, loader: Loader) -> Operation:
    return lambda x, _: x


@computes(Activation)
def activation(spec: Activation, loader: Loader) -> Operation:
    return lambda x, call: rows.scale(x, None, call.epilogue(), call.pool)


@computes(Gating)
def gating(spec: Gating, loader: Loader) -> Operation:
    def run(x: Array, call: Call) -> Array:
        if spec.activation in ACTIVATIONS and spec.gate_activation in ACTIVATIONS:
            return rows.gate(x, spec.activation, spec.gate_activation, call.pool)
        content, gate = np.split(x, 2, -1)
        return np.asarray(
            FUNCTIONS[spec.activation](content) * FUNCTIONS[spec.gate_activation](gate)
        )

    return run


@computes(ConfigAugment)
@computes(SpecAugment)
def specaugment(spec: Any, loader: Loader) -> Operation:
    return lambda x, _: np.clip(x, *spec.clip) if spec.clip else x
