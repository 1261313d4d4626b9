"""The numbers that steer the search."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from sprint_bridge.util.errors import ConfigError


@dataclass(frozen=True)
class Scales:
    """The weights of the language model and the prior, and what each word costs besides."""

    lm: float = 1.0
    prior: float = 0.0
    word_penalty: float = 0.0

    def __post_init__(self) -> None:
        if not (
            0 <= self.lm <= 1e4 and math.isfinite(self.prior) and abs(self.word_penalty) <= 1e6
        ):
            raise ConfigError(f"Scales must be finite, and the LM's not negative, but got {self}.")


class ScaleShift(NamedTuple):
    """How one set of scales follows from another, so that a user's edit of that changes both."""

    lm_factor: float = 1.0
    prior: float = 0.0
    word_penalty: float = 0.0

    @classmethod
    def between(cls, old: Scales, new: Scales) -> "ScaleShift":
        shift = (new.lm / old.lm, new.prior - old.prior, new.word_penalty - old.word_penalty)
        return cls(*(round(value, 12) for value in shift))

    def applied(self, scales: Scales) -> Scales:
        return Scales(
            scales.lm * self.lm_factor,
            scales.prior + self.prior,
            scales.word_penalty + self.word_penalty,
        )


@dataclass(frozen=True)
class Beam:
    """A frame keeps at most `size` hypotheses, whose costs are within `threshold` of the best."""

    threshold: float
    size: int

    def __post_init__(self) -> None:
        if not (self.threshold > 0 and 0 < self.size < 2**31):
            raise ConfigError(f"The beam's threshold and size must be positive, but got {self}.")

    def threshold_at(self, word_penalty: float) -> float:
        """A word pays its penalty in one frame. One that filled the beam would prune all words."""
        return max(self.threshold, abs(word_penalty) + self.threshold / 2)

    def with_new_default(self, old: "Beam", new: "Beam") -> "Beam":
        """Returns `new`, but for the values that a user has changed from `old`."""
        return Beam(
            new.threshold if self.threshold == old.threshold else self.threshold,
            new.size if self.size == old.size else self.size,
        )


# For a pretrained CTC model that is given words, and has no dev set.
IMPORTED_SCALES = Scales(lm=0.5, word_penalty=0.0)
# For one that spells freely.
FREE_BEAM = Beam(threshold=10, size=100)
