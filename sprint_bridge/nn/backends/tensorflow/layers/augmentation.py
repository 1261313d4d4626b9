"""SpecAugment: masks stretches of time and of features in training."""

from sprint_bridge.nn.backends.tensorflow.eval_code import run_eval_code
from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.layers.registry import computes
from sprint_bridge.nn.backends.tensorflow.scope import Scope
from sprint_bridge.nn.backends.tensorflow.value import Value
from sprint_bridge.nn.graph.layers.augmentation import ConfigAugment, SpecAugment

_FRAMES_PER_MASK = 100


@computes(ConfigAugment)
def config_augment(scope: Scope, spec: ConfigAugment, x: Value) -> Value:
    code = spec.code
    if code is None or not scope.training:
        return x.with_tensor(tf.clip_by_value(x.tensor, *spec.clip) if spec.clip else x.tensor)
    features = tf.cast(x.masked(), tf.float32)
    seed = scope.seed(scope.node.name)

    def augment(tensor: Tensor) -> Tensor:
        return run_eval_code(code, [tensor], x.time_axis, seed, step=scope.run.seed[1])

    augmented = tf.cond(
        tf.reduce_any(scope.run.usable_rows),  # An idle replica's empty batch is none of its cases.
        lambda: scope.run_users_code(augment, [features], scope.node.input_shape),
        lambda: features,
    )
    return scope.output(tf.cast(augmented, x.tensor.dtype))


@computes(SpecAugment)
def specaugment(scope: Scope, spec: SpecAugment, x: Value) -> Value:
    tensor = x.tensor if spec.clip is None else tf.clip_by_value(x.tensor, *spec.clip)
    if not scope.training:
        return x.with_tensor(tensor)
    bins = int(x.tensor.shape[2])  # Any further axes, such as derivatives, are masked alike.
    every_row = tf.ones_like(x.lengths)
    counts = tf.maximum(x.lengths // _FRAMES_PER_MASK, spec.time_masks)
    counts = counts if spec.time_masks else tf.zeros_like(counts)
    in_time = _masked(scope, "time", x.padded_frames, x.lengths, counts, spec.time_width)
    counts = spec.feature_masks * every_row
    in_features = _masked(scope, "F", bins, bins * every_row, counts, spec.feature_width)
    hidden = (in_time[:, :, None] | in_features[:, None])[(..., *[None] * (x.rank - 3))]
    return x.with_tensor(tf.where(hidden, tf.zeros_like(tensor), tensor))


def _masked(
    scope: Scope, salt: str, size: Tensor, sizes: Tensor, max_counts: Tensor, width: int
) -> Tensor:
    """Returns [B, size]: up to `max_counts` [B] stretches within each row's `sizes` [B]."""
    shape = [tf.shape(sizes)[0], tf.reduce_max(max_counts), 1]

    def below(limit: Tensor, draw_shape: Tensor, name: str) -> Tensor:
        share = scope.uniform(draw_shape, (scope.node.name, salt, name))
        return tf.cast(share * tf.cast(limit, tf.float32), tf.int32)

    starts = below(sizes[:, None, None], shape, "start")
    ends = starts + tf.minimum(1 + below(width, shape, "width"), width)
    is_used = tf.range(shape[1])[:, None] < below(
        max_counts[:, None, None] + 1, [shape[0], 1, 1], "count"
    )
    places = tf.range(size)
    return tf.reduce_any(is_used & (starts <= places) & (places < ends), axis=1)
