"""The table of layer classes, and the steps that all of them share.

A layer is a function of a scope, its input, and its options as keywords. The signature is
therefore the list of options that it honours.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from sprint_bridge.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.backends.tensorflow.scope import Scope
from sprint_bridge.backends.tensorflow.value import LayerError, Value, aligned
from sprint_bridge.errors import did_you_mean
from sprint_bridge.graph.graph import USER_LAYER, Node

Function = TypeVar("Function", bound=Callable[..., Value])


@dataclass(frozen=True)
class LayerClass:
    function: Callable[..., Value]
    joins_sources: bool
    harmless: tuple[str, ...]


LAYERS: dict[str, LayerClass] = {}


def layer(
    *names: str, joins_sources: bool = True, harmless: tuple[str, ...] = ()
) -> Callable[[Function], Function]:
    """Registers a layer. It gets its sources joined on the feature axis, or else as a list."""

    def register(function: Function) -> Function:
        LAYERS.update(dict.fromkeys(names, LayerClass(function, joins_sources, harmless)))
        return function

    return register


def call_with_options(
    function: Callable[..., Any], options: Mapping[str, Any], *arguments: Any
) -> Any:
    """Calls `function`, after refusing the options that it has no keyword for."""
    parameters = list(inspect.signature(function).parameters.values())[len(arguments) :]
    names = [parameter.name for parameter in parameters]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        if key := min(options.keys() - set(names), default=None):
            raise LayerError(f"the option `{key}` is not supported.{did_you_mean(key, names)}")
        for parameter in parameters:
            if parameter.default is parameter.empty and parameter.name not in options:
                raise LayerError(f"it needs the option `{parameter.name}`.")
    return function(*arguments, **options)


def apply_layer(scope: Scope) -> Value:
    """Runs dropout, the layer's own operation, and batch norm."""
    node = scope.node
    kind = USER_LAYER if node.kind.startswith(USER_LAYER) else node.kind
    if kind not in LAYERS:
        raise LayerError(f"this class is not supported.{did_you_mean(kind, LAYERS)}")
    if not node.sources:
        raise LayerError("`from` is empty.")
    if not LAYERS[kind].joins_sources and node.dropout:
        raise LayerError("it takes no `dropout`. Add a `dropout` layer.")
    inputs = joined(scope) if LAYERS[kind].joins_sources else [*map(scope.layer, node.sources)]
    return finished(scope, _run_class(LAYERS[kind], node.options, scope, inputs))


def finished(scope: Scope, value: Value) -> Value:
    options = scope.node.batch_norm
    return value if options is None else _run_class(LAYERS["batch_norm"], options, scope, value)


def _run_class(kind: LayerClass, given: Mapping[str, Any], scope: Scope, inputs: Any) -> Value:
    options = {key: value for key, value in given.items() if key not in kind.harmless}
    parameters = inspect.signature(kind.function).parameters
    # Any layer may state its size, to have it checked.
    is_open = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    stated = None if "n_out" in parameters or is_open else options.pop("n_out", None)
    value: Value = call_with_options(kind.function, options, scope, inputs)
    if stated is not None and stated != value.dim:
        raise LayerError(f"`n_out` is {stated}, but its output has dimension {value.dim}.")
    return value


def joined(scope: Scope) -> Value:
    """Returns a layer's sources side by side, after dropout."""
    node, known = scope.node, scope.run.joined
    if node.sources not in known:
        known[node.sources] = _side_by_side([*map(scope.layer, node.sources)])
    value = known[node.sources]
    if not (node.dropout and scope.training):
        return value
    # Layers with equal sources and rate, such as two directions, share one input and one mask.
    if _dropout_key(node) not in known:
        known[_dropout_key(node)] = value.with_tensor(dropped(scope, value.tensor))
    return known[_dropout_key(node)]


def dropped(scope: Scope, tensor: Tensor) -> Tensor:
    node = scope.node
    return scope.dropout(tensor, node.dropout, repr(_dropout_key(node)), node.elementwise_dropout)


def _dropout_key(node: Node) -> tuple[Any, ...]:
    return node.sources, node.dropout, node.elementwise_dropout


def _side_by_side(sources: list[Value]) -> Value:
    if len(sources) == 1:
        return sources[0]
    value, tensors = aligned(sources)
    if len({(source.rank, source.time_axis) for source in sources}) > 1:
        tensors = [tensor + tf.zeros_like(value.tensor[..., :1]) for tensor in tensors]
    return value.with_tensor(tf.concat(tensors, -1))
