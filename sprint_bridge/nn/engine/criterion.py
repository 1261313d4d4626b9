"""Criteria that are computed outside the network: the interface, and its implementations."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol, TypeAlias

import numpy as np

from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.engine.sprint_loss import ExternalGradient, SprintLoss, cross_entropy
from sprint_bridge.nn.kernels.full_sum import Automaton
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError, SegmentError

# Waits for the gradient of each row. None stands for a row that the criterion has discarded.
AwaitedGradients: TypeAlias = Callable[[], Sequence[ExternalGradient | None]]
# Starts on each row's logits [T, C], to give an `ExternalStep` their losses and gradients.
ExternalCriterion: TypeAlias = Callable[[Sequence[Segment], Sequence[Array]], AwaitedGradients]


class CriterionPool(Protocol):
    """RASR children that know the corpus; `rasr/children/pool.py` starts them."""

    def automata(self, names: Sequence[str]) -> list[Automaton]: ...

    def submit(
        self, rows: Sequence[Segment], scores: Sequence[Array]
    ) -> Callable[[], list[tuple[float, Array] | None]]:
        """Starts on log scores [T, C]; the result waits for each loss and gradient."""

    def close(self) -> None: ...


def pool_criterion(
    pool: CriterionPool, loss: SprintLoss, rows: Sequence[Segment], logits: Sequence[Array]
) -> AwaitedGradients:
    """The criterion of the children that `sprint_opts` describes."""
    wait = pool.submit(rows, [loss.scores(values) for values in logits])
    return lambda: [answer and ExternalGradient(*answer) for answer in wait()]


class HostCriterion:
    """The criterion of the RASR that hosts us, for one segment at a time.

    RASR takes the outputs in one callback, and gives its answer in a later one.
    """

    def __init__(self) -> None:
        self._submitted: tuple[SprintLoss, Array] | None = None
        self._gradient: ExternalGradient | None = None
        self._name: str | None = None

    def submit(
        self,
        loss: SprintLoss,
        with_targets: Callable[[Segment], Segment],
        rows: Sequence[Segment],
        logits: Sequence[Array],
    ) -> AwaitedGradients:
        """`with_targets` finds the labels of a segment that gets its name only with the answer."""
        ((row, values),) = zip(rows, logits, strict=True)
        self._submitted = (loss, values)
        self._gradient = None

        def answers() -> list[ExternalGradient | None]:
            if self._gradient is None or self._name is None or row.name is not None:
                return [self._gradient]
            named = row.replace(name=self._name, features=row.features[: len(values)])
            return [replace(self._gradient, labels=with_targets(named).targets.get("classes"))]

        return answers

    def take_outputs(self, segment: Segment, as_scores: bool) -> Array | None:
        """Returns outputs [T, C], or log scores for lattices. None if nothing was submitted."""
        if self._submitted is None:
            return None
        loss, logits = self._submitted
        self._submitted = None
        if len(logits) != segment.frames:
            raise SegmentError(
                f"{segment.title} has {segment.frames} frames, for which the network gives "
                f"{len(logits)} outputs. RASR's criteria need one output a frame; upsample."
            )
        return loss.scores(logits) if as_scores else loss.outputs(logits)

    def answer(self, gradient: ExternalGradient | None, name: str | None) -> None:
        """Without a gradient, the segment is discarded."""
        self._gradient = gradient
        self._name = name


def cross_entropy_criterion(rows: Sequence[Segment], logits: Sequence[Array]) -> AwaitedGradients:
    """Stands in on dev data for the host's criterion, which knows only the host's segments."""
    require_alignments(rows)
    return lambda: [
        ExternalGradient(cross_entropy(values, row.targets["classes"]), np.zeros_like(values))
        for row, values in zip(rows, logits, strict=True)
    ]


def require_alignments(rows: Sequence[Segment]) -> None:
    if bare := [row for row in rows if "classes" not in row.targets]:
        raise ConfigError(
            f"With the loss `sprint`, `dev` needs alignments, and {bare[0].name!r} has none."
        )


def require_rasr(pool: CriterionPool | None) -> CriterionPool:
    if pool is None:
        raise ConfigError(
            "This loss needs RASR. Give `sprint_opts`, or let RASR host: `sprint` under "
            "`target-mode = criterion-by-sprint`, `fast_bw` under `action = python-control`."
        )
    return pool
