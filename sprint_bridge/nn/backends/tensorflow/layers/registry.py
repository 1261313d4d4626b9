"""The table of each spec's arithmetic, and the steps that all layers share."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.scope import Scope
from sprint_bridge.nn.backends.tensorflow.value import Value, expanded
from sprint_bridge.nn.graph.layers.normalisation import BatchNorm
from sprint_bridge.nn.graph.node import Node
from sprint_bridge.nn.graph.spec import LayerSpec

Spec = TypeVar("Spec", bound=LayerSpec)
Arithmetic = Callable[[Scope, Spec, Value], Value]

ARITHMETIC: dict[type[LayerSpec], Arithmetic[Any]] = {}


def computes(spec_class: type[Spec]) -> Callable[[Arithmetic[Spec]], Arithmetic[Spec]]:
    """Registers the function that maps a scope, a spec and the layer's input to its output."""

    def register(function: Arithmetic[Spec]) -> Arithmetic[Spec]:
        ARITHMETIC[spec_class] = function
        return function

    return register


def apply_layer(scope: Scope) -> Value:
    """Runs dropout, the layer's own arithmetic, and batch norm."""
    spec = scope.node.spec
    x = joined_input(scope) if spec.joins_sources else scope.layer(scope.node.sources[0])
    return with_batch_norm(scope, ARITHMETIC[type(spec)](scope, spec, x))


def with_batch_norm(scope: Scope, value: Value) -> Value:
    spec = scope.node.batch_norm
    return value if spec is None else ARITHMETIC[BatchNorm](scope, spec, value)


def joined_input(scope: Scope) -> Value:
    """Returns a layer's sources side by side, after dropout."""
    node = scope.node
    known = scope.run.joined
    if node.sources not in known:
        known[node.sources] = _side_by_side(scope)
    value = known[node.sources]
    if not (node.dropout and scope.training):
        return value
    # Layers with equal sources and rate, such as two directions, share one input and one mask.
    if _dropout_key(node) not in known:
        known[_dropout_key(node)] = value.with_tensor(dropped(scope, value.tensor, value.time_axis))
    return known[_dropout_key(node)]


def dropped(scope: Scope, tensor: Tensor, time_axis: int | None = None) -> Tensor:
    node = scope.node
    salt = repr(_dropout_key(node))
    time_axes = () if time_axis is None else (time_axis,)
    return scope.dropout(tensor, node.dropout, salt, node.elementwise_dropout, time_axes)


def _dropout_key(node: Node) -> tuple[Any, ...]:
    return node.sources, node.dropout, node.elementwise_dropout


def _side_by_side(scope: Scope) -> Value:
    names = scope.node.sources
    shape = scope.node.input_shape
    if len(names) == 1:
        return scope.layer(names[0])
    shapes = [scope.computation.shapes[name] for name in names]
    tensors = [
        expanded(scope.layer(n).tensor, s, shape) for n, s in zip(names, shapes, strict=True)
    ]
    if len({source.sizes[:-1] for source in shapes}) > 1:
        zeros = functools.reduce(tf.add, [tf.zeros_like(tensor[..., :1]) for tensor in tensors])
        tensors = [tensor + zeros for tensor in tensors]
    return scope.run.value(tf.concat(tensors, -1), shape)
