"""Makes the variables that the specs ask for, and the Keras layers that hold some of them."""

import inspect
import zlib
from typing import Any

import numpy as np

from sprint_bridge.nn.backends.tensorflow.framework import keras, tf
from sprint_bridge.nn.backends.tensorflow.layers.recurrent import keras_lstm
from sprint_bridge.nn.backends.tensorflow.layers.user import built_layer, named_variables
from sprint_bridge.nn.backends.tensorflow.scope import ComputeOptions
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.layers.recurrent import LSTM_WEIGHTS, Lstm
from sprint_bridge.nn.graph.layers.user import KerasLayer
from sprint_bridge.nn.graph.node import Node
from sprint_bridge.nn.graph.spec import Parameter
from sprint_bridge.util.arrays import Array


def make_variables(
    computation: Computation, compute: ComputeOptions, seed: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the variables by name, and the Keras layers by the layer that owns them."""
    variables: dict[str, Any] = {}
    keras_layers: dict[str, Any] = {}
    for node in computation.nodes:
        if isinstance(node.spec, KerasLayer) and node.owner not in keras_layers:
            keras.utils.set_random_seed(zlib.crc32(f"{seed} {node.owner}".encode()))
            keras_layers[node.owner] = layer = built_layer(node.spec, node.input_shape)
            variables |= {node.path(name): v.value for name, v in named_variables(layer).items()}
        new = {name: p for name, p in node.parameters().items() if name not in variables}
        initial = {name: _initial(node, name, parameter, seed) for name, parameter in new.items()}
        is_new_lstm = isinstance(node.spec, Lstm) and node.path(LSTM_WEIGHTS[0]) in new
        if is_new_lstm and compute.lstm in ("keras", "cudnn"):
            names = [node.path(name) for name in LSTM_WEIGHTS]
            keras_layers[node.owner] = layer = keras_lstm([*map(initial.pop, names)], compute)
            variables |= {name: w.value for name, w in zip(names, layer.weights, strict=True)}
        for name, value in initial.items():
            variables[name] = tf.Variable(value, trainable=new[name].is_trained)
    return variables, keras_layers


def _initial(node: Node, name: str, parameter: Parameter, seed: int) -> Array:
    """Depends on the name and not on the order, so that adding a layer changes no other."""
    given = parameter.initializer
    make = getattr(keras.initializers, given.name)
    keywords = dict(given.keywords)
    if "seed" in inspect.signature(make).parameters:
        keywords["seed"] = zlib.crc32(f"{seed} {name}".encode()) % 2**31
    try:
        if given.name == "Constant":
            values = np.broadcast_to(keywords.get("value", 0.0), parameter.shape)
        else:
            values = make(**keywords)(parameter.shape)
    except (ValueError, TypeError) as error:
        raise node.wrong(f"the initialiser of {name} does not fit: {error}") from error
    return np.asarray(np.array(values, np.float32) + parameter.origin)
