"""Scores, errors and best labels, segment by segment."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.engine.sprint_loss import frame_errors
from sprint_bridge.kernels.full_sum import Automaton, full_sum
from sprint_bridge.rasr.transcripts import edit_distance
from sprint_bridge.scoring.model import AcousticModel
from sprint_bridge.tasks.inputs import Data
from sprint_bridge.tasks.scored_data import ScoredData, chosen_data


@dataclass(frozen=True)
class Score:
    """Sums over `count` frames, or for CTC over labels."""

    name: str
    count: int
    loss: float
    errors: int

    @property
    def score(self) -> float:
        return self.loss / max(self.count, 1)

    @property
    def error_rate(self) -> float:
        return self.errors / max(self.count, 1)


@dataclass(frozen=True)
class Evaluation:
    """The scores of a dataset, in all and by segment."""

    total: Score
    segments: list[Score]


def evaluate(model: AcousticModel, data: Data | None = None) -> Evaluation:
    """Returns cross-entropy and frame error; for a CTC model, its loss and label error.

    Without `data` it takes the config's `dev`, or else its `eval`.
    """
    scored = ScoredData(model, chosen_data(model, data, ("dev", "eval")), "Evaluating")
    scores = []
    for segment, values, labels in scored.with_references():
        if model.blank is not None:
            loss = full_sum(_ctc_automaton(labels, model.blank), values)[0]
            errors = edit_distance(labels.tolist(), model.best_classes(values).tolist())
        else:
            picked = labels * values if labels.ndim == 2 else values[np.arange(len(values)), labels]
            loss = -picked.sum(dtype=np.float64)
            errors = frame_errors(values, labels)
        scores.append(Score(segment.name or "", len(labels), float(loss), errors))
    sums = (sum(getattr(score, key) for score in scores) for key in ("count", "loss", "errors"))
    return Evaluation(Score("total", *sums), scores)


def classify(model: AcousticModel, data: Data) -> Iterator[tuple[str, list[str]]]:
    """Yields each segment's name and best labels."""
    for segment, values in ScoredData(model, data, "Classifying").outputs(as_log=False):
        yield segment.name or "", [model.labels[label] for label in model.best_classes(values)]


def _ctc_automaton(labels: Array, blank: int) -> Automaton:
    """State s + 1 means that the latest frame was symbol s of blank, label, blank, and so on."""
    symbols = [blank, *(symbol for label in labels.tolist() for symbol in (label, blank))]
    edges = []
    for index, symbol in enumerate(symbols):
        can_skip = index == 1 or (index > 1 and symbol != symbols[index - 2])
        for origin in (index + 1, index, *[index - 1] * can_skip):
            ends = (index + 1, *[len(symbols) + 1] * (index >= len(symbols) - 2))
            edges += [(origin, end, symbol) for end in ends]
    return Automaton(np.array(edges, np.int32).T, np.zeros(len(edges), np.float32))
