"""Scores, errors and best labels, segment by segment."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Levenshtein

from sprint_bridge.nn.data.dataset import Dataset
from sprint_bridge.nn.data.transcript_graph import transcript_graph
from sprint_bridge.nn.engine.sprint_loss import frame_errors
from sprint_bridge.nn.kernels.full_sum import full_sum
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.nn.scoring.scored_data import ScoredData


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


def evaluate(model: AcousticModel, data: Dataset) -> Evaluation:
    """Returns cross-entropy and frame error; for a CTC model, its loss and label error."""
    scored = ScoredData(model, data, "Evaluating")
    scores = []
    for segment, values, labels in scored.with_references():
        if model.blank is not None:
            words = [[labels.tolist()]] if len(labels) else []
            graph = transcript_graph(words, model.blank, is_ctc=True)
            loss = full_sum(graph.automaton, values)[0]
            errors = Levenshtein.distance(labels.tolist(), model.best_classes(values).tolist())
        else:
            picked = labels * values if labels.ndim == 2 else values[np.arange(len(values)), labels]
            loss = -picked.sum(dtype=np.float64)
            errors = frame_errors(values, labels)
        scores.append(Score(segment.name or "", len(labels), float(loss), errors))
    sums = (sum(getattr(score, key) for score in scores) for key in ("count", "loss", "errors"))
    return Evaluation(Score("total", *sums), scores)


def classify(model: AcousticModel, data: Dataset) -> Iterator[tuple[str, list[str]]]:
    """Yields each segment's name and best labels."""
    for segment, values in ScoredData(model, data, "Classifying").outputs(as_log=False):
        yield segment.name or "", [model.labels[label] for label in model.best_classes(values)]
