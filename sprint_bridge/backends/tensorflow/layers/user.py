"""Users' own Keras layers (`config.Name`) and whole Keras models."""

import inspect
import warnings
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sprint_bridge.backends.tensorflow.framework import Tensor, keras, tf
from sprint_bridge.backends.tensorflow.layers.expression import safe_log
from sprint_bridge.backends.tensorflow.layers.registry import layer
from sprint_bridge.backends.tensorflow.scope import Scope
from sprint_bridge.backends.tensorflow.value import LayerError, Value
from sprint_bridge.config.python_config import user_code
from sprint_bridge.graph.graph import USER_LAYER

_PROBE_FRAMES = 240


@dataclass(frozen=True)
class _Wrapped:
    """A Keras layer, which gives (T + offset) // stride frames for T."""

    layer: Any
    stride: int = 1
    offset: int = 0
    gives_probabilities: bool = False


@layer(USER_LAYER)
def user_layer(scope: Scope, x: Value, **options: Any) -> Value:
    name = scope.node.kind.removeprefix(USER_LAYER)
    if not callable(make := scope.graph.namespace.get(name)):
        raise LayerError(f"it needs a config that defines the Keras layer `{name}`.")
    return _apply(scope, x, lambda: make(**options))


@layer("keras")
def keras_model(scope: Scope, x: Value, model: Any, outputs: int | None = None) -> Value:
    """`model` is the config's function, or Keras's description from a checkpoint."""

    def make() -> Any:
        if isinstance(model, Mapping):
            return keras.saving.deserialize_keras_object(model, safe_mode=True)
        return model(*(x.dim, outputs)[: len(inspect.signature(model).parameters)])

    result = _apply(scope, x, make)
    if outputs is not None and result.dim != outputs:
        raise LayerError(f"the model has {result.dim} outputs, but `num_outputs` gives {outputs}.")
    if scope.parameters.keras_layers[scope.node.owner].gives_probabilities:
        return result.with_tensor(safe_log(result.tensor, 1e-37))
    return result


def _apply(scope: Scope, x: Value, make: Callable[[], Any]) -> Value:
    owner, known = scope.node.owner, scope.parameters.keras_layers
    if owner not in known:
        keras.utils.set_random_seed(zlib.crc32(f"{scope.parameters.seed} {owner}".encode()))
        with user_code(f"Making the Keras layer `{owner}`"):
            known[owner] = _probed(scope, make(), x.sequence().dim)
        # Names repeat between Keras's sublayers, so the position tells variables apart.
        for index, variable in enumerate(known[owner].layer.variables):
            scope.adopt(f"{index:03d}_{variable.name}", variable.value, variable.trainable)
    wrapped = known[owner]
    # cuDNN aborts on a row that is masked throughout.
    mask = tf.sequence_mask(tf.maximum(x.lengths, 1), x.padded_frames)
    tensor = tf.cast(_call(wrapped.layer, x.masked(), mask, scope.training), x.tensor.dtype)
    if (wrapped.stride, wrapped.offset) == (1, 0):
        return x.with_tensor(tensor)
    return x.retimed(tensor, lambda n, _: (n + wrapped.offset) // wrapped.stride, wrapped.stride)


def _call(instance: Any, tensor: Tensor, mask: Tensor, training: bool) -> Tensor:
    takes_mask = "mask" in inspect.signature(instance.call).parameters
    with warnings.catch_warnings():
        # The mask is on offer to every model, and Keras warns of each layer that has no use for it.
        warnings.filterwarnings("ignore", ".*was passed an input with a mask")
        return instance(tensor, training=training, **({"mask": mask} if takes_mask else {}))


def _probed(scope: Scope, instance: Any, dim: int) -> _Wrapped:
    """Runs the layer on noise, to see how it changes length and whether it uses context."""
    if not isinstance(instance, keras.layers.Layer):
        raise scope.node.wrong(f"it needs a Keras layer or model, not {type(instance).__name__}.")
    noise = np.random.default_rng(0).normal(size=(1, 2 * _PROBE_FRAMES, dim)).astype(np.float32)

    def run(features: Any) -> Any:
        mask = tf.ones(features.shape[:2], tf.bool)
        return np.asarray(_call(instance, tf.constant(features), mask, False), np.float32)

    whole = run(noise)
    if whole.ndim != 3 or whole.shape[1] > noise.shape[1]:
        raise scope.node.wrong(f"it must give [batch, at most time, feature], not {whole.shape}.")
    half = run(noise[:, _PROBE_FRAMES:])
    stride = round(_PROBE_FRAMES / max(whole.shape[1] - half.shape[1], 1))
    if (
        stride > 1
        or half.shape[1] != _PROBE_FRAMES
        or not np.allclose(half, whole[:, _PROBE_FRAMES:], atol=1e-5)
    ):
        scope.uses_context()
    # The offset is exact at the length from which one more input frame gives no more output.
    lengths = range(_PROBE_FRAMES + 1, _PROBE_FRAMES + stride)
    counts = {_PROBE_FRAMES: half.shape[1], **{n: run(noise[:, :n]).shape[1] for n in lengths}}
    offset = max(count * stride - frames for frames, count in counts.items())
    is_softmax = bool(whole.min() >= 0 and np.allclose(whole.sum(-1), 1, atol=1e-3))
    return _Wrapped(instance, stride, offset, is_softmax)
