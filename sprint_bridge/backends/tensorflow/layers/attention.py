"""Self-attention with relative positions, as in the Conformer."""

from sprint_bridge.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.backends.tensorflow.layers.dense import project
from sprint_bridge.backends.tensorflow.layers.registry import computes
from sprint_bridge.backends.tensorflow.scope import Scope
from sprint_bridge.backends.tensorflow.value import Value
from sprint_bridge.graph.layers.attention import RelativePositionalEncoding, SelfAttention

_IMPOSSIBLE = -1e30


@computes(RelativePositionalEncoding)
def relative_positional_encoding(scope: Scope, spec: RelativePositionalEncoding, x: Value) -> Value:
    if spec.is_fixed:
        return Value(tf.constant(spec.fixed_table()[None], scope.compute.dtype))
    return Value(scope.parameter("encoding_matrix")[None])


@computes(SelfAttention)
def self_attention(scope: Scope, spec: SelfAttention, x: Value) -> Value:
    (batch, frames, _), parts = x.sizes(), [spec.key_dim, spec.key_dim, spec.value_dim]
    by_head = tf.reshape(
        project(x, scope.parameter("QKV")), [batch, frames, spec.heads, sum(parts)]
    )
    queries, keys, values = tf.split(tf.transpose(by_head, [0, 2, 1, 3]), parts, -1)
    queries *= spec.key_dim**-0.5
    energies = tf.matmul(queries, keys, transpose_b=True)  # [B, heads, query, key]
    ahead = tf.range(frames)[None] - tf.range(frames)[:, None]
    if spec.key_shift is not None:
        energies += _position_energies(queries, scope.layer(spec.key_shift), ahead)
    visible = tf.sequence_mask(x.lengths, frames)[:, None, None]
    if spec.left_only:
        visible &= ahead <= 0
    energies = tf.where(visible, tf.cast(energies, tf.float32), _IMPOSSIBLE)
    weights = tf.cast(tf.nn.softmax(energies), values.dtype)
    weights = scope.dropout(weights, spec.dropout, scope.node.name, elementwise=True)
    attended = tf.transpose(tf.matmul(weights, values), [0, 2, 1, 3])
    return x.with_tensor(tf.reshape(attended, [batch, frames, spec.heads * spec.value_dim]))


def _position_energies(queries: Tensor, encoding: Value, ahead: Tensor) -> Tensor:
    """Scores queries [B, H, T, K] against each distance once, then spreads that to [B, H, T, T]."""
    distances, shape = encoding.tensor.shape[1], tf.shape(queries)
    flat = tf.matmul(tf.reshape(queries, [-1, encoding.dim]), encoding.tensor[0], transpose_b=True)
    by_position = tf.transpose(tf.reshape(flat, [shape[0] * shape[1], -1]))
    clipped = tf.clip_by_value(ahead + distances // 2, 0, distances - 1)
    places = tf.reshape(clipped + distances * tf.range(shape[2])[:, None], [-1])
    spread = tf.transpose(tf.gather(by_position, places))
    return tf.reshape(spread, [shape[0], shape[1], shape[2], shape[2]])
