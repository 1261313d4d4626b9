"""Connectionist temporal classification. The blank is the last class."""

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.value import spread_columns

_IMPOSSIBLE = -1e30  # in place of minus infinity, whose differences are not numbers


def fused_loss(logits: Tensor, frames: Tensor, labels: Tensor, counts: Tensor) -> Tensor:
    """Returns losses [B] for logits [B, T, C] and labels [B, L]. It only runs on a CPU."""
    # It refuses a row without labels, so those get one, and then the loss of all blanks instead.
    losses = tf.compat.v1.nn.ctc_loss(
        _sparse(labels, tf.sequence_mask(tf.maximum(counts, 1), tf.shape(labels)[1])),
        tf.transpose(logits, [1, 0, 2]),
        frames,
        ignore_longer_outputs_than_inputs=True,
    )
    is_frame = tf.sequence_mask(frames, tf.shape(logits)[1])
    blanks = tf.where(is_frame, tf.nn.log_softmax(logits)[:, :, -1], 0.0)
    return tf.where(counts > 0, losses, -tf.reduce_sum(blanks, 1))


def loss_on_device(logits: Tensor, frames: Tensor, labels: Tensor, counts: Tensor) -> Tensor:
    """The same by operations that a GPU has. `tf.nn.ctc_loss` would need memory [B, T, L, C]."""
    log_posteriors = tf.nn.log_softmax(logits)
    labels = tf.cast(labels, tf.int64)
    # The S = 2 L + 1 states are blank, label, blank, and so on.
    blanks = tf.zeros_like(labels) + (logits.shape[-1] - 1)
    pairs = tf.reshape(tf.stack([blanks, labels], 2), [tf.shape(labels)[0], -1])
    symbols = tf.concat([pairs, blanks[:, :1]], 1)
    states = 2 * counts + 1
    scores = tf.gather(tf.stop_gradient(log_posteriors), symbols, axis=2, batch_dims=1)

    def reverse(values: Tensor) -> Tensor:
        return tf.reverse_sequence(tf.reverse_sequence(values, frames, 1, 0), states, 2, 0)

    numbers = tf.cast(symbols, tf.float32)  # A GPU neither reverses nor pads integers.
    # The backward pass is the forward pass of the reversed problem, so one loop does both.
    both = _forward(
        tf.concat([scores, reverse(scores)], 0),
        tf.concat([numbers, tf.reverse_sequence(numbers, states, 1, 0)], 0),
    )
    forward, backward = tf.split(both, 2)
    is_state = tf.sequence_mask(states, tf.shape(symbols)[1])[:, None]
    through = tf.where(is_state, forward + reverse(backward) - scores, _IMPOSSIBLE)
    is_frame = tf.sequence_mask(frames, tf.shape(logits)[1])[:, :, None]
    occupancies = tf.where(is_frame, tf.nn.softmax(through), 0.0)
    dense = tf.stop_gradient(spread_columns(occupancies, symbols, logits.shape[-1]))
    with_gradient = -tf.reduce_sum(tf.where(is_frame, dense * log_posteriors, 0.0), [1, 2])
    losses = tf.stop_gradient(-tf.reduce_logsumexp(through[:, 0], 1))
    return losses + (with_gradient - tf.stop_gradient(with_gradient))


def best_path_errors(logits: Tensor, frames: Tensor, labels: Tensor, counts: Tensor) -> Tensor:
    """Returns edit distances [B]. Only the best labels leave the device."""
    best = tf.argmax(logits, -1)
    blank = logits.shape[-1] - 1
    before = tf.concat([tf.zeros_like(best[:, :1]) + blank, best[:, :-1]], 1)
    is_new = (best != blank) & (best != before) & tf.sequence_mask(frames, tf.shape(best)[1])
    spoken = _sparse(tf.cast(labels, tf.int64), tf.sequence_mask(counts, tf.shape(labels)[1]))
    return tf.edit_distance(_sparse(best, is_new), spoken, normalize=False)


def _forward(scores: Tensor, symbols: Tensor) -> Tensor:
    """Returns the log sum over the paths that reach each state at each frame, [B, T, S]."""

    def shifted(values: Tensor, by: int, fill: float) -> Tensor:
        return tf.pad(values, [[0, 0], [by, 0]], constant_values=fill)[:, :-by]

    skip_scores = tf.where(symbols != shifted(symbols, 2, -1.0), 0.0, _IMPOSSIBLE)

    def advance(earlier: Tensor, frame_scores: Tensor) -> Tensor:
        moved = shifted(earlier, 1, _IMPOSSIBLE)
        skipped = shifted(earlier, 2, _IMPOSSIBLE)
        ways = tf.stack([earlier, moved, skipped + skip_scores])
        return tf.ensure_shape(tf.reduce_logsumexp(ways, 0) + frame_scores, earlier.shape)

    first_states = tf.zeros_like(symbols[:, 0], tf.int64)
    start = tf.one_hot(first_states, tf.shape(symbols)[1], 0.0, _IMPOSSIBLE)
    return tf.transpose(tf.scan(advance, tf.transpose(scores, [1, 0, 2]), start), [1, 0, 2])


def _sparse(labels: Tensor, is_kept: Tensor) -> Tensor:
    """The places keep their gaps, which the edit distance does not mind."""
    places = tf.where(is_kept)
    return tf.SparseTensor(places, tf.gather_nd(labels, places), tf.shape(labels, tf.int64))
