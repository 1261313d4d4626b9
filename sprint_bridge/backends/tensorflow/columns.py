"""Sequence criteria look at few of the classes, and work on those columns alone."""

from sprint_bridge.backends.tensorflow.framework import Tensor, tf


def spread_columns(values: Tensor, columns: Tensor, classes: int) -> Tensor:
    """Returns [B, T, classes], with `values` [B, T, K] added up at each row's `columns` [B, K]."""
    rows, frames, _ = tf.unstack(tf.shape(values, tf.int64))
    starts = tf.reshape(tf.range(rows * frames) * classes, [rows, frames, 1])
    places = tf.reshape(starts + columns[:, None], [-1, 1])
    flat = tf.scatter_nd(places, tf.reshape(values, [-1]), [rows * frames * classes])
    return tf.reshape(flat, [rows, frames, classes])
