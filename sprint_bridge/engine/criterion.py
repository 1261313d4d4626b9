"""Criteria that are computed outside the network: the interface, and its implementations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.data.segment import Segment
from sprint_bridge.engine.sprint_loss import ExternalGradient, SprintLoss, cross_entropy
from sprint_bridge.errors import ConfigError, SegmentError
from sprint_bridge.kernels.full_sum import Automaton

# Waits for the gradient of each row. None stands for a row that the criterion has discarded.
AwaitedGradients: TypeAlias = Callable[[], Sequence[ExternalGradient | None]]
# Starts on each row's logits [T, C], to give an `ExternalStep` their losses and gradients.
ExternalCriterion: TypeAlias = Callable[[Sequence[Segment], Sequence[Array]], AwaitedGradients]


class CriterionPool(Protocol):
    """RASR children that know the corpus; `rasr/pool.py` starts them."""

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


@dataclass
class HostCriterion:
    """The criterion of the RASR that hosts us, for one segment.

    RASR fetches `logits` in one callback, and gives its `gradient` in a later one.
    """

    segment: Segment
    logits: Array | None = None
    gradient: ExternalGradient | None = None

    def submit(self, rows: Sequence[Segment], logits: Sequence[Array]) -> AwaitedGradients:
        (self.logits,) = logits
        if len(self.logits) != self.segment.frames:
            raise SegmentError(
                f"{self.segment.title} has {self.segment.frames} frames, for which the network "
                f"gives {len(self.logits)} outputs. RASR's criteria need one output a frame; "
                "upsample."
            )
        return lambda: [self.gradient]


def cross_entropy_criterion(rows: Sequence[Segment], logits: Sequence[Array]) -> AwaitedGradients:
    """Stands in on dev data for the host's criterion, which knows only the host's segments."""
    if any("classes" not in row.targets for row in rows):
        raise ConfigError("With the loss `sprint`, `dev` needs alignments.")
    return lambda: [
        ExternalGradient(cross_entropy(values, row.targets["classes"]), np.zeros_like(values))
        for row, values in zip(rows, logits, strict=True)
    ]


def require_rasr(pool: CriterionPool | None) -> CriterionPool:
    if pool is None:
        raise ConfigError(
            "This loss needs RASR. Give `sprint_opts`, or let RASR host: `sprint` under "
            "`target-mode = criterion-by-sprint`, `fast_bw` under `action = python-control`."
        )
    return pool
