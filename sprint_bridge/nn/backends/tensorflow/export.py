"""The network with its front end as one graph, for ONNX and SavedModel.

Inputs are `data` [B, T, D] and int32 `data_len` [B]. Outputs are `classes` [B, T', C], which
after a softmax are log posteriors, and `classes_len` [B].
"""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.layers.recurrent import ONNX_STAND_IN
from sprint_bridge.nn.backends.tensorflow.network import Network
from sprint_bridge.nn.backends.tensorflow.value import Value, pad_axis
from sprint_bridge.nn.graph.layers.recurrent import LSTM_WEIGHTS
from sprint_bridge.util.arrays import Array, Weights
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.extras import import_onnxruntime

# Old enough for the ONNX Runtime that RASR builds link; newer ones abort it.
_OPSET = 17
_IR_VERSION = 8
_ONNX_GATES = (0, 3, 1, 2)  # ONNX orders them i, o, f, g.


def write_saved_model(network: Network, path: Path, repeat: bool) -> Callable[[Array], Array]:
    module = tf.Module()
    module.parameters = list(network.variables.values())
    module.score = _whole_model(network, repeat)
    tf.saved_model.save(module, str(path), signatures=module.score)
    loaded = tf.saved_model.load(str(path))
    return lambda features: np.asarray(loaded.score(**_inputs(features))["classes"][0])


def write_onnx(network: Network, path: Path, repeat: bool) -> Callable[[Array], Array]:
    onnxruntime = import_onnxruntime()
    import onnx
    import tf2onnx

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    function = _whole_model(network, repeat)
    stand_in = {"PyFuncStateless": ONNX_STAND_IN}
    try:
        model, _ = tf2onnx.convert.from_function(
            function, function.input_signature, opset=_OPSET, custom_ops=stand_in
        )
        _replace_stand_ins(model, network.weights())
        model.ir_version = _IR_VERSION
        onnx.save(model, str(path), format="protobuf")
        session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    except OSError:
        raise
    except Exception as error:  # The converter and the runtime share no error class.
        raise ConfigError(
            f"This network has no ONNX form ({error}). Export a SavedModel."
        ) from error
    return lambda features: np.asarray(session.run(["classes"], _inputs(features))[0][0])


def _inputs(features: Array) -> dict[str, Array]:
    return {"data": features[None], "data_len": np.array([len(features)], np.int32)}


def _whole_model(network: Network, repeat: bool) -> Any:
    preprocessing = network.graph.preprocessing
    dim = network.graph.input_dim
    network.computation.require_only_features("an export takes only the features")
    timing = network.computation.shapes[network.graph.output].timing
    keeps_rate = timing.matches(network.computation.segment_timing)

    def score(data: Tensor, data_len: Tensor) -> dict[str, Tensor]:
        features = Value(data / preprocessing.input_stddev, data_len, 1).masked()
        if (size := preprocessing.window) > 1:
            frames = tf.shape(data)[1]
            padded = pad_axis(features, 1, size // 2, size // 2)
            stacked = tf.concat([padded[:, first : first + frames] for first in range(size)], -1)
            features = Value(stacked, data_len, 1).masked()
        context = preprocessing.context_window
        features = pad_axis(features, 1, (context - 1) // 2, context // 2)
        run = network.run({"data": features, "data:lengths": data_len + context - 1})
        output = network.output(run, network.graph.output)
        scores = output.tensor if output.logits is None else tf.nn.log_softmax(output.logits)
        if repeat and not keeps_rate:
            rows = _rows_at_input_rate(tf.shape(data)[1], data_len, output.lengths)
            scores = tf.gather_nd(scores, rows[:, :, None], batch_dims=1)
            return {"classes": scores, "classes_len": tf.identity(data_len)}
        return {"classes": scores, "classes_len": output.lengths}

    signature = [
        tf.TensorSpec([None, None, dim // preprocessing.window], tf.float32, "data"),
        tf.TensorSpec([None], tf.int32, "data_len"),
    ]
    return tf.function(score, signature, autograph=False)


def _rows_at_input_rate(padded_frames: Tensor, frames: Tensor, counts: Tensor) -> Tensor:
    """Returns the output row [B, T] for each input frame, by the rule of `at_input_rate`."""
    frames = tf.cast(tf.maximum(frames, 1), tf.int64)[:, None]
    counts = tf.cast(tf.maximum(counts, 1), tf.int64)[:, None]
    times = tf.cast(tf.range(padded_frames), tf.int64)[None]
    return tf.minimum((times * counts + (frames - counts) // 2) // frames, counts - 1)


def _replace_stand_ins(model: Any, weights: Weights) -> None:
    """Puts in ONNX's own LSTM operator; a converted loop would be many times slower."""
    from onnx import helper, numpy_helper

    def constant(name: str, array: Array) -> str:
        model.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    nodes = []
    for node in model.graph.node:
        if node.domain != ONNX_STAND_IN:
            nodes.append(node)
            continue
        token = next(attribute.s for attribute in node.attribute if attribute.name == "token")
        _, reverse, layer = token.decode().split(" ", 2)
        at = node.name
        kernel, recurrent, bias = (
            np.concatenate(
                [np.split(weights[f"{layer}/{part}"].T, 4)[gate] for gate in _ONNX_GATES]
            )
            for part in LSTM_WEIGHTS
        )
        arrays = {"W": kernel, "R": recurrent, "B": np.concatenate([bias, 0 * bias])}
        inputs = [
            f"{at}/x",
            *(constant(f"{at}/{k}", a[None]) for k, a in arrays.items()),
            node.input[1],
        ]
        settings = {
            "hidden_size": len(bias) // 4,
            "direction": ("forward", "reverse")[int(reverse)],
        }
        nodes += [
            helper.make_node("Transpose", node.input[:1], inputs[:1], perm=[1, 0, 2]),
            helper.make_node("LSTM", inputs, [f"{at}/y"], **settings),
            helper.make_node(
                "Squeeze", [f"{at}/y", constant(f"{at}/axis", np.array([1]))], [f"{at}/h"]
            ),
            helper.make_node("Transpose", [f"{at}/h"], node.output, perm=[1, 0, 2]),
        ]
    del model.graph.node[:], model.opset_import[:]
    model.graph.node.extend(nodes)
    model.opset_import.append(helper.make_opsetid("", _OPSET))
