"""How a layer's number of frames follows from the input's, so that it is known without running."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np


@dataclass(frozen=True)
class LengthRule:
    """Maps n frames to (min(n, max_frames) * factor + offset) // divisor, and at least to 0."""

    factor: int = 1
    offset: int = 0
    divisor: int = 1
    max_frames: int | None = None

    @classmethod
    def strided(cls, stride: int, lost: int = 0, max_frames: int | None = None) -> "LengthRule":
        """Returns the rule for taking every `stride`-th frame, once `lost` frames are gone."""
        return cls(1, stride - 1 - lost, stride, max_frames)

    def __call__(self, frames: Any, library: Any = np) -> Any:
        """`library` is NumPy or TensorFlow, whichever `frames` belongs to."""
        if self.max_frames is not None:
            frames = library.minimum(frames, self.max_frames)
        return library.maximum((frames * self.factor + self.offset) // self.divisor, 0)


@dataclass(frozen=True)
class Timing:
    """The length rules on the way from the input to a layer."""

    rules: tuple[LengthRule, ...] = ()

    @property
    def stride(self) -> Fraction:
        """Input frames for each of the layer's."""
        return math.prod((Fraction(r.divisor, r.factor) for r in self.rules), start=Fraction(1))

    def then(self, rule: LengthRule) -> "Timing":
        return self if rule == LengthRule() else Timing((*self.rules, rule))

    def frames(self, input_frames: Any, library: Any = np) -> Any:
        for rule in self.rules:
            input_frames = rule(input_frames, library)
        return input_frames

    def matches(self, other: "Timing") -> bool:
        """Whether both give equal lengths, unless the input is too short for one of them."""
        return _simplified(self.rules) == _simplified(other.rules)


def _simplified(rules: tuple[LengthRule, ...]) -> list[LengthRule]:
    """Joins neighbours wherever one rule says the same exactly."""
    result: list[LengthRule] = []
    for rule in rules:
        while True:
            common = math.gcd(rule.factor, rule.divisor)
            rule = LengthRule(
                rule.factor // common,
                rule.offset // common,
                rule.divisor // common,
                rule.max_frames,
            )
            if not result or rule.max_frames is not None:
                break
            last = result.pop()
            if last.divisor > 1 and rule.factor > 1:
                # They stay apart, and the whole frames of the offset move to the later one.
                whole, rest = divmod(last.offset, last.divisor)
                result.append(replace(last, offset=rest))
                rule = replace(rule, offset=rule.offset + whole * rule.factor)
                break
            offset = last.offset * rule.factor + rule.offset * last.divisor
            rule = LengthRule(
                last.factor * rule.factor, offset, last.divisor * rule.divisor, last.max_frames
            )
        if rule != LengthRule():
            result.append(rule)
    return result
