"""Layers that treat each frame alone."""

from collections.abc import Callable

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.layers.registry import computes
from sprint_bridge.nn.backends.tensorflow.scope import Scope
from sprint_bridge.nn.backends.tensorflow.value import Value
from sprint_bridge.nn.graph.layers.dense import Activation, Copy, Gating, Linear


def function_named(name: str) -> Callable[..., Tensor]:
    """Returns an activation, or another of the functions that an expression may call."""
    if name in ("swish", "silu"):
        return lambda x: x * tf.sigmoid(x)
    if name == "gelu":
        return _gelu
    found: Callable[..., Tensor] = next(
        getattr(m, name) for m in (tf.nn, tf.math, tf) if hasattr(m, name)
    )
    return found


def activated(value: Value, name: str) -> Value:
    if name == "identity":
        return value
    # Padding is made harmless first: an infinity there would turn gradients into NaN.
    tensor = value.masked(1.0) if name in ("log", "sqrt", "rsqrt", "exp") else value.tensor
    logits = {"softmax": tensor, "log_softmax": tensor, "log": value.logits, "exp": value.logits}
    return value.with_tensor(function_named(name)(tensor), logits.get(name))


def project(scope: Scope, value: Value, matrix: Tensor) -> Tensor:
    """Multiplies the last axis by `matrix`, as one product for all frames."""
    rows = tf.reshape(value.tensor, [-1, value.dim])
    dtype = tf.bfloat16 if scope.compute.bfloat16_products and scope.training else rows.dtype
    product = tf.cast(tf.matmul(tf.cast(rows, dtype), tf.cast(matrix, dtype)), rows.dtype)
    return tf.reshape(product, [*value.sizes()[:-1], matrix.shape[-1]])


@computes(Linear)
def linear(scope: Scope, spec: Linear, x: Value) -> Value:
    if scope.node.input_shape.classes:
        result = tf.gather(scope.parameter("W"), x.tensor[..., 0])
    else:
        result = project(scope, x, scope.parameter("W"))
    if spec.with_bias:
        result = tf.nn.bias_add(result, scope.parameter("b"))
    return activated(x.with_tensor(result), spec.activation)


@computes(Copy)
def copy(scope: Scope, spec: Copy, x: Value) -> Value:
    return x


@computes(Activation)
def activation(scope: Scope, spec: Activation, x: Value) -> Value:
    return activated(x, spec.activation)


@computes(Gating)
def gating(scope: Scope, spec: Gating, x: Value) -> Value:
    content, gate = (x.with_tensor(half) for half in tf.split(x.tensor, 2, axis=-1))
    content = activated(content, spec.activation)
    gate = activated(gate, spec.gate_activation)
    return x.with_tensor(content.tensor * gate.tensor)


def _gelu(x: Tensor, approximate: bool = False) -> Tensor:
    """TensorFlow's exact form uses erfc, which ONNX lacks."""
    return tf.nn.gelu(x, True) if approximate else 0.5 * x * (1 + tf.math.erf(x * 0.5**0.5))
