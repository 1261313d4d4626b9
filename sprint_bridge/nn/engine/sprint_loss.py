"""The loss `sprint`: what RASR is sent of a layer, and what its answer means for the logits."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sprint_bridge.nn.config.datasets import CacheSource
from sprint_bridge.nn.data.stored import AlignmentCache
from sprint_bridge.nn.graph.losses import Loss
from sprint_bridge.nn.io.prior import floored
from sprint_bridge.nn.kernels.reference import log_softmax
from sprint_bridge.util.arrays import TINY, Array
from sprint_bridge.util.errors import ConfigError


@dataclass(frozen=True)
class ExternalGradient:
    """A segment's loss, and its gradient [T, C] with respect to what `of` names.

    `labels` [T] are those of a segment that RASR has named only along with its loss.
    """

    loss: float
    gradient: Array
    of: Literal["logits", "outputs", "scores"] = "scores"
    labels: Array | None = None


class SprintLoss:
    """The options and formulas of that loss. Without a softmax, "logits" are the layer's output."""

    def __init__(self, layer: str, loss: Loss, is_softmax: bool) -> None:
        self.layer = layer
        self._loss = loss
        self._is_softmax = is_softmax
        self.prior_scale: float = loss.options["prior_scale"]
        self._ce_smoothing: float = loss.options["ce_smoothing"]
        self._error_scale: float = loss.options["error_scale"]
        files = {key: loss.options[key] for key in ("alignment", "state_tying", "allophones")}
        self.alignments = AlignmentCache(CacheSource("", **files)) if files["alignment"] else None
        self._log_prior: Array | None = None

    def divide_by(self, log_prior: Array) -> None:
        self._log_prior = floored(log_prior, "The prior")

    def weight(self, frames: float) -> float:
        """Returns the loss's factor in the objective, for a batch of `frames`."""
        return self._loss.scale / (frames if self._loss.normalised else 1)

    def outputs(self, logits: Array) -> Array:
        """Returns the layer's output [T, C]; probabilities are floored, as RASR takes their log."""
        if self.prior_scale:
            raise ConfigError(
                "`prior_scale` in `loss_opts` has no effect under `criterion-by-sprint`, where "
                "RASR gets the posteriors themselves. Set it to 0."
            )
        return _posteriors(logits) if self._is_softmax else logits

    def scores(self, logits: Array) -> Array:
        """Returns log scores [T, C] for lattices."""
        scores = log_softmax(logits) if self._is_softmax else logits
        if not self.prior_scale:
            return scores
        if self._log_prior is None:
            raise ConfigError(
                "`prior_scale` in `loss_opts` needs a prior. Start from one of our checkpoints, "
                "or set `prior_file`."
            )
        return scores - np.float32(self.prior_scale) * self._log_prior

    def refuse_smoothing(self, title: str) -> None:
        """Is called for a training segment without labels."""
        if self._ce_smoothing and self.alignments is None:
            raise ConfigError(
                f"{title} has no alignment, which `ce_smoothing` needs. Give `alignment` and "
                "`state_tying` in `loss_opts`, or set `ce_smoothing` to 0."
            )

    def gradient(self, logits: Array, given: ExternalGradient, labels: Array | None) -> Array:
        """Returns the gradient at `logits` [T, C], smoothed with cross-entropy on `labels`."""
        gradient = self._error_scale * given.gradient.astype(np.float64)
        if not self._is_softmax:
            if given.of == "logits":
                raise ConfigError("RASR pairs its error with a softmax, but the output has none.")
            return gradient
        posteriors = _posteriors(logits)
        if given.of == "outputs":
            gradient = gradient * posteriors
        if given.of != "logits":
            gradient = gradient - posteriors * gradient.sum(axis=1, keepdims=True)
        if self._ce_smoothing and labels is not None:
            of_cross_entropy = posteriors - _dense(labels, logits.shape[1])
            gradient += self._ce_smoothing * (of_cross_entropy - gradient)
        return np.asarray(gradient)


def cross_entropy(logits: Array, labels: Array) -> float:
    """Takes logits [T, C], and labels [T] or [T, C]."""
    return float(-np.sum(_dense(labels, logits.shape[1]) * log_softmax(logits)))


def frame_errors(logits: Array, labels: Array) -> int:
    return int(np.sum(logits.argmax(1) != (labels if labels.ndim == 1 else labels.argmax(1))))


def _posteriors(logits: Array) -> Array:
    return np.asarray(np.maximum(np.exp(log_softmax(logits)), TINY))


def _dense(labels: Array, classes: int) -> Array:
    return labels if labels.ndim == 2 else np.asarray(labels[:, None] == np.arange(classes))
