"""Absolute positions, and the norm over time."""

from sprint_bridge.nn.backends.tensorflow.framework import tf
from sprint_bridge.nn.backends.tensorflow.layers.registry import computes
from sprint_bridge.nn.backends.tensorflow.scope import Scope
from sprint_bridge.nn.backends.tensorflow.value import Value
from sprint_bridge.nn.graph.layers.encoders import PositionEmbedding, TimeNorm, window_frames


@computes(PositionEmbedding)
def position_embedding(scope: Scope, spec: PositionEmbedding, x: Value) -> Value:
    sizes = window_frames(x.lengths, spec.max_frames, tf)
    positions = tf.range(x.padded_frames)[None] % sizes[:, None]
    return x.with_tensor(x.tensor + tf.gather(scope.parameter("W"), positions))


@computes(TimeNorm)
def time_norm(scope: Scope, spec: TimeNorm, x: Value) -> Value:
    real = tf.cast(x.mask(), tf.float32)
    count = tf.maximum(tf.reduce_sum(real, 1, keepdims=True), 1.0)
    wide = tf.cast(x.masked(), tf.float32)
    centred = (wide - tf.reduce_sum(wide, 1, keepdims=True) / count) * real
    variance = tf.reduce_sum(tf.square(centred), 1, keepdims=True) / count
    normal = tf.cast(centred * tf.math.rsqrt(variance + spec.epsilon), x.tensor.dtype)
    return x.with_tensor(normal * scope.parameter("scale") + scope.parameter("bias"))
