"""Absolute positions, and the norm over time."""

import numpy as np

from sprint_bridge.nn.backends.native.operation import Call, Loader, Operation, computes
from sprint_bridge.nn.graph.layers.encoders import PositionEmbedding, TimeNorm, window_frames
from sprint_bridge.nn.kernels import rows
from sprint_bridge.nn.kernels.library import contiguous
from sprint_bridge.util.arrays import Array


@computes(PositionEmbedding)
def position_embedding(spec: PositionEmbedding, loader: Loader) -> Operation:
    table = loader.weight("W")

    def run(x: Array, _: Call) -> Array:
        positions = table[np.arange(len(x)) % window_frames(len(x), spec.max_frames)]
        positions += x
        return np.asarray(positions)

    return run


@computes(TimeNorm)
def time_norm(spec: TimeNorm, loader: Loader) -> Operation:
    scale = loader.weight("scale")
    bias = loader.weight("bias")

    def run(x: Array, call: Call) -> Array:
        if not len(x):
            return np.empty_like(x)
        centred = x - contiguous(x.mean(0, np.float64))
        gain = scale / np.sqrt(np.square(centred).mean(0, np.float64) + spec.epsilon)
        return rows.scale(centred, contiguous(gain), call.epilogue(bias), call.pool)

    return run
