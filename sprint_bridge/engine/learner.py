"""One network with its optimiser: it takes batches, and no update goes ahead unchecked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sprint_bridge.arrays import Array, Weights
from sprint_bridge.backends.tensorflow.network import Network
from sprint_bridge.config.settings import Settings
from sprint_bridge.data.batching import Batch, collate, idle_row
from sprint_bridge.data.frontend import apply_frontend
from sprint_bridge.data.segment import Segment
from sprint_bridge.data.targets import TargetMaker
from sprint_bridge.engine.criterion import Criterion, Verdict, frame_errors
from sprint_bridge.engine.demands import batch_layout, needs_automata
from sprint_bridge.engine.optimizer import Optimizer
from sprint_bridge.engine.scores import Scoreboard
from sprint_bridge.engine.step import Arrays, OpenStep, Stepper, StepResult
from sprint_bridge.engine.team import Team
from sprint_bridge.errors import ConfigError, TrainingError, some_of
from sprint_bridge.graph.graph import Graph
from sprint_bridge.kernels.full_sum import Automaton
from sprint_bridge.log import log

_FIRST_LOSS_SCALE, _LEAST_LOSS_SCALE, _STEPS_BETWEEN_DOUBLINGS = 256.0, 2.0**-12, 2000
_NO_PATH = Automaton(np.zeros((3, 0), np.int32), np.zeros(0, np.float32))


@dataclass(frozen=True)
class PendingBatch:
    """A batch whose loss RASR is computing. `heads` holds each row's [T, C]."""

    rows: Batch
    heads: list[Array]
    step: OpenStep
    training: bool


