"""Runs a user's own code on noise, to see what no spec can tell of it."""

from dataclasses import replace
from typing import Any

import numpy as np

from sprint_bridge.nn.backends.tensorflow.devices import find_gpus
from sprint_bridge.nn.backends.tensorflow.eval_code import run_eval_code
from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.layers.user import (
    built_layer,
    call_layer,
    named_variables,
)
from sprint_bridge.nn.backends.tensorflow.value import expanded
from sprint_bridge.nn.config.python_config import user_code
from sprint_bridge.nn.graph.layers.augmentation import ConfigAugment
from sprint_bridge.nn.graph.layers.combination import FreeEval
from sprint_bridge.nn.graph.layers.user import KerasLayer
from sprint_bridge.nn.graph.shape import Content, LayerError, Shape
from sprint_bridge.nn.graph.spec import LayerSpec, Observation, Parameter
from sprint_bridge.nn.graph.timing import LengthRule
from sprint_bridge.util.arrays import Array

_FRAMES = 240


def probe(spec: LayerSpec, sources: tuple[Shape, ...]) -> Observation:
    find_gpus()
    if isinstance(spec, FreeEval):
        inputs = [expanded(_ones(shape), shape, spec.shape) for shape in sources]
        return _observed(run_eval_code(spec.code, inputs, spec.shape.time_axis), spec.shape)
    if isinstance(spec, ConfigAugment) and spec.code:
        seed = tf.zeros(2, tf.int64)
        (x,) = sources
        return _observed(run_eval_code(spec.code, [_ones(x)], x.time_axis, seed, seed[1]), x)
    assert isinstance(spec, KerasLayer)
    with user_code("its Keras layer"):
        return _probe_layer(built_layer(spec, sources[0]), sources[0])


def _ones(shape: Shape) -> Tensor:
    sizes = [1, *(_FRAMES if size is None else size for size in shape.sizes)]
    return tf.ones(sizes, tf.int32 if shape.classes else tf.float32)


def _observed(result: Tensor, shape: Shape) -> Observation:
    sizes = result.shape.as_list()[1:]
    time_axis = shape.time_axis
    if len(sizes) != len(shape.sizes) or (time_axis and sizes[time_axis - 1] != _FRAMES):
        raise LayerError("`eval` must keep the axes. Use `reduce` or `split_dims`.")
    if time_axis:
        sizes[time_axis - 1] = None
    return Observation(shape.with_sizes(sizes), True, {})


def _probe_layer(layer: Any, x: Shape) -> Observation:
    noise = np.random.default_rng(0).normal(size=(1, 2 * _FRAMES, x.dim)).astype(np.float32)

    def run(features: Array) -> Array:
        mask = tf.ones(features.shape[:2], tf.bool)
        return np.asarray(call_layer(layer, tf.constant(features), mask, False), np.float32)

    whole = run(noise)
    if whole.ndim != 3 or whole.shape[1] > noise.shape[1]:
        raise LayerError(f"it must give [batch, at most time, feature], not {whole.shape}.")
    half = run(noise[:, _FRAMES:])
    stride = round(_FRAMES / max(whole.shape[1] - half.shape[1], 1))
    is_framewise = stride == 1 and half.shape[1] == _FRAMES
    uses_context = not (is_framewise and np.allclose(half, whole[:, _FRAMES:], atol=1e-5))
    # The offset is exact at the length from which one more input frame gives no more output.
    counts = {n: run(noise[:, :n]).shape[1] for n in range(_FRAMES + 1, _FRAMES + stride)}
    counts[_FRAMES] = half.shape[1]
    offset = max(count * stride - frames for frames, count in counts.items())
    shape = x.with_dim(whole.shape[2]).resized(1, LengthRule(1, offset, stride))
    if whole.min() >= 0 and np.allclose(whole.sum(-1), 1, atol=1e-3):
        shape = replace(shape, content=Content.PROBABILITIES)
    parameters = {
        name: Parameter(tuple(variable.shape), is_trained=variable.trainable)
        for name, variable in named_variables(layer).items()
    }
    return Observation(shape, uses_context, parameters)
