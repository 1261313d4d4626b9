"""Training in lock-step with a host that computes the criterion."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from typing_extensions import override

from sprint_bridge.arrays import Array
from sprint_bridge.data.buffer import Arrival, Cursor, Item
from sprint_bridge.data.chunking import cut
from sprint_bridge.engine.criterion import HostCriterion
from sprint_bridge.engine.external_step import ExternalStep
from sprint_bridge.engine.metrics import Metrics
from sprint_bridge.engine.sprint_loss import ExternalGradient
from sprint_bridge.engine.trainer import Trainer
from sprint_bridge.errors import ConfigError


class LockStepTrainer(Trainer):
    """Takes one step a segment, on the host's thread: `begin` starts it, and `finish` ends it."""

    _step: ExternalStep
    _criterion: HostCriterion | None = None

    @property
    @override
    def needs_whole_segments(self) -> bool:
        return self._model.uses_context  # RASR's own frame-wise criteria take frames in any order.

    def begin(self, arrival: Arrival, as_scores: bool) -> Array | None:
        """Returns outputs [T, C], or log scores for lattices. None if the segment is skipped."""
        self.finish(None)  # RASR moves on without a word from a lattice that it cannot use.
        self._save_if_asked(self._vote(has_data=True))
        with self._report.busy():
            self._criterion = self._forward(arrival)
        self._cursor = arrival.cursor
        if self._criterion is None or (logits := self._criterion.logits) is None:
            return None
        return self._step.loss.scores(logits) if as_scores else self._step.loss.outputs(logits)

    def finish(self, gradient: ExternalGradient | None, name: str | None = None) -> None:
        """`name` is for a host that names a segment only after it has been scored."""
        criterion = self._criterion
        self._criterion = None
        if criterion is None:
            return
        if gradient is not None:
            if name is not None and criterion.segment.name is None:
                named = self._preparation.with_targets(criterion.segment.replace(name=name))
                gradient = replace(gradient, labels=named.targets.get("classes"))
            criterion.gradient = gradient
        with self._report.busy(), self._changing_weights():
            self._step.settle()
        self._report.show(self._cursor, self._metrics["train"])

    @override
    def consume(self, item: Item) -> None:
        self.finish(None)
        super().consume(item)

    @override
    def _begin_epoch(self, cursor: Cursor, state: Mapping[str, Any]) -> None:
        if not isinstance(self._model.step, ExternalStep):
            raise ConfigError(
                'RASR computes the criterion in this mode, but no layer has the loss "sprint". '
                "Add `loss:sprint` to `pymod-config`, or change RASR's `target-mode`."
            )
        super()._begin_epoch(cursor, state)

    def _forward(self, arrival: Arrival) -> HostCriterion | None:
        metrics = self._metrics.setdefault("dev" if arrival.held_out else "train", Metrics())
        if (segment := self._preparation.prepare(arrival.segment, metrics)) is None:
            return None
        (row,) = cut(segment, [(0, segment.frames)], (), self._step.layout.context_window)
        if not arrival.held_out and (reason := self._batcher.reason_to_skip(row)):
            metrics.skips[reason] += 1
            return None
        criterion = HostCriterion(segment)
        with self._changing_weights():
            batch = self._step.collate([row])
            self._step.begin(batch, metrics, criterion.submit, training=not arrival.held_out)
        return criterion
