"""The table of layer classes, and the steps that all of them share.

A layer is a function of a scope, its input, and its options as keywords. The signature is
therefore the list of options that it honours.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from sprint_bridge.errors import did_you_mean
from sprint_bridge.network.backend import tf
from sprint_bridge.network.graph import USER_LAYER
from sprint_bridge.network.scope import Scope
from sprint_bridge.network.value import LayerError, Value, aligned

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
    sources = [scope.layer(name) for name in node.sources]
    if not sources:
        raise LayerError("`from` is empty.")
    if not LAYERS[kind].joins_sources and node.dropout:
        raise LayerError("it takes no `dropout`. Add a `dropout` layer.")
    inputs = _joined(scope, sources) if LAYERS[kind].joins_sources else sources
    value = _run_class(LAYERS[kind], node.options, scope, inputs)
    if node.batch_norm is not None:
        value = _run_class(LAYERS["batch_norm"], node.batch_norm, scope, value)
    return value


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


def _joined(scope: Scope, sources: list[Value]) -> Value:
    node = scope.node
    # Layers with equal sources and rate, such as two directions, share one input and one mask.
    key = repr((node.sources, node.dropout, node.elementwise_dropout))
    if key not in scope.run.values:
        value = sources[0]
        if len(sources) > 1:
            value, tensors = aligned(sources)
            if len({(source.rank, source.time_axis) for source in sources}) > 1:
                tensors = [t + tf.zeros_like(value.tensor[..., :1]) for t in tensors]
            value = value.holding(tf.concat(tensors, -1))
        if node.dropout and scope.training:
            dropped = scope.dropout(value.tensor, node.dropout, key, node.elementwise_dropout)
            value = value.holding(dropped)
        scope.run.values[key] = value
    return scope.run.values[key]
