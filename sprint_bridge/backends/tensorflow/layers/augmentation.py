"""SpecAugment: masks stretches of time and of features in training."""

from collections.abc import Sequence

from sprint_bridge.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.backends.tensorflow.layers.registry import layer
from sprint_bridge.backends.tensorflow.scope import Scope
from sprint_bridge.backends.tensorflow.value import LayerError, Value

_FRAMES_PER_MASK = 100


@layer("specaugment")
def specaugment(
    scope: Scope,
    x: Value,
    time_masks: int = 2,
    time_width: int = 20,
    feature_masks: int = 2,
    feature_width: int | None = None,
    clip: Sequence[float] | None = None,
) -> Value:
    """Counts and widths are upper limits. Long rows get up to one time mask in 100 frames."""
    scope.uses_context()
    if x.time_axis != 1:
        raise LayerError(f"it needs time and then features, but gets {x.layout()}.")
    bins = int(x.tensor.shape[2])  # Any further axes, such as derivatives, are masked alike.
    tensor = x.tensor if clip is None else tf.clip_by_value(x.tensor, *clip)
    if not scope.training:
        return x.with_tensor(tensor)
    counts = tf.maximum(x.lengths // _FRAMES_PER_MASK, time_masks) * int(time_masks > 0)
    in_time = _masked(scope, "time", x.padded_frames, x.lengths, counts, time_width)
    every_row = tf.ones_like(x.lengths)
    width = max(bins // 5, 1) if feature_width is None else feature_width
    in_features = _masked(scope, "F", bins, bins * every_row, feature_masks * every_row, width)
    hidden = (in_time[:, :, None] | in_features[:, None])[(..., *[None] * (x.rank - 3))]
    return x.with_tensor(tf.where(hidden, tf.zeros_like(tensor), tensor))


def _masked(
    scope: Scope, salt: str, size: Tensor, sizes: Tensor, most: Tensor, width: int
) -> Tensor:
    """Returns [B, size]: up to `most` [B] stretches within each row's `sizes` [B]."""
    shape = [tf.shape(sizes)[0], tf.reduce_max(most), 1]

    def below(limit: Tensor, draw_shape: Tensor, name: str) -> Tensor:
        share = scope.uniform(draw_shape, (scope.node.name, salt, name))
        return tf.cast(share * tf.cast(limit, tf.float32), tf.int32)

    starts = below(sizes[:, None, None], shape, "start")
    ends = starts + tf.minimum(1 + below(width, shape, "width"), width)
    is_used = tf.range(shape[1])[:, None] < below(
        most[:, None, None] + 1, [shape[0], 1, 1], "count"
    )
    places = tf.range(size)
    return tf.reduce_any(is_used & (starts <= places) & (places < ends), axis=1)
