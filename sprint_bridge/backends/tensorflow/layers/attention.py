"""Self-attention with relative positions, as in the Conformer."""

from typing import Any

import numpy as np

from sprint_bridge.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.backends.tensorflow.layers.dense import project
from sprint_bridge.backends.tensorflow.layers.registry import layer
from sprint_bridge.backends.tensorflow.scope import Scope
from sprint_bridge.backends.tensorflow.value import LayerError, Value

_IMPOSSIBLE = -1e30


@layer("relative_positional_encoding")
def relative_positional_encoding(
    scope: Scope,
    x: Value,
    n_out: int,
    clipping: int = 16,
    fixed: bool = False,
    forward_weights_init: Any = "glorot_uniform",
) -> Value:
    """Returns the table [1, 2 * clipping + 1, n_out] by distance; attention looks frames up."""
    distances = 2 * clipping + 1
    if not fixed:
        table = scope.parameter("encoding_matrix", [distances, n_out], forward_weights_init)
        return Value(table[None])
    angles = np.arange(distances)[:, None] * np.geomspace(1, 1e-4, n_out // 2)
    waves = np.hstack([np.sin(angles), np.cos(angles), np.zeros((distances, n_out % 2))])
    return Value(tf.constant(waves[None], scope.compute.dtype))


@layer("self_attention")
def self_attention(
    scope: Scope,
    x: Value,
    n_out: int,
    num_heads: int,
    total_key_dim: int,
    key_shift: str | None = None,
    attention_dropout: float = 0.0,
    attention_left_only: bool = False,
    forward_weights_init: Any = "glorot_uniform",
) -> Value:
    if total_key_dim % num_heads or n_out % num_heads:
        raise LayerError(
            f"`num_heads` is {num_heads}, but must divide {total_key_dim} and {n_out}."
        )
    scope.uses_context()
    if scope.parameters.is_building:
        scope.parameters.attention_timings.append(x.timing)
    batch, frames, _ = x.sequence().sizes()
    key_dim, value_dim = total_key_dim // num_heads, n_out // num_heads
    matrix = scope.parameter("QKV", [x.dim, 2 * total_key_dim + n_out], forward_weights_init)
    by_head = tf.reshape(project(x, matrix), [batch, frames, num_heads, 2 * key_dim + value_dim])
    queries, keys, values = tf.split(
        tf.transpose(by_head, [0, 2, 1, 3]), [key_dim, key_dim, value_dim], -1
    )
    queries *= key_dim**-0.5
    energies = tf.matmul(queries, keys, transpose_b=True)  # [B, heads, query, key]
    ahead = tf.range(frames)[None] - tf.range(frames)[:, None]
    if key_shift is not None:
        energies += _position_energies(queries, scope.layer(key_shift), ahead)
    visible = tf.sequence_mask(x.lengths, frames)[:, None, None]
    if attention_left_only:
        visible &= ahead <= 0
    energies = tf.where(visible, tf.cast(energies, tf.float32), _IMPOSSIBLE)
    weights = tf.cast(tf.nn.softmax(energies), values.dtype)
    weights = scope.dropout(weights, attention_dropout, scope.node.name, elementwise=True)
    attended = tf.transpose(tf.matmul(weights, values), [0, 2, 1, 3])
    return x.with_tensor(tf.reshape(attended, [batch, frames, n_out]))


def _position_energies(queries: Tensor, encoding: Value, ahead: Tensor) -> Tensor:
    """Scores queries [B, H, T, K] against each distance once, then spreads that to [B, H, T, T]."""
    if encoding.rank != 3 or encoding.time_axis is not None or encoding.dim != queries.shape[-1]:
        raise LayerError(
            f"`key_shift` must be a relative_positional_encoding with n_out {queries.shape[-1]}."
        )
    distances, shape = encoding.tensor.shape[1], tf.shape(queries)
    flat = tf.matmul(tf.reshape(queries, [-1, encoding.dim]), encoding.tensor[0], transpose_b=True)
    by_position = tf.transpose(tf.reshape(flat, [shape[0] * shape[1], -1]))
    clipped = tf.clip_by_value(ahead + distances // 2, 0, distances - 1)
    places = tf.reshape(clipped + distances * tf.range(shape[2])[:, None], [-1])
    spread = tf.transpose(tf.gather(by_position, places))
    return tf.reshape(spread, [shape[0], shape[1], shape[2], shape[2]])
