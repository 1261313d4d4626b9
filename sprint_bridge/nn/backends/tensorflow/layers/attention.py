"""Self-attention with relative positions, as in the Conformer."""

from collections.abc import Callable

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.layers.dense import project
from sprint_bridge.nn.backends.tensorflow.layers.registry import computes
from sprint_bridge.nn.backends.tensorflow.scope import Scope
from sprint_bridge.nn.backends.tensorflow.value import Value
from sprint_bridge.nn.graph.layers.attention import RelativePositionalEncoding, SelfAttention
from sprint_bridge.nn.graph.layers.encoders import window_frames

_IMPOSSIBLE = -1e30
_PAIRS_A_TILE = 2**23


@computes(RelativePositionalEncoding)
def relative_positional_encoding(scope: Scope, spec: RelativePositionalEncoding, x: Value) -> Value:
    if spec.is_fixed:
        return Value(tf.constant(spec.fixed_table()[None], scope.compute.dtype))
    return Value(scope.parameter("encoding_matrix")[None])


@computes(SelfAttention)
def self_attention(scope: Scope, spec: SelfAttention, x: Value) -> Value:
    batch, frames, _ = x.sizes()
    queries, keys, values = _by_head(scope, spec, x)
    if spec.fillers:
        _, filler_keys, filler_values = _by_head(
            scope, spec, Value(scope.parameter("fillers")[None])
        )
        values = tf.concat([values, tf.tile(filler_values, [batch, 1, 1, 1])], 2)
        filler_energy = tf.math.log(tf.cast(spec.filler_weight(x.lengths, tf), tf.float32))
    queries *= spec.key_dim**-0.5
    is_real = tf.sequence_mask(x.lengths, frames)[:, None, None]

    def attend(block: Tensor, first: Tensor) -> Tensor:
        """Maps the queries [B, H, Q, K] from frame `first` on to [B, H, Q, V]."""
        energies = tf.matmul(block, keys, transpose_b=True)  # [B, H, Q, T]
        ahead = tf.range(frames)[None] - tf.range(first, first + tf.shape(block)[2])[:, None]
        if spec.key_shift is not None:
            energies += _position_energies(block, scope.layer(spec.key_shift), ahead)
        visible = is_real & (ahead <= 0) if spec.left_only else is_real
        if spec.max_frames:
            sizes = window_frames(x.lengths, spec.max_frames, tf)[:, None, None, None]
            own = tf.range(first, first + tf.shape(block)[2])[:, None] // sizes
            visible &= tf.equal(own, tf.range(frames) // sizes)
        energies = tf.where(visible, tf.cast(energies, tf.float32), _IMPOSSIBLE)
        if spec.fillers:
            more = tf.cast(tf.matmul(block, filler_keys, transpose_b=True), tf.float32)
            energies = tf.concat([energies, more + filler_energy[:, None, None, None]], -1)
        weights = tf.cast(tf.nn.softmax(energies), values.dtype)
        weights = scope.dropout(weights, spec.dropout, scope.node.name, True, time_axes=(2, 3))
        return tf.matmul(weights, values)

    attended = _in_tiles(attend, queries) if scope.compute.tiles_attention else attend(queries, 0)
    by_frame = tf.transpose(attended, [0, 2, 1, 3])
    return x.with_tensor(tf.reshape(by_frame, [batch, frames, spec.heads * spec.value_dim]))


def _by_head(scope: Scope, spec: SelfAttention, x: Value) -> list[Tensor]:
    """Maps [B, T, D] to queries and keys [B, H, T, K], and values [B, H, T, V]."""
    parts = [spec.key_dim, spec.key_dim, spec.value_dim]
    projected = project(scope, x, scope.parameter("QKV"))
    if spec.with_bias:
        projected += scope.parameter("QKV_bias")
    by_head = tf.reshape(projected, [*x.sizes()[:2], spec.heads, sum(parts)])
    return list(tf.split(tf.transpose(by_head, [0, 2, 1, 3]), parts, -1))


def _in_tiles(attend: Callable[[Tensor, Tensor], Tensor], queries: Tensor) -> Tensor:
    """Attends with one block of queries after the other, so that memory is linear in the length."""
    batch, heads, frames, _ = tf.unstack(tf.shape(queries))
    size = _PAIRS_A_TILE // tf.maximum(batch * heads * frames, 1) + 1

    def add_block(index: Tensor, blocks: Tensor) -> tuple[Tensor, Tensor]:
        attended = attend(queries[:, :, index * size : (index + 1) * size], index * size)
        return index + 1, blocks.write(index, tf.transpose(attended, [2, 0, 1, 3]))

    count = tf.maximum((frames + size - 1) // size, 1)
    blocks = tf.TensorArray(queries.dtype, count, infer_shape=False)
    _, blocks = tf.while_loop(lambda i, _: i < count, add_block, (0, blocks), parallel_iterations=1)
    return tf.transpose(blocks.concat(), [1, 2, 0, 3])


def _position_energies(queries: Tensor, encoding: Value, ahead: Tensor) -> Tensor:
    """Scores queries [B, H, Q, K] against each distance once, then spreads that to [B, H, Q, T]."""
    distances = encoding.tensor.shape[1]
    shape = tf.shape(queries)
    flat = tf.matmul(tf.reshape(queries, [-1, encoding.dim]), encoding.tensor[0], transpose_b=True)
    by_position = tf.transpose(tf.reshape(flat, [shape[0] * shape[1], -1]))
    clipped = tf.clip_by_value(ahead + distances // 2, 0, distances - 1)
    places = tf.reshape(clipped + distances * tf.range(shape[2])[:, None], [-1])
    spread = tf.transpose(tf.gather(by_position, places))
    return tf.reshape(spread, [shape[0], shape[1], shape[2], tf.shape(ahead)[1]])
