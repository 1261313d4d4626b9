"""The LSTM layer, on whichever kernel the device offers."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.kernels.training import BatchLstm
from sprint_bridge.network.backend import Tensor, keras, tf
from sprint_bridge.network.layers.registry import layer
from sprint_bridge.network.scope import Scope
from sprint_bridge.network.value import LayerError, Value
from sprint_bridge.network.weights import CELL_UNITS, LSTM_WEIGHTS, NATIVE_UNITS, forget_bias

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
        return x.holding(tf.zeros([*x.tensor.shape[:2], n_out], x.tensor.dtype))
    weights = [
        tf.convert_to_tensor(scope.parameters.variables[f"{owner}/{n}"]) for n in LSTM_WEIGHTS
    ]
    if scope.kernels.lstm == "native":
        return x.holding(_native(scope, x, weights, reverse))

    def flipped(tensor: Tensor) -> Tensor:
        return tf.reverse_sequence(tensor, x.lengths, 1, 0) if reverse else tensor

    if scope.kernels.lstm == "onnx":
        inputs, token = [x.tensor, x.lengths], f"{ONNX_STAND_IN} {int(reverse)} {owner}"
        (hidden,) = tf.raw_ops.PyFuncStateless(input=inputs, token=token, Tout=[tf.float32])
        return x.holding(tf.ensure_shape(hidden, [None, None, n_out]))
    # Rows are reversed here and padded on the right, so Keras needs no mask. Masks are what
    # makes it leave cuDNN, or abort on an empty row.
    hidden = x.holding(flipped(scope.parameters.keras_layers[owner](flipped(x.tensor))))
    return hidden.holding(hidden.masked())


def _create_variables(scope: Scope, initial: list[Array], offset: Array) -> None:
    if scope.kernels.lstm in ("keras", "cudnn"):
        cell = keras.layers.LSTM(
            len(initial[1]),
            return_sequences=True,
            use_cudnn=scope.kernels.lstm == "cudnn",  # True raises rather than falling back.
            recurrent_initializer="zeros",
            dtype="float32" if scope.kernels.dtype == "float32" else f"mixed_{scope.kernels.dtype}",
        )
        cell.build((None, None, len(initial[0])))
        cell.set_weights(initial)
        scope.parameters.keras_layers[scope.node.owner] = cell
        variables = [weight.value for weight in cell.weights]
    else:
        variables = [tf.Variable(value) for value in initial]
    for name, variable in zip(LSTM_WEIGHTS, variables, strict=True):
        scope.adopt(name, variable, True, offset if name == "bias" else 0.0)


def _native(scope: Scope, x: Value, weights: list[Tensor], reverse: bool) -> Tensor:
    # TensorFlow runs the layers that share a source at once, so they share the cores.
    layers, sources = scope.graph.layers.values(), list(scope.node.sources)
    siblings = sum(other["class"] == "rec" and other["from"] == sources for other in layers)
    threads = max(scope.kernels.threads // max(siblings, 1), 1)
    dim, units, frames = x.dim, weights[1].shape[0], x.padded_frames

    def call(part: Callable[..., Any], given: list[Tensor], results: int) -> Any:
        def function(lengths: Array, frames: int, *arrays: Array) -> Any:
            return part(BatchLstm(dim, units, reverse, threads, lengths, frames), *arrays)

        given = [x.lengths, frames, *given]
        return tf.numpy_function(function, given, [tf.float32] * results, stateful=False)

    def run(inputs: Tensor, kernel: Tensor, recurrent: Tensor, bias: Tensor) -> Any:
        hidden, tape = call(BatchLstm.forward, [inputs, kernel, recurrent, bias], 2)

        # The inputs' part stands alone, so that it is dropped where nothing needs it. The weights'
        # part comes last, and so fills a core that would wait for the other direction.
        def gradient(d_hidden: Tensor) -> list[Tensor]:
            (d_gates,) = tf.nest.flatten(call(BatchLstm.backward, [d_hidden, tape, recurrent], 1))
            d_inputs = tf.nest.flatten(call(BatchLstm.input_gradient, [d_gates, kernel], 1))
            with tf.control_dependencies([] if sources == ["data"] else d_inputs):
                gradients = [*d_inputs, *call(BatchLstm.weight_gradients, [d_gates, tape], 3)]
            for result, argument in zip(gradients, (inputs, kernel, recurrent, bias), strict=True):
                result.set_shape(argument.shape)
            return gradients

        hidden.set_shape([None, None, units])
        return hidden, gradient

    return tf.custom_gradient(run)(x.tensor, *weights)
