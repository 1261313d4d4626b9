"""Layers that treat each frame alone."""

from collections.abc import Callable
from typing import Any

from sprint_bridge.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.backends.tensorflow.layers.registry import layer
from sprint_bridge.backends.tensorflow.scope import Scope
from sprint_bridge.backends.tensorflow.value import LayerError, Value
from sprint_bridge.errors import did_you_mean

_IN_NN = "relu relu6 leaky_relu elu selu gelu softplus softsign softmax log_softmax".split()
_IN_MATH = "tanh sigmoid log_sigmoid exp log abs square sqrt rsqrt negative sin cos".split()
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    **{name: getattr(tf.nn, name) for name in _IN_NN},
    **{name: getattr(tf.math, name) for name in _IN_MATH},
    **dict.fromkeys(("swish", "silu"), lambda x: x * tf.sigmoid(x)),
    "identity": tf.identity,
}


def activated(value: Value, name: str | None) -> Value:
    if name in (None, "", "identity"):
        return value
    if name not in ACTIVATIONS:
        hint = did_you_mean(str(name), ACTIVATIONS)
        raise LayerError(f"the activation {name!r} is not supported.{hint}")
    # Padding is made harmless first: an infinity there would turn gradients into NaN.
    tensor = value.masked(1.0) if name in ("log", "sqrt", "rsqrt", "exp") else value.tensor
    logits = tensor if name in ("softmax", "log_softmax") else None
    return value.with_tensor(ACTIVATIONS[name](tensor), logits=logits)


def project(value: Value, matrix: Tensor) -> Tensor:
    """Multiplies the last axis by `matrix`, as one product for all frames."""
    product = tf.matmul(tf.reshape(value.tensor, [-1, value.dim]), matrix)
    return tf.reshape(product, [*value.sizes()[:-1], matrix.shape[-1]])


@layer("linear")
def linear(
    scope: Scope,
    x: Value,
    n_out: int,
    activation: str | None = None,
    with_bias: bool = True,
    forward_weights_init: Any = "glorot_uniform",
    bias_init: Any = 0.0,
) -> Value:
    result = project(x, scope.parameter("W", [x.dim, n_out], forward_weights_init))
    if with_bias:
        result = tf.nn.bias_add(result, scope.parameter("b", [n_out], bias_init))
    return activated(x.with_tensor(result), activation)


@layer("softmax")
def softmax(
    scope: Scope,
    x: Value,
    n_out: int,
    activation: str | None = "softmax",
    with_bias: bool = True,
    forward_weights_init: Any = "glorot_uniform",
    bias_init: Any = 0.0,
) -> Value:
    return linear(scope, x, n_out, activation, with_bias, forward_weights_init, bias_init)


@layer("copy", "dropout")
def copy(scope: Scope, x: Value) -> Value:
    return x


@layer("activation")
def activation_layer(scope: Scope, x: Value, activation: str | None) -> Value:
    return activated(x, activation)


@layer("gating")
def gating(
    scope: Scope, x: Value, activation: str | None, gate_activation: str = "sigmoid"
) -> Value:
    if x.dim % 2:
        raise LayerError(f"its input has the odd dimension {x.dim}, which it cannot halve.")
    content, gate = (x.with_tensor(half) for half in tf.split(x.tensor, 2, axis=-1))
    return x.with_tensor(
        activated(content, activation).tensor * activated(gate, gate_activation).tensor
    )
