"""The LSTM on Keras or cuDNN. With the native kernels, `native_lstm` runs it instead."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, keras, tf
from sprint_bridge.nn.backends.tensorflow.layers.registry import computes
from sprint_bridge.nn.backends.tensorflow.scope import LSTM_PARTS, ComputeOptions, Scope
from sprint_bridge.nn.backends.tensorflow.value import Value, with_frames
from sprint_bridge.nn.graph.layers.recurrent import Lstm
from sprint_bridge.util.arrays import Array

ONNX_STAND_IN = "sprint_bridge_lstm"
MAX_CUDNN_FRAMES = 65_535  # It is reported to fail beyond: PyTorch's issue 133751.


@computes(Lstm)
def lstm(scope: Scope, spec: Lstm, x: Value) -> Value:
    owner = scope.node.owner
    if scope.compute.lstm == "onnx":
        inputs = [x.tensor, x.lengths]
        token = f"{ONNX_STAND_IN} {int(spec.reverse)} {owner}"
        (hidden,) = tf.raw_ops.PyFuncStateless(input=inputs, token=token, Tout=[tf.float32])
        return x.with_tensor(tf.ensure_shape(hidden, [None, None, spec.n_out]))
    parts = scope.run.batch[LSTM_PARTS].shape[2] if LSTM_PARTS in scope.run.batch else 1
    recurrence = partial(_in_parts, scope.keras_layers[owner], parts)
    return x.with_tensor(in_direction(recurrence, x, spec.reverse))


def _in_parts(layer: Any, parts: int, tensor: Tensor) -> Tensor:
    """Runs the layer over [B, T, D] in equal parts, each from the last one's state.

    The loop is Python's, as a GPU lacks a kernel for cuDNN's gradient in one of TensorFlow's.
    """
    if parts == 1:
        return layer(tensor)[0]
    frames = tf.shape(tensor)[1]
    outputs = []
    state = None
    for part in tf.split(with_frames(tensor, 1, (frames + parts - 1) // parts * parts), parts, 1):
        output, *state = layer(part, initial_state=state)
        outputs.append(output)
    return tf.concat(outputs, 1)[:, :frames]


def in_direction(recurrence: Callable[[Tensor], Tensor], x: Value, reverse: bool) -> Tensor:
    """Runs a recurrence over [B, T, D] from each row's first frame, or from its last.

    Rows are reversed here and padded on the right, so the recurrence needs no mask. Masks are what
    makes Keras leave cuDNN, or abort on an empty row.
    """

    def flipped(tensor: Tensor) -> Tensor:
        return tf.reverse_sequence(tensor, x.lengths, 1, 0) if reverse else tensor

    return x.with_tensor(flipped(recurrence(flipped(x.tensor)))).masked()


def keras_lstm(weights: Sequence[Array], compute: ComputeOptions) -> Any:
    """Takes the kernel [D, 4H], the recurrent kernel [H, 4H] and the bias [4H]."""
    layer = keras.layers.LSTM(
        len(weights[1]),
        return_sequences=True,
        return_state=True,
        use_cudnn=compute.lstm == "cudnn",  # True raises rather than falling back.
        recurrent_initializer="zeros",
        dtype="float32" if compute.dtype == "float32" else f"mixed_{compute.dtype}",
    )
    layer.build((None, None, len(weights[0])))
    layer.set_weights(weights)
    return layer
