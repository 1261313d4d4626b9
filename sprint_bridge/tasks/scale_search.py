"""Finds the scales with the fewest word errors, by decoding stored log posteriors many times."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sprint_bridge.rasr.processes import Job, run_jobs
from sprint_bridge.tasks.word_errors import ErrorCounts, wer

_LM_FACTORS = (0.35, 0.5, 0.7, 1.4, 2.0)
_CANDIDATES = {"prior": (0.0, 0.2, 0.4, 0.6, 0.8, 1.0), "transition": (0.02, 0.1, 0.3, 1.0)}
_ROUNDS = 2


@dataclass(frozen=True)
class Trial:
    """One decoding, with its scales by the names `lm`, `prior` and `transition`."""

    scales: dict[str, float]
    counts: ErrorCounts


@dataclass(frozen=True)
class Tuning:
    """All trials in their order, and the full name of each scale in RASR's config."""

    trials: list[Trial]
    keys: Mapping[str, str]

    @property
    def best(self) -> Trial:
        """Of equals, the one tried first, which is nearest to the scales at the start."""
        return min(self.trials, key=lambda trial: trial.counts.errors)


class ScaleSearch:
    """Runs `job` with other values for `keys`. Its logs get the scales as part of their name."""

    def __init__(
        self,
        job: Job,
        keys: Mapping[str, str],
        at_once: int,
        on_output: Callable[[bytes], None] | None = None,
    ) -> None:
        self._job, self._at_once, self._on_output = job, at_once, on_output
        self._tuning = Tuning([], keys)

    def descend(self, start: dict[str, float]) -> Tuning:
        """Varies one scale at a time, each from the best trial so far."""
        self._try([start])
        for name in list(start) * _ROUNDS:
            best = self._tuning.best.scales
            around = [float(f"{(best[name] or 1) * factor:.2g}") for factor in _LM_FACTORS]
            values = sorted(_CANDIDATES.get(name, around), key=lambda v: abs(v - best[name]))
            self._try([best | {name: value} for value in values])
        return self._tuning

    def grid(self, values: Mapping[str, Sequence[float]]) -> Tuning:
        rows = itertools.product(*values.values())
        self._try([dict(zip(values, row, strict=True)) for row in dict.fromkeys(rows)])
        return self._tuning

    def _try(self, settings: Sequence[dict[str, float]]) -> None:
        tried = [trial.scales for trial in self._tuning.trials]
        new = [scales for scales in settings if scales not in tried]
        jobs = [self._job_for(scales) for scales in new]
        run_jobs(jobs, self._at_once, self._on_output)
        for scales, job in zip(new, jobs, strict=True):
            self._tuning.trials.append(Trial(scales, wer(job.log).total))

    def _job_for(self, scales: dict[str, float]) -> Job:
        arguments = [f"--.{self._tuning.keys[name]}={value}" for name, value in scales.items()]
        ending = "".join(f".{name}-{value}" for name, value in scales.items())
        log = Path(f"{self._job.log.with_suffix('')}{ending}.log")
        return Job([*self._job.command, *arguments], self._job.folder, log)
