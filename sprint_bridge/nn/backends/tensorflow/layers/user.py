"""Users' own Keras layers and models."""

import inspect
import warnings
from functools import partial
from typing import Any

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, keras, tf
from sprint_bridge.nn.backends.tensorflow.layers.registry import computes
from sprint_bridge.nn.backends.tensorflow.scope import Scope
from sprint_bridge.nn.backends.tensorflow.value import Value, safe_log
from sprint_bridge.nn.config.python_config import user_code
from sprint_bridge.nn.graph.layers.user import KerasLayer
from sprint_bridge.nn.graph.shape import LayerError, Shape

_BUILD_FRAMES = 480


@computes(KerasLayer)
def keras_layer(scope: Scope, spec: KerasLayer, x: Value) -> Value:
    # cuDNN aborts on a row that is masked throughout.
    mask = tf.sequence_mask(tf.maximum(x.lengths, 1), x.padded_frames)
    call = partial(call_layer, scope.keras_layers[scope.node.owner], training=scope.training)
    tensor = scope.run_users_code(call, [x.masked(), mask], scope.node.input_shape)
    tensor = tf.cast(tensor, x.tensor.dtype)
    return scope.output(safe_log(tensor, 1e-37) if spec.takes_logarithm else tensor)


def built_layer(spec: KerasLayer, x: Shape) -> Any:
    """Returns a new instance, which has been called once so that it has its variables."""
    with user_code("Making a Keras layer"):
        if callable(spec.make):
            layer = spec.make()
        else:
            layer = keras.saving.deserialize_keras_object(spec.make, safe_mode=True)
        if not isinstance(layer, keras.layers.Layer):
            raise LayerError(f"it needs a Keras layer or model, not {type(layer).__name__}.")
        mask = tf.ones([1, _BUILD_FRAMES], tf.bool)
        call_layer(layer, tf.zeros([1, _BUILD_FRAMES, x.dim]), mask, training=False)
    return layer


def named_variables(layer: Any) -> dict[str, Any]:
    """Names repeat between Keras's sublayers, so the position tells variables apart."""
    return {
        f"{index:03d}_{variable.name}": variable for index, variable in enumerate(layer.variables)
    }


def call_layer(layer: Any, tensor: Tensor, mask: Tensor, training: bool) -> Tensor:
    takes_mask = "mask" in inspect.signature(layer.call).parameters
    with warnings.catch_warnings():
        # The mask is on offer to every model, and Keras warns of each layer that has no use for it.
        warnings.filterwarnings("ignore", ".*was passed an input with a mask")
        return layer(tensor, training=training, **({"mask": mask} if takes_mask else {}))
