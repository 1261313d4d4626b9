"""Training in lock-step with a host that computes the criterion, one segment at a time."""

import dataclasses

from sprint_bridge.arrays import Array
from sprint_bridge.data.buffer import Arrival
from sprint_bridge.data.chunking import cut
from sprint_bridge.engine.criterion import Criterion, Verdict
from sprint_bridge.engine.learner import PendingBatch
from sprint_bridge.engine.scores import Scoreboard
from sprint_bridge.engine.trainer import Trainer
from sprint_bridge.errors import ConfigError, SegmentError


class LockStep:
    """`begin` keeps a pending step, which `finish` applies or drops."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._pending: tuple[Arrival, PendingBatch | None] | None = None
        self._criterion()

    def begin(self, arrival: Arrival, as_scores: bool) -> Array | None:
        """Returns outputs [T, C], or log scores for lattices. None if the segment is skipped."""
        self.finish(None)  # RASR moves on without a word from a lattice that it cannot use.
        trainer, learner, board = self._trainer, self._trainer.learner, self._board(arrival)
        trainer.checkpoint_if_due()
        self._pending = (arrival, None)
        with trainer.report.busy():
            if (segment := trainer.runner.prepared(arrival.segment, board)) is None:
                return None
            trainer.is_between_steps = False
            rows = cut(segment, [(0, segment.frames)], (), learner.layout.context_window)
            if not arrival.held_out and (reason := trainer.batcher.reason_to_skip(rows[0])):
                board.skips[reason] += 1
                return None
            if (pending := learner.open(rows, board, training=not arrival.held_out)) is None:
                return None
        if len(head := pending.heads[0]) != segment.frames:
            raise SegmentError(
                f"{segment.title} has {segment.frames} frames, for which the network gives "
                f"{len(head)} outputs. RASR's criteria need one output a frame; upsample."
            )
        self._pending = (arrival, pending)
        criterion = self._criterion()
        return (
            criterion.scores(head, trainer.runner.log_prior)
            if as_scores
            else criterion.outputs(head)
        )

    def finish(self, verdict: Verdict | None, name: str | None = None) -> None:
        """`name` is for a host that names a segment only after it has been scored."""
        if self._pending is None:
            return
        trainer, (arrival, pending), self._pending = self._trainer, self._pending, None
        board = self._board(arrival)
        if pending is not None:
            if name is not None and pending.rows[0].name is None:
                named = trainer.learner.with_targets(arrival.segment.replace(name=name))
                row = pending.rows[0].replace(name=name, targets=named.targets)
                pending = dataclasses.replace(pending, rows=[row])
            with trainer.report.busy():
                trainer.learner.close(pending, [verdict], board)
        trainer.cursor, trainer.is_between_steps = arrival.cursor, True
        trainer.report.show(trainer.cursor, trainer.boards["train"])

    def _board(self, arrival: Arrival) -> Scoreboard:
        return self._trainer.boards.setdefault("dev" if arrival.held_out else "train", Scoreboard())

    def _criterion(self) -> Criterion:
        if self._trainer.learner.criterion is None:
            raise ConfigError(
                'RASR computes the criterion in this mode, but no layer has the loss "sprint". '
                "Add `loss:sprint` to `pymod-config`, or change RASR's `target-mode`."
            )
        return self._trainer.learner.criterion
