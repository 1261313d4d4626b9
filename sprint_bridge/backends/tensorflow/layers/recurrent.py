"""The LSTM layer. With the native kernels it only makes its variables; see `native_lstm`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.backends.tensorflow.framework import Tensor, keras, tf
from sprint_bridge.backends.tensorflow.layers.registry import layer
from sprint_bridge.backends.tensorflow.scope import Scope
from sprint_bridge.backends.tensorflow.value import LayerError, Value
from sprint_bridge.graph.weights import CELL_UNITS, LSTM_WEIGHTS, NATIVE_UNITS, forget_bias

ONNX_STAND_IN = "sprint_bridge_lstm"


@layer("rec")
def rec(
    scope: Scope,
    x: Value,
    n_out: int,
    unit: Any = "lstm",
    direction: int | None = 1,
    unit_opts: Mapping[str, Any] | None = None,
    forward_weights_init: Any = None,
    recurrent_weights_init: Any = None,
    bias_init: Any = None,
) -> Value:
    if not isinstance(unit, str) or unit.lower() not in NATIVE_UNITS + CELL_UNITS:
        raise LayerError(f"`unit` must be one of {', '.join(NATIVE_UNITS + CELL_UNITS)}.")
    for key, value in (unit_opts or {}).items():
        if key != "forget_bias" and value:
            raise LayerError(f"`{key}` in `unit_opts` is not supported.")
    if direction not in (1, -1, None):
        raise LayerError(f"`direction` is {direction!r}, but must be 1 or -1.")
    scope.uses_context()
    x, owner, reverse = x.sequence(), scope.node.owner, direction == -1
    if scope.parameters.is_building:
        offset = np.zeros(4 * n_out, np.float32)
        offset[n_out : 2 * n_out] = forget_bias(scope.node.options, unit.lower() in CELL_UNITS)
        initial = [
            scope.initial(LSTM_WEIGHTS[0], [x.dim, 4 * n_out], forward_weights_init or "xavier"),
            scope.initial(LSTM_WEIGHTS[1], [n_out, 4 * n_out], recurrent_weights_init or "xavier"),
            scope.initial(LSTM_WEIGHTS[2], [4 * n_out], bias_init or 0.0) + offset,
        ]
        if f"{owner}/kernel" not in scope.parameters.variables:
            _create_variables(scope, initial, offset)
        return x.with_tensor(tf.zeros([*x.tensor.shape[:2], n_out], x.tensor.dtype))

    def flipped(tensor: Tensor) -> Tensor:
        return tf.reverse_sequence(tensor, x.lengths, 1, 0) if reverse else tensor

    if scope.compute.lstm == "onnx":
        inputs, token = [x.tensor, x.lengths], f"{ONNX_STAND_IN} {int(reverse)} {owner}"
        (hidden,) = tf.raw_ops.PyFuncStateless(input=inputs, token=token, Tout=[tf.float32])
        return x.with_tensor(tf.ensure_shape(hidden, [None, None, n_out]))
    # Rows are reversed here and padded on the right, so Keras needs no mask. Masks are what
    # makes it leave cuDNN, or abort on an empty row.
    hidden = x.with_tensor(flipped(scope.parameters.keras_layers[owner](flipped(x.tensor))))
    return hidden.with_tensor(hidden.masked())


def lstm_weights(scope: Scope) -> list[Tensor]:
    variables, owner = scope.parameters.variables, scope.node.owner
    return [tf.convert_to_tensor(variables[f"{owner}/{name}"]) for name in LSTM_WEIGHTS]


def _create_variables(scope: Scope, initial: list[Array], offset: Array) -> None:
    if scope.compute.lstm in ("keras", "cudnn"):
        cell = keras.layers.LSTM(
            len(initial[1]),
            return_sequences=True,
            use_cudnn=scope.compute.lstm == "cudnn",  # True raises rather than falling back.
            recurrent_initializer="zeros",
            dtype="float32" if scope.compute.dtype == "float32" else f"mixed_{scope.compute.dtype}",
        )
        cell.build((None, None, len(initial[0])))
        cell.set_weights(initial)
        scope.parameters.keras_layers[scope.node.owner] = cell
        variables = [weight.value for weight in cell.weights]
    else:
        variables = [tf.Variable(value) for value in initial]
    for name, variable in zip(LSTM_WEIGHTS, variables, strict=True):
        scope.adopt(name, variable, True, offset if name == "bias" else 0.0)
