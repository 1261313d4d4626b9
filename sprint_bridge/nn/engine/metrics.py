"""The running totals of one pass over some data. Needs no TensorFlow."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sprint_bridge.util.arrays import Array


@dataclass
class Metrics:
    """Losses, errors and skipped segments, summed over batches."""

    sums: dict[str, Array] = field(default_factory=dict)  # by layer: loss, count, maybe errors
    posterior_sum: Array = field(default_factory=lambda: np.zeros(1))
    frames: float = 0.0
    skips: Counter[str] = field(default_factory=Counter)

    def add(self, sums: Mapping[str, Array], posterior_sum: Array, frames: float) -> None:
        for name in sums:
            values = np.asarray(sums[name], np.float64)
            known = self.sums.get(name, np.zeros_like(values))
            # Errors count only if every batch had labels to count them by.
            shared = min(len(known), len(values))
            self.sums[name] = known[:shared] + values[:shared]
        self.posterior_sum = self.posterior_sum + np.asarray(posterior_sum)
        self.frames += frames

    def scores(self, prefix: str) -> dict[str, float]:
        """Returns the learning-rate file's keys. With several losses they end in the layer."""
        scores = {}
        for name, (loss, count, *errors) in self.sums.items():
            ending = f"_{name}" if len(self.sums) > 1 else ""
            for kind, total in zip(("score", "error"), (loss, *errors), strict=False):
                scores[f"{prefix}_{kind}{ending}"] = float(total / max(count, 1e-30))
        return scores

    def listed_skips(self) -> str:
        return ", ".join(f"{count} ({reason})" for reason, count in sorted(self.skips.items()))

    def to_message(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def from_message(cls, message: dict[str, Any]) -> "Metrics":
        return replace(cls(**message), skips=Counter(message["skips"]))
