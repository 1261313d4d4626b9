"""Layers that combine their sources element by element."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from sprint_bridge.nn.backends.native.elementwise import FUNCTIONS, aligned
from sprint_bridge.nn.backends.native.operation import Call, Loader, Operation, computes
from sprint_bridge.nn.graph.layers.combination import Combine, Elementwise, Eval
from sprint_bridge.nn.graph.shape import Shape
from sprint_bridge.nn.kernels import rows
from sprint_bridge.util.arrays import Array

_KINDS = FUNCTIONS | {"squared_difference": lambda a, b: np.square(a - b)}


@computes(Combine)
def combine(spec: Combine, loader: Loader) -> Operation:
    return _elementwise(spec, loader, lambda sources: spec.evaluate(sources, _KINDS.get))


@computes(Eval)
def evaluate(spec: Eval, loader: Loader) -> Operation:
    return _elementwise(spec, loader, functools.partial(_evaluated, spec))


def _evaluated(spec: Eval, sources: list[Array]) -> Array:
    return np.asarray(spec.expression.evaluate(dict(enumerate(sources)), FUNCTIONS))


def can_evaluate(spec: Eval, shapes: Sequence[Shape]) -> bool:
    """Tries one frame, as an expression may use arguments that only TensorFlow's functions take."""
    frames = [
        np.ones([size or 1 for size in shape.sizes], np.int32 if shape.classes else np.float32)
        for shape in shapes
    ]
    try:
        with np.errstate(all="ignore"):
            _evaluated(spec, aligned(frames, shapes, spec.shape))
    except (TypeError, ValueError):
        return False
    return True


def _elementwise(
    spec: Elementwise, loader: Loader, compute: Callable[[list[Array]], Array]
) -> Operation:
    bias = loader.weight("b") if spec.with_bias else None

    def run(_: Array, call: Call) -> Array:
        sources = [call.values[name] for name in call.step.sources]
        result = compute(aligned(sources, call.step.source_shapes, spec.shape))
        if spec.shape.classes:
            return _checked_labels(result.astype(np.int32), spec.shape.classes, call)
        return rows.scale(result, None, call.epilogue(bias), call.pool)

    return run


def _checked_labels(labels: Array, classes: int, call: Call) -> Array:
    if np.any((labels < 0) | (labels >= classes)):
        raise call.step.node.wrong(f"it gives a label outside 0 to {classes - 1}; see `out_type`.")
    return labels