class Learner:
    def __init__(self, settings: Settings, graph: Graph, team: Team, speakers: list[str]) -> None:
        self._data, self._seed, self._team = settings.data, settings.seed, team
        self._transform = settings.transform
        with team.scope():
            self.network = Network(graph, team.placement.compute, True, settings.seed)
        self.layout, self.needs_automata = batch_layout(self.network), needs_automata(self.network)
        self.optimizer = Optimizer(settings.update, self.network, team)
        self.stepper = Stepper(self.network, team, self.optimizer)
        self.rate, self.epoch, self.step = 0.0, 0, 0
        self._loss_scale = _FIRST_LOSS_SCALE if self.stepper.scales_loss else 1.0
        shared = speakers if team.membership.count == 1 else None
        self._make_targets = TargetMaker(
            self.layout.needs, graph.vocabularies, shared, self._data.subsample_alignment
        )
        self.criterion: Criterion | None = None
        for node in self.network.nodes:
            if node.loss and node.loss.kind == "sprint":
                is_softmax = self.network.sample(node.name).logits is not None
                self.criterion = Criterion(node.loss.options, node.name, is_softmax)
                self._external = (node.name, node.loss)
        if self.criterion and team.replicas > 1:
            raise ConfigError("The loss `sprint` trains on one device and worker. Change `device`.")

    def state(self) -> Weights:
        """Returns what a checkpoint needs besides the weights to go on as if unbroken."""
        scale = {"loss_scale": np.array([self._loss_scale])} if self.stepper.scales_loss else {}
        return self.optimizer.state() | scale

    def restore(self, state: Weights) -> bool:
        """Returns whether the optimiser's state fitted."""
        if self.stepper.scales_loss and "loss_scale" in state:
            self._loss_scale = float(state["loss_scale"][0])
        return self.optimizer.restore(state)

    def prepare(self, segment: Segment) -> Segment:
        graph = self.network.graph
        segment = apply_frontend(segment, graph.frontend, self._transform, graph.input_dim)
        if self.layout.whole_segments or not self._data.train_batches.chunking:
            self.network.check_length(segment.frames, segment.title)
        return self.with_targets(segment)

    def with_targets(self, segment: Segment) -> Segment:
        alignments = self.criterion and self.criterion.alignments
        if alignments and segment.name and not segment.targets:
            segment = segment.replace(targets=alignments.targets(segment.name))
        return self._make_targets(segment)

    def train(self, batch: Batch, board: Scoreboard) -> None:
        """Takes one step. An empty batch keeps this worker in step with the others."""
        while True:
            shards = [
                batch[i :: self._team.local_replicas] for i in range(self._team.local_replicas)
            ]
            arrays = [self._arrays(shard) for shard in shards]
            factors = self.optimizer.factors(self.rate, self.step)
            result = self.stepper.train(arrays, self._step_seed(), self._loss_scale, factors)
            if result.non_finite_rows:
                batch = self._without_non_finite(batch, shards, result, board)
                if batch or self._team.membership.count > 1:
                    continue
            elif not result.gradients_finite and self._lower_loss_scale():
                continue
            elif not result.gradients_finite:
                self._reject(batch, "gradient", board)
            else:
                self._end_step()
                self._count(shards, result, board)
            return

    def evaluate(self, batch: Batch, board: Scoreboard) -> None:
        result = self.stepper.evaluate(self._arrays(batch))
        if not result.non_finite_rows:
            self._count([batch], result, board)
            return
        if rest := self._without_non_finite(batch, [batch], result, board):
            self.evaluate(rest, board)

    def open(self, batch: Batch, board: Scoreboard, training: bool) -> PendingBatch | None:
        """Runs the forward pass for a criterion that RASR computes."""
        step = self.stepper.open(self._arrays(batch), self._step_seed(), self._loss_scale, training)
        heads = [
            outputs[:length] for outputs, length in zip(step.outputs, step.lengths, strict=True)
        ]
        if not all(np.isfinite(head).all() for head in heads):
            self._reject(batch, "output", board)
            return None
        return PendingBatch(batch, heads, step, training)

    def close(
        self, pending: PendingBatch, verdicts: Sequence[Verdict | None], board: Scoreboard
    ) -> None:
        """Applies RASR's verdicts; None stands for a segment that it discarded."""
        assert self.criterion is not None
        gradient, sums = np.zeros_like(pending.step.outputs), np.zeros(3)
        for slot, row, head, verdict in zip(
            gradient, pending.rows, pending.heads, verdicts, strict=True
        ):
            if verdict is None:
                board.skips["discarded by RASR"] += 1
            elif not (np.isfinite(verdict.loss) and np.isfinite(verdict.gradient).all()):
                self._reject([row], "loss", board)
            else:
                labels = row.targets.get("classes")
                slot[: len(head)] = self.criterion.gradient(head, verdict, labels)
                frames = len(head) if row.weights is None else row.weights.sum()
                sums += [
                    verdict.loss,
                    frames,
                    np.nan if labels is None else frame_errors(head, labels),
                ]
        if not sums[1]:
            return
        name, loss = self._external
        result = pending.step.close(
            gradient * np.float32(loss.scale / (sums[1] if loss.normalised else 1)),
            self.optimizer.factors(self.rate, self.step),
        )
        if result.non_finite_rows or not result.gradients_finite:
            if result.non_finite_rows or not self._lower_loss_scale():
                self._reject(pending.rows, "gradient", board)
            else:
                board.skips["float16 overflow"] += len(pending.rows)
            return
        result.sums[name] = sums[~np.isnan(sums)]
        if pending.training:
            self._end_step()
        self._count([pending.rows], result, board)

    def _step_seed(self) -> Array:
        return np.array([self._seed * 2**20 + self.epoch << 8, self.step], np.int64)

    def _arrays(self, rows: Batch) -> Arrays:
        if rows:
            return collate(rows, self.layout)
        row = idle_row(self.layout, self.network.graph.input_dim)
        arrays = collate(
            [row.replace(automaton=_NO_PATH if self.needs_automata else None)], self.layout
        )
        return {key: array * (not key.endswith(":lengths")) for key, array in arrays.items()}

    def _rows_where(self, shards: Sequence[Batch], flags: Sequence[Array]) -> Batch:
        return [
            row
            for shard, shard_flags in zip(shards, flags, strict=True)
            for index, row in enumerate(shard)
            if shard_flags[0 if self.layout.joins_frames else index]
        ]

    def _without_non_finite(
        self, batch: Batch, shards: Sequence[Batch], result: StepResult, board: Scoreboard
    ) -> Batch:
        """Rejects the rows whose loss is not finite, and returns the others."""
        bad = self._rows_where(shards, [~np.isfinite(losses) for losses in result.row_losses])
        self._reject(bad, "loss", board)
        return [row for row in batch if not any(row is other for other in bad)]

    def _lower_loss_scale(self) -> bool:
        can_lower = self.stepper.scales_loss and self._loss_scale > _LEAST_LOSS_SCALE
        self._loss_scale /= 2 if can_lower else 1
        return can_lower

    def _reject(self, rows: Batch, what: str, board: Scoreboard) -> None:
        names = some_of((row.name for row in rows), 20) or "another worker's segments"
        problem = f"The {what} is not finite in epoch {self.epoch}, step {self.step}, for {names}."
        if not self._data.skip_non_finite:
            raise TrainingError(
                f"{problem} No weight was changed by it, and the last checkpoint is good. Lower "
                '`learning_rate`, set `gradient_clip`, or set `on_bad_segment = "skip"`.'
            )
        log.warning("%s Skipping.", problem)
        board.skips[f"non-finite {what}"] += len(rows)

    def _end_step(self) -> None:
        self.optimizer.count(self.step)
        self.step += 1
        if self.stepper.scales_loss and self.step % _STEPS_BETWEEN_DOUBLINGS == 0:
            self._loss_scale *= 2

    def _count(self, shards: Sequence[Batch], result: StepResult, board: Scoreboard) -> None:
        board.add(result.sums, result.posterior_sum, result.frames)
        for row in self._rows_where(shards, [~usable for usable in result.usable_rows]):
            log.debug("%s has no path through its automaton.", row.title)
            board.skips["no path through the automaton"] += 1
