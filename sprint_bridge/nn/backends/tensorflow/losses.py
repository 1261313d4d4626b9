"""The losses. Each is summed over frames, as RETURNN's are, and kept apart by row."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sprint_bridge.nn.backends.tensorflow import ctc
from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.layers.full_sum import baum_welch, running_mean
from sprint_bridge.nn.backends.tensorflow.scope import Scope
from sprint_bridge.nn.backends.tensorflow.value import Value, safe_log, with_frames
from sprint_bridge.nn.graph.losses import RUNNING_PRIOR, Loss
from sprint_bridge.nn.graph.shape import LayerError


@dataclass(frozen=True)
class Terms:
    """Sums for each row, [B]. `count` is the frames or labels that score and error refer to."""

    loss: Tensor
    count: Tensor
    errors: Tensor | None = None


@dataclass(frozen=True)
class _Input:
    """A layer's output, with the weights and targets that go with its frames."""

    scope: Scope
    output: Value  # float32 [B, T, C]
    key: str | None
    computed: Value | None  # the target, if a layer gives it

    @property
    def stride(self) -> int:
        return max(int(self.scope.node.shape.timing.stride), 1)

    @property
    def frame_weights(self) -> Tensor:
        """[B, T], zero in the padding."""
        weights = self.scope.run.batch["weights"][:, :: self.stride]
        real = tf.cast(self.output.mask()[:, :, 0], tf.float32)
        return with_frames(weights, 1, self.output.padded_frames) * real

    @property
    def row_weights(self) -> Tensor:
        """[B]. A criterion on whole segments can only weight them as a whole."""
        frames = tf.cast(tf.maximum(self.output.lengths, 1), tf.float32)
        return tf.reduce_sum(self.frame_weights, 1) / frames

    @property
    def frame_targets(self) -> Tensor:
        """Labels [B, T], or vectors [B, T, C]."""
        if self.computed is None:
            target = self.scope.run.batch[self.key or ""]
        else:
            target = (
                self.computed.tensor if self.computed.time_axis else self.computed.tensor[:, None]
            )
            target = target[:, :, 0] if target.dtype.is_integer else tf.cast(target, tf.float32)
        if self.key == "data":
            left = (self.scope.computation.graph.preprocessing.context_window - 1) // 2
            target = target[:, left :: self.stride]
        return with_frames(target, 1, self.output.padded_frames)

    def summed(self, losses: Tensor, errors: Tensor | None = None) -> Terms:
        weights = self.frame_weights

        def total(values: Tensor) -> Tensor:
            return tf.reduce_sum(tf.where(weights > 0, values, 0.0) * weights, 1)

        wrong = None if errors is None else total(tf.cast(errors, tf.float32))
        return Terms(total(losses), tf.reduce_sum(weights, 1), wrong)


def logits_of(output: Value) -> Tensor:
    """Returns what the softmax was taken of; any other output must hold probabilities."""
    return safe_log(output.tensor) if output.logits is None else output.logits


def loss_terms(scope: Scope, output: Value, loss: Loss) -> Terms:
    computed = scope.layer(loss.target_layer) if loss.target_layer else None
    try:
        return _LOSSES[loss.kind](_Input(scope, output, loss.target, computed), **loss.options)
    except LayerError as error:
        raise scope.node.wrong(f"with loss `{loss.kind}`, {error}") from error


def _cross_entropy(x: _Input, focal_loss_factor: float, label_smoothing: float) -> Terms:
    logits = logits_of(x.output)
    targets = x.frame_targets
    best = tf.argmax(logits, -1, tf.int32)
    if len(targets.shape) == 3:
        if focal_loss_factor or label_smoothing:
            raise LayerError("focal loss and label smoothing need hard alignments.")
        losses = -tf.reduce_sum(targets * tf.nn.log_softmax(logits), -1)
        return x.summed(losses, best != tf.argmax(targets, -1, tf.int32))
    losses = surprise = _surprise(logits, targets, best)
    if label_smoothing:
        on = 1 - label_smoothing
        off = label_smoothing / (x.output.dim - 1)
        entropy = -(on * math.log(on) + label_smoothing * math.log(off))
        all_classes = -tf.reduce_sum(tf.nn.log_softmax(logits), -1)
        losses = (on - off) * surprise + off * all_classes - entropy
    if focal_loss_factor:
        # The floor keeps the gradient finite for factors below 1.
        losses *= tf.maximum(1 - tf.exp(-surprise), 1e-10) ** focal_loss_factor
    return x.summed(losses, best != targets)


