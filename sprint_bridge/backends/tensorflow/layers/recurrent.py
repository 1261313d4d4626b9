"""The LSTM on Keras or cuDNN. With the native kernels, `native_lstm` runs it instead."""

from collections.abc import Sequence
from typing import Any

from sprint_bridge.arrays import Array
from sprint_bridge.backends.tensorflow.framework import Tensor, keras, tf
from sprint_bridge.backends.tensorflow.layers.registry import computes
from sprint_bridge.backends.tensorflow.scope import ComputeOptions, Scope
from sprint_bridge.backends.tensorflow.value import Value
from sprint_bridge.graph.layers.recurrent import Lstm

ONNX_STAND_IN = "sprint_bridge_lstm"


@computes(Lstm)
def lstm(scope: Scope, spec: Lstm, x: Value) -> Value:
    def flipped(tensor: Tensor) -> Tensor:
        return tf.reverse_sequence(tensor, x.lengths, 1, 0) if spec.reverse else tensor

    owner = scope.node.owner
    if scope.compute.lstm == "onnx":
        inputs, token = [x.tensor, x.lengths], f"{ONNX_STAND_IN} {int(spec.reverse)} {owner}"
        (hidden,) = tf.raw_ops.PyFuncStateless(input=inputs, token=token, Tout=[tf.float32])
        return x.with_tensor(tf.ensure_shape(hidden, [None, None, spec.n_out]))
    # Rows are reversed here and padded on the right, so Keras needs no mask. Masks are what
    # makes it leave cuDNN, or abort on an empty row.
    hidden = x.with_tensor(flipped(scope.keras_layers[owner](flipped(x.tensor))))
    return hidden.with_tensor(hidden.masked())


def keras_lstm(weights: Sequence[Array], compute: ComputeOptions) -> Any:
    """Takes the kernel [D, 4H], the recurrent kernel [H, 4H] and the bias [4H]."""
    layer = keras.layers.LSTM(
        len(weights[1]),
        return_sequences=True,
        use_cudnn=compute.lstm == "cudnn",  # True raises rather than falling back.
        recurrent_initializer="zeros",
        dtype="float32" if compute.dtype == "float32" else f"mixed_{compute.dtype}",
    )
    layer.build((None, None, len(weights[0])))
    layer.set_weights(weights)
    return layer
