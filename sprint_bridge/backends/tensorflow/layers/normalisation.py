"""Layer norm and batch norm. Both compute in float32, and padding never counts."""

from typing import Any

from sprint_bridge.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.backends.tensorflow.layers.registry import layer
from sprint_bridge.backends.tensorflow.scope import Scope, sum_over_replicas
from sprint_bridge.backends.tensorflow.value import Value

_MODERN_BATCH_NORM_FROM_VERSION = 12


@layer("layer_norm")
def layer_norm(scope: Scope, x: Value, epsilon: float = 1e-6) -> Value:
    wide = tf.cast(x.tensor, tf.float32)
    centred = wide - tf.reduce_mean(wide, -1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
    normal = tf.cast(centred * tf.math.rsqrt(variance + epsilon), x.tensor.dtype)
    scale, bias = scope.parameter("scale", [x.dim], 1.0), scope.parameter("bias", [x.dim], 0.0)
    return x.with_tensor(normal * scale + bias)


def masked_mean(scope: Scope, x: Value, tensor: Tensor) -> Tensor:
    """Averages all but the feature axis: the whole batch in training, and else each row alone."""
    rows = tf.reshape(scope.run.batch["data:lengths"] > 0, [-1] + [1] * (x.rank - 1))
    mask = tf.cast(x.mask() & rows, tf.float32) + tf.zeros_like(tensor[..., :1])
    axes = [0] * scope.training + x.spatial_axes
    total, count = (tf.reduce_sum(part, axes, keepdims=True) for part in (tensor * mask, mask))
    if scope.training:
        total, count = sum_over_replicas(total), sum_over_replicas(count)
    return total / tf.maximum(count, 1.0)


@layer("batch_norm", harmless=("masked_time", "param_version", "fused", "fused_bn"))
def batch_norm(
    scope: Scope,
    x: Value,
    momentum: float | None = None,
    epsilon: float = 1e-3,
    update_sample_only_in_training: bool | None = None,
    delay_sample_update: bool | None = None,
    use_shift: bool = True,
    use_std: bool = True,
    use_sample: float = 0.0,
    force_sample: bool = False,
    gamma_init: Any = 1.0,
    beta_init: Any = 0.0,
) -> Value:
    """By RETURNN's old defaults, the stored statistics move towards a segment's own before it is
    scored. We do that too, but keep no trace, so that no segment changes the next one's scores.
    """
    modern = scope.graph.behavior_version >= _MODERN_BATCH_NORM_FROM_VERSION
    momentum = (0.1 if modern else 0.99) if momentum is None else momentum
    frozen = modern if update_sample_only_in_training is None else update_sample_only_in_training
    delayed = modern if delay_sample_update is None else delay_sample_update
    wide = tf.cast(x.tensor, tf.float32)
    mean = scope.state("batch_norm/mean", [x.dim], 0.0)
    variance = scope.state("batch_norm/variance", [x.dim], 1.0)
    if scope.training or not (frozen or delayed):
        own_mean = masked_mean(scope, x, wide)
        own_variance = masked_mean(scope, x, tf.square(wide - own_mean))
        stored_share = use_sample if scope.training and not force_sample else 1.0

        def blended(name: str, stored: Tensor, own: Tensor) -> Tensor:
            moved = stored + momentum * (tf.stop_gradient(own) - stored)
            if scope.training:
                scope.update(f"batch_norm/{name}", tf.reshape(moved, [x.dim]))
            return stored_share * (stored if delayed else moved) + (1 - stored_share) * own

        mean, variance = (
            blended("mean", mean, own_mean),
            blended("variance", variance, own_variance),
        )
    result = tf.cast((wide - mean) * tf.math.rsqrt(variance + epsilon), x.tensor.dtype)
    if use_std:
        result *= scope.parameter("batch_norm/gamma", [x.dim], gamma_init)
    if use_shift:
        result += scope.parameter("batch_norm/beta", [x.dim], beta_init)
    return x.with_tensor(result)