def _surprise(logits: Tensor, targets: Tensor, best: Tensor) -> Tensor:
    """Returns minus the log posterior of each target, [B, T], given the `best` classes.

    TensorFlow's own operation takes three times as long on a CPU, and cannot share the softmax
    that the priors need.
    """

    def at(values: Tensor, classes: Tensor) -> Tensor:
        return tf.gather(values, classes, axis=2, batch_dims=2)

    def run(logits: Tensor) -> Any:
        posteriors = tf.nn.softmax(logits)
        # The best class's posterior cannot underflow, as the target's can.
        lead = at(logits, best) - at(logits, targets)

        def gradient(d_losses: Tensor) -> Tensor:
            """Is (posteriors - one_hot(targets)) * d_losses, in one pass over the classes."""
            by_frame = tf.reshape(posteriors * d_losses[:, :, None], [-1, logits.shape[-1]])
            at_targets = (at(posteriors, targets) - 1) * d_losses
            places = tf.stack([tf.range(tf.size(targets)), tf.reshape(targets, [-1])], 1)
            result = tf.tensor_scatter_nd_update(by_frame, places, tf.reshape(at_targets, [-1]))
            return tf.reshape(result, tf.shape(logits))

        return lead - tf.math.log(at(posteriors, best)), gradient

    return tf.custom_gradient(run)(logits)


def _mean_squared_error(x: _Input) -> Terms:
    targets = x.frame_targets
    targets = tf.one_hot(targets, x.output.dim) if len(targets.shape) == 2 else targets
    return x.summed(tf.reduce_mean(tf.square(x.output.tensor - targets), -1))


def _as_is(x: _Input) -> Terms:
    return x.summed(tf.reduce_mean(x.output.tensor, -1))


def _ctc(x: _Input) -> Terms:
    """The error is that of the best path."""
    batch = x.scope.run.batch
    frames = tf.maximum(x.output.lengths, 1)
    labels = batch[x.key or ""]
    counts = batch[f"{x.key}:lengths"]
    loss = ctc.loss_on_device if x.scope.compute.is_for_gpu else ctc.fused_loss
    logits = logits_of(x.output)
    weights = x.row_weights
    classes = logits.shape[-1]
    blank = x.scope.computation.graph.blank_of(x.scope.node.name, classes)
    if blank != classes - 1:  # Targets count the classes without the blank.
        logits = tf.gather(logits, sorted(range(classes), key=lambda c: c == blank), axis=2)
    losses = loss(logits, frames, labels, counts)
    errors = ctc.best_path_errors(logits, frames, labels, counts)
    return Terms(losses * weights, tf.cast(counts, tf.float32) * weights, errors * weights)


def _full_sum(
    x: _Input, am_scale: float, tdp_scale: float, prior_scale: float, prior_rate: float
) -> Terms:
    """As in RETURNN, the gradient at the logits is posteriors minus occupancies, which is the
    true gradient divided by `am_scale`. The step size then stays as the scale is scheduled.
    """
    log_posteriors = tf.nn.log_softmax(logits_of(x.output))
    posteriors = x.output.with_tensor(tf.exp(log_posteriors))
    prior = running_mean(x.scope, RUNNING_PRIOR, posteriors, prior_rate)
    scores = am_scale * log_posteriors - prior_scale * tf.math.log(tf.maximum(prior, 1e-10))
    losses, occupancies = baum_welch(x.scope, x.output.with_tensor(scores), tdp_scale)
    terms = x.summed(-tf.reduce_sum(occupancies * log_posteriors, -1))
    gradient_only = terms.loss - tf.stop_gradient(terms.loss)
    return Terms(tf.stop_gradient(losses * x.row_weights) + gradient_only, terms.count)


def _via_layer(x: _Input, align_layer: str, loss_wrt_to_act_in: bool) -> Terms:
    """The score is the cross-entropy against the layer, which is what the gradient lowers."""
    targets = tf.stop_gradient(tf.cast(x.scope.layer(align_layer).tensor, tf.float32))
    targets = with_frames(targets, 1, x.output.padded_frames)
    logits = logits_of(x.output)
    losses = -tf.reduce_sum(targets * tf.nn.log_softmax(logits), -1)
    signal = tf.stop_gradient(x.output.tensor - targets)
    pull = tf.reduce_sum(signal * (logits if loss_wrt_to_act_in else x.output.tensor), -1)
    return x.summed(tf.stop_gradient(losses) + (pull - tf.stop_gradient(pull)))


COUNT_ERRORS = ("ce", "ctc", "sprint")  # the last only if there are labels

# `sprint` is missing because RASR computes it, outside the graph.
_LOSSES: dict[str, Callable[..., Terms]] = {
    "ce": _cross_entropy,
    "mse": _mean_squared_error,
    "as_is": _as_is,
    "ctc": _ctc,
    "fast_bw": _full_sum,
    "via_layer": _via_layer,
}
