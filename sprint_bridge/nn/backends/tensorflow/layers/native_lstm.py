"""Runs a stack of LSTM layers on the native kernels, as a custom gradient."""

from collections.abc import Callable, Sequence
from typing import Any

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.layers.registry import (
    dropped,
    joined_input,
    with_batch_norm,
)
from sprint_bridge.nn.backends.tensorflow.lstm_stacks import runs_backwards
from sprint_bridge.nn.backends.tensorflow.scope import Scope
from sprint_bridge.nn.backends.tensorflow.value import Value
from sprint_bridge.nn.graph.layers.recurrent import LSTM_WEIGHTS
from sprint_bridge.nn.kernels.stack import Stack, StackLayer
from sprint_bridge.util.arrays import Array


def apply_stack(scopes: Sequence[Sequence[Scope]]) -> dict[str, Value]:
    """Takes the scopes of each group of LSTMs, and returns the last group's values."""
    x = joined_input(scopes[0][0])
    layers: list[StackLayer] = []
    weights: list[Tensor] = []
    for group in scopes:
        inputs = layers[-1].outputs if layers else x.dim
        for scope in group:
            kernel, *others = map(scope.state, LSTM_WEIGHTS)
            if layers and scope.node.dropout:
                # One mask serves all frames, so it can as well drop the kernel's rows.
                kernel *= dropped(scope, tf.ones([inputs]))[:, None]
            weights += [kernel, *others]
        reverse = tuple(runs_backwards(scope.node) for scope in group)
        layers.append(StackLayer(inputs, group[0].node.shape.dim, reverse))
    top = scopes[-1]
    outputs = _operation(layers, x, weights, top[0].compute.threads)
    if all(scope.node.batch_norm is None for scope in top):
        top[0].run.joined[tuple(scope.node.name for scope in top)] = x.with_tensor(outputs)
    parts = zip(top, tf.split(outputs, len(top), -1), strict=True)
    return {scope.node.name: with_batch_norm(scope, x.with_tensor(part)) for scope, part in parts}


def _operation(layers: list[StackLayer], x: Value, weights: list[Tensor], threads: int) -> Tensor:
    """Maps x [B, T, D] to the last layer's outputs side by side."""
    shared = [x.lengths, x.padded_frames]
    depth = len(layers)

    def call(part: Callable[..., Any], weights: Any, given: list[Tensor], results: int) -> Any:
        count = len(weights)

        def function(lengths: Array, frames: int, *arrays: Array) -> Any:
            return part(Stack(layers, arrays[:count], lengths, frames, threads), *arrays[count:])

        arguments = [*shared, *weights, *given]
        return tf.numpy_function(function, arguments, [tf.float32] * results, stateful=False)

    def run(inputs: Tensor, *weights: Tensor) -> Any:
        outputs, *tapes = call(_forward, weights, [inputs], 1 + depth)

        # The inputs' part stands alone, so that it is dropped where nothing needs it.
        def gradient(d_outputs: Tensor) -> list[Tensor]:
            results = call(_backward, weights, [d_outputs, *tapes], depth + len(weights))
            d_inputs = tf.nest.flatten(call(_input_gradient, weights, results[:depth], 1))
            gradients = [*d_inputs, *results[depth:]]
            for result, argument in zip(gradients, (inputs, *weights), strict=True):
                result.set_shape(argument.shape)
            return gradients

        outputs.set_shape([None, None, layers[-1].outputs])
        return outputs, gradient

    return tf.custom_gradient(run)(x.tensor, *weights)


def _forward(stack: Stack, inputs: Array) -> list[Array]:
    outputs, tapes = stack.forward(inputs)
    return [outputs, *tapes]


def _backward(stack: Stack, d_outputs: Array, *tapes: Array) -> list[Array]:
    """Hands the tapes on, so that the inputs' part runs after this one has changed them."""
    return [*tapes, *stack.backward(d_outputs, tapes)]


def _input_gradient(stack: Stack, *tapes: Array) -> Array:
    return stack.input_gradient(tapes)
