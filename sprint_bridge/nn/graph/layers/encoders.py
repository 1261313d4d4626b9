"""Layers that pretrained encoders need besides the Conformer's."""

from typing import Any

import numpy as np
from typing_extensions import Self

from sprint_bridge.nn.graph.initializers import GLOROT, ONES, Initializer
from sprint_bridge.nn.graph.shape import Shape
from sprint_bridge.nn.graph.spec import (
    Epsilon,
    LayerOptions,
    LayerSpec,
    Parameter,
    Size,
    layer_class,
    option,
)


def window_frames(frames: Any, max_frames: int, library: Any = np) -> Any:
    """Returns the size of the fewest equal windows of at most `max_frames` that cover `frames`.

    Equal ones leave no short rest without context. `library` is NumPy or TensorFlow.
    """
    frames = library.maximum(frames, 1)
    windows = (frames + max_frames - 1) // max_frames
    return (frames + windows - 1) // windows


@layer_class("position_embedding")
class PositionEmbedding(LayerSpec):
    """Adds row t of a table to frame t. Longer input counts anew in each of its windows."""

    mixes_frames = True

    max_frames: Size
    weights_init: Initializer = option("forward_weights_init", GLOROT)

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        return {"W": Parameter((self.max_frames, x.dim), self.weights_init)}

    def output(self, x: Shape) -> Shape:
        x.require_sequence()
        return x.with_dim(x.dim)


@layer_class("norm")
class TimeNorm(LayerSpec):
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, for each feature over its segment."""

    mixes_frames = True

    epsilon: Epsilon = 1e-6

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        x.require_sequence()
        key = "axis" if options.has("axis") else "axes"
        if options.axes(key, x) != [x.time_axis]:
            raise options.wrong(key, "the time axis; `layer_norm` takes the features")
        return options.fill(cls)

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        return {"scale": Parameter((x.dim,), ONES), "bias": Parameter((x.dim,))}
