"""Activations, the functions of `eval` layers, and broadcasting, in NumPy."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sprint_bridge.nn.graph.shape import Shape
from sprint_bridge.nn.kernels import reference, rows
from sprint_bridge.nn.kernels.epilogue import ACTIVATIONS, Epilogue
from sprint_bridge.util.arrays import Array

_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


def _kernel(activation: str) -> Callable[[Array], Array]:
    return lambda x: rows.scale(np.atleast_1d(x), None, Epilogue(activation=activation))


def _elu(x: Array, alpha: float = 1.0) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def log_softmax(x: Array, *, axis: int = -1) -> Array:
    return reference.log_softmax(x.swapaxes(axis, -1)).swapaxes(axis, -1) if x.size else x


def _l2_normalize(x: Array, *, axis: int, epsilon: float = 1e-12) -> Any:
    return x / np.sqrt(np.maximum(np.square(x).sum(axis, keepdims=True), epsilon))


# By TensorFlow's names, with the keywords that configs use.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _kernel(name) for name in ACTIVATIONS},
    **{
        name: getattr(np, name)
        for name in """
        exp log log1p abs square sqrt negative sin cos add subtract multiply divide maximum minimum
        equal not_equal less less_equal greater greater_equal where float32 int32
        """.split()
    },
    "identity": lambda x: x,
    "stop_gradient": lambda x: x,
    "silu": _kernel("swish"),
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x, alpha=0.2: np.where(x > 0, x, alpha * x),
    "elu": _elu,
    "selu": lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA),
    "softplus": lambda x: np.logaddexp(x, 0),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "log_sigmoid": lambda x: -np.logaddexp(-x, 0),
    "softmax": lambda x, **axis: np.exp(log_softmax(x, **axis)),
    "log_softmax": log_softmax,
    "l2_normalize": _l2_normalize,
    "bool": np.bool_,
    "floordiv": np.floor_divide,
    "floormod": np.mod,
    "cast": lambda x, dtype: np.asarray(x).astype(dtype),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "pow": np.power,
    "clip_by_value": lambda x, clip_value_min, clip_value_max: np.clip(
        x, clip_value_min, clip_value_max
    ),
    "safe_log": lambda x, eps=1e-20: np.log(np.maximum(x, eps)),
    "safe_exp": np.exp,
}


def with_shape(array: Array, shape: Shape) -> Array:
    return array.reshape([-1 if size is None else size for size in shape.sizes])


def aligned(arrays: Sequence[Array], shapes: Sequence[Shape], wider: Shape) -> list[Array]:
    """Gives the arrays the axes of size 1 with which they broadcast to `wider`."""
    return [
        np.expand_dims(array, [axis - 1 for axis in shape.missing_axes(wider)])
        for array, shape in zip(arrays, shapes, strict=True)
    ]


def side_by_side(arrays: Sequence[Array], shapes: Sequence[Shape], joined: Shape) -> Array:
    """Joins the feature axes, and broadcasts the others."""
    parts = aligned(arrays, shapes, joined)
    leading = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return np.concatenate([np.broadcast_to(p, (*leading, p.shape[-1])) for p in parts], -1)
