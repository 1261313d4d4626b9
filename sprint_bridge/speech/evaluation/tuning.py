"""Finds the scales with the fewest word errors, whichever search counts them."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from sprint_bridge.speech.evaluation.word_errors import ErrorCounts

# Decodes once for each of several settings, which it may do side by side.
CountErrors: TypeAlias = Callable[[list[dict[str, float]]], list[ErrorCounts]]

_LM_FACTORS = (0.35, 0.5, 0.7, 1.4, 2.0)
_PENALTY_STEPS = (-2.0, -1.0, 1.0, 2.0, 4.0)  # in units of the LM scale
_FIXED_VALUES = {"prior": (0.0, 0.2, 0.4, 0.6, 0.8, 1.0), "transition": (0.02, 0.1, 0.3, 1.0)}
_OOV_COST_STEPS = (-3.0, -1.5, 1.5, 3.0)
_ROUNDS = 2


@dataclass(frozen=True)
class Trial:
    """One decoding, with its scales by the names `lm`, `prior`, `word_penalty` and `transition`."""

    scales: dict[str, float]
    counts: ErrorCounts


@dataclass(frozen=True)
class Tuning:
    """All trials in their order, and for a RASR config the full key of each scale."""

    trials: list[Trial]
    keys: Mapping[str, str] = field(default_factory=dict)

    @property
    def best(self) -> Trial:
        """Of equals, the one tried first, which is nearest to the scales at the start."""
        return min(self.trials, key=lambda trial: trial.counts.errors)


def descend(count_errors: CountErrors, start: Mapping[str, float]) -> Tuning:
    """Varies one of the scales in `start` at a time, each from the best trial so far."""
    trials = _trials(count_errors, [dict(start)])
    for name in list(start) * _ROUNDS:
        best = Tuning(trials).best.scales
        tried = [trial.scales for trial in trials]
        settings = [best | {name: value} for value in _candidates(name, best)]
        trials += _trials(count_errors, [scales for scales in settings if scales not in tried])
    return Tuning(trials)


def grid(count_errors: CountErrors, values: Mapping[str, Sequence[float]]) -> Tuning:
    """Tries all combinations."""
    rows = dict.fromkeys(itertools.product(*values.values()))
    return Tuning(_trials(count_errors, [dict(zip(values, row, strict=True)) for row in rows]))


def _candidates(name: str, best: Mapping[str, float]) -> list[float]:
    """Returns the values to try for one scale, the nearest first."""
    if name == "lm":
        values = [(best[name] or 1) * factor for factor in _LM_FACTORS]
    elif name == "word_penalty":
        values = [best[name] + (best.get("lm") or 1) * step for step in _PENALTY_STEPS]
    elif name == "oov_cost":
        values = [best[name] + step for step in _OOV_COST_STEPS]
    else:
        values = list(_FIXED_VALUES[name])
    rounded = dict.fromkeys(float(f"{value:.2g}") for value in values)
    return sorted(rounded, key=lambda value: abs(value - best[name]))


def _trials(count_errors: CountErrors, settings: list[dict[str, float]]) -> list[Trial]:
    counts = count_errors(settings) if settings else []
    return [Trial(*pair) for pair in zip(settings, counts, strict=True)]
