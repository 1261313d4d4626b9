"""Layer norm and batch norm. Both compute in float32, and padding never counts."""

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.layers.registry import computes
from sprint_bridge.nn.backends.tensorflow.scope import Scope, sum_over_replicas
from sprint_bridge.nn.backends.tensorflow.value import Value
from sprint_bridge.nn.graph.layers.normalisation import BatchNorm, LayerNorm


@computes(LayerNorm)
def layer_norm(scope: Scope, spec: LayerNorm, x: Value) -> Value:
    normal = standardised(x.tensor, spec.epsilon)
    return x.with_tensor(normal * scope.parameter("scale") + scope.parameter("bias"))


def standardised(tensor: Tensor, epsilon: float) -> Tensor:
    """Gives the last axis mean 0 and variance 1."""
    wide = tf.cast(tensor, tf.float32)
    centred = wide - tf.reduce_mean(wide, -1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
    return tf.cast(centred * tf.math.rsqrt(variance + epsilon), tensor.dtype)


@computes(BatchNorm)
def batch_norm(scope: Scope, spec: BatchNorm, x: Value) -> Value:
    def blended(name: str, own: Tensor) -> Tensor:
        stored = scope.state(name)
        moved = stored + spec.momentum * (tf.stop_gradient(own) - stored)
        if not scope.training:
            return moved
        scope.update(name, tf.reshape(moved, [x.dim]))
        stored = stored if spec.delays_update else moved
        return spec.stored_share * stored + (1 - spec.stored_share) * own

    wide = tf.cast(x.tensor, tf.float32)
    if scope.training or spec.adapts_to_segment:
        own_mean = _masked_mean(scope, x, wide)
        mean = blended("batch_norm/mean", own_mean)
        variance = blended(
            "batch_norm/variance", _masked_mean(scope, x, tf.square(wide - own_mean))
        )
    else:
        mean = scope.state("batch_norm/mean")
        variance = scope.state("batch_norm/variance")
    result = tf.cast((wide - mean) * tf.math.rsqrt(variance + spec.epsilon), x.tensor.dtype)
    if spec.gamma_init:
        result *= scope.parameter("batch_norm/gamma")
    if spec.beta_init:
        result += scope.parameter("batch_norm/beta")
    return x.with_tensor(result)


def _masked_mean(scope: Scope, x: Value, tensor: Tensor) -> Tensor:
    """Averages all but the feature axis: the whole batch in training, and else each row alone."""
    rows = tf.reshape(scope.run.real_rows, [-1] + [1] * (x.rank - 1))
    mask = tf.cast(x.mask() & rows, tf.float32) + tf.zeros_like(tensor[..., :1])
    axes = list(range(0 if scope.training else 1, x.rank - 1))
    total, count = (tf.reduce_sum(part, axes, keepdims=True) for part in (tensor * mask, mask))
    if scope.training:
        total = sum_over_replicas(total)
        count = sum_over_replicas(count)
    return total / tf.maximum(count, 1.0)
