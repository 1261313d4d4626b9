"""Products of two layers, and the softmax over time. They pool a segment, and cost little."""

import numpy as np

from sprint_bridge.nn.backends.native.elementwise import log_softmax, with_shape
from sprint_bridge.nn.backends.native.operation import Call, Loader, Operation, computes
from sprint_bridge.nn.graph.layers.products import Dot, SoftmaxOverSpatial
from sprint_bridge.util.arrays import Array


@computes(SoftmaxOverSpatial)
def softmax_over_spatial(spec: SoftmaxOverSpatial, loader: Loader) -> Operation:
    def run(x: Array, _: Call) -> Array:
        result = log_softmax(x * spec.factor, axis=spec.axis - 1)
        return result if spec.as_log else np.exp(result)

    return run


@computes(Dot)
def dot(spec: Dot, loader: Loader) -> Operation:
    def run(_: Array, call: Call) -> Array:
        sources = (call.values[name] for name in call.step.sources)
        return with_shape(np.einsum(spec.equation, *sources), spec.shape)

    return run
