"""Criteria that RASR computes (loss `sprint`): what it is sent, and what its answer means."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from sprint_bridge.arrays import TINY, Array
from sprint_bridge.config.datasets import CacheSource
from sprint_bridge.config.options import Options
from sprint_bridge.data.segment import Segment
from sprint_bridge.data.stored import AlignmentCache
from sprint_bridge.errors import ConfigError
from sprint_bridge.kernels.full_sum import Automaton
from sprint_bridge.kernels.reference import log_softmax


@dataclass(frozen=True)
class Verdict:
    """A segment's loss, and its gradient [T, C] with respect to what `of` names."""

    loss: float
    gradient: Array
    of: Literal["logits", "outputs", "scores"] = "scores"


class Helpers(Protocol):
    """Other processes that know the corpus."""

    def automata(self, names: Sequence[str]) -> list[Automaton]: ...

    def submit(
        self, rows: Sequence[Segment], scores: Sequence[Array]
    ) -> Callable[[], list[tuple[float, Array] | None]]:
        """Starts on log scores [T, C]; the result waits for each loss and gradient."""

    def close(self) -> None: ...


class Criterion:
    def __init__(self, given: Mapping[str, Any], layer: str, is_softmax: bool) -> None:
        options = Options(given, f"`loss_opts` of layer `{layer}`")
        self.prior_scale = options.number("prior_scale", 0.0)
        self.ce_smoothing = options.number("ce_smoothing", 0.0, 0, 1)
        self._error_scale = options.number("error_scale", 1.0, 0)
        source = CacheSource(
            "", options.text("alignment"), options.text("state_tying"), options.text("allophones")
        )
        options.refuse_unread(harmless=("sprint_opts",))
        self.alignments = AlignmentCache(source) if source.alignment else None
        self._is_softmax = is_softmax

    def outputs(self, head: Array) -> Array:
        """Returns the layer's output [T, C]; probabilities are floored, as RASR takes their log."""
        return np.maximum(np.exp(log_softmax(head)), TINY) if self._is_softmax else head

    def scores(self, head: Array, log_prior: Array | None) -> Array:
        """Returns log scores [T, C] for lattices."""
        scores = log_softmax(head) if self._is_softmax else head
        if not self.prior_scale:
            return scores
        if log_prior is None:
            raise ConfigError(
                "`prior_scale` in `loss_opts` needs a prior. Start from one of our checkpoints, "
                "or set `prior_file`."
            )
        return scores - np.float32(self.prior_scale) * log_prior

    def gradient(self, head: Array, verdict: Verdict, labels: Array | None) -> Array:
        """Returns the gradient at `head` [T, C], smoothed with cross-entropy on `labels`."""
        gradient = self._error_scale * verdict.gradient.astype(np.float64)
        if not self._is_softmax:
            if verdict.of == "logits":
                raise ConfigError("RASR pairs its error with a softmax, but the output has none.")
            return gradient
        posteriors = self.outputs(head)
        if verdict.of == "outputs":
            gradient = gradient * posteriors
        if verdict.of != "logits":
            gradient = gradient - posteriors * gradient.sum(axis=1, keepdims=True)
        if self.ce_smoothing and labels is not None:
            gradient += self.ce_smoothing * (posteriors - _dense(labels, head.shape[1]) - gradient)
        return np.asarray(gradient)

    def cross_entropy(self, head: Array, labels: Array) -> float:
        return float(-np.sum(_dense(labels, head.shape[1]) * log_softmax(head)))


def frame_errors(head: Array, labels: Array) -> int:
    return int(np.sum(head.argmax(1) != (labels if labels.ndim == 1 else labels.argmax(1))))


def _dense(labels: Array, classes: int) -> Array:
    return labels if labels.ndim == 2 else np.asarray(labels[:, None] == np.arange(classes))
