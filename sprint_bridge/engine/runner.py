"""Takes segments and batches to a learner, with whatever RASR's helpers must add to them."""

from collections.abc import Callable, Iterable

from sprint_bridge.arrays import Array
from sprint_bridge.config.data import DataSettings
from sprint_bridge.data.batching import Batch, Batcher
from sprint_bridge.data.segment import Segment
from sprint_bridge.data.targets import TOO_LONG_TRANSCRIPT
from sprint_bridge.engine.criterion import Helpers, Verdict
from sprint_bridge.engine.learner import Learner, PendingBatch
from sprint_bridge.engine.scores import Scoreboard
from sprint_bridge.errors import ConfigError, SegmentError
from sprint_bridge.log import log

# Overlapping batches are all finished this often, so that a checkpoint has a clean place.
_OVERLAPPED_BATCHES = 8
_WARNINGS_PER_REASON = 3


class Runner:
    def __init__(
        self,
        learner: Learner,
        data: DataSettings,
        helpers: Helpers | None,
        log_prior: Array | None,
        overlaps: bool,
    ) -> None:
        self.learner, self.log_prior = learner, log_prior
        self._data, self._helpers, self._overlaps = data, helpers, overlaps
        self._in_flight: list[Callable[[], None]] = []

    @property
    def is_settled(self) -> bool:
        return not self._in_flight

    def prepared(self, segment: Segment, board: Scoreboard) -> Segment | None:
        """Returns None for a segment that is skipped and counted."""
        try:
            return self.learner.prepare(segment)
        except SegmentError as error:
            if error.reason != TOO_LONG_TRANSCRIPT and not self._data.skip_bad_segments:
                raise
            board.skips[error.reason] += 1
            report = log.warning if board.skips[error.reason] <= _WARNINGS_PER_REASON else log.debug
            report("%s Skipping it.", error)
            return None

    def train(self, batch: Batch, board: Scoreboard) -> None:
        batch = self._with_automata(batch)
        if self.learner.criterion is None:
            self.learner.train(batch, board)
            return
        is_last = (self.learner.step + len(self._in_flight) + 1) % _OVERLAPPED_BATCHES == 0
        if pending := self.learner.open(batch, board, training=True):
            self._in_flight.append(self._submitted(pending, board))
        self.settle(leave=int(self._overlaps and not is_last))

    def settle(self, leave: int = 0) -> None:
        while len(self._in_flight) > leave:
            self._in_flight.pop(0)()

    def evaluate(self, segments: Iterable[Segment], board: Scoreboard) -> None:
        batcher = Batcher(self._data.eval_batches, self.learner.layout)
        for segment in segments:
            if prepared := self.prepared(segment, board):
                batcher.add(prepared, board.skips)
            self._evaluate_ready(batcher, board)
        batcher.flush()
        self._evaluate_ready(batcher, board)

    def _evaluate_ready(self, batcher: Batcher, board: Scoreboard) -> None:
        while batcher.has_batch():
            batch, criterion = self._with_automata(batcher.pop()), self.learner.criterion
            if criterion is None:
                self.learner.evaluate(batch, board)
            elif (pending := self.learner.open(batch, board, training=False)) is None:
                continue
            elif self._helpers is not None:
                self._submitted(pending, board)()
            else:
                # The host judges only its own segments, so cross-entropy stands in.
                if any("classes" not in row.targets for row in batch):
                    raise ConfigError("With the loss `sprint`, `dev` needs alignments.")
                verdicts = [
                    Verdict(criterion.cross_entropy(head, row.targets["classes"]), head * 0)
                    for row, head in zip(batch, pending.heads, strict=True)
                ]
                self.learner.close(pending, verdicts, board)

    def _submitted(self, pending: PendingBatch, board: Scoreboard) -> Callable[[], None]:
        assert self.learner.criterion is not None
        scores = [self.learner.criterion.scores(head, self.log_prior) for head in pending.heads]
        answers = self._required_helpers().submit(pending.rows, scores)

        def finish() -> None:
            self.learner.close(
                pending, [answer and Verdict(*answer) for answer in answers()], board
            )

        return finish

    def _with_automata(self, batch: Batch) -> Batch:
        if not self.learner.needs_automata or all(row.automaton for row in batch):
            return batch
        automata = self._required_helpers().automata([row.name or "" for row in batch])
        return [row.replace(automaton=found) for row, found in zip(batch, automata, strict=True)]

    def _required_helpers(self) -> Helpers:
        if self._helpers is None:
            raise ConfigError(
                "This loss needs RASR. Give `sprint_opts`, or let RASR host: `sprint` under "
                "`target-mode = criterion-by-sprint`, `fast_bw` under `action = python-control`."
            )
        return self._helpers
