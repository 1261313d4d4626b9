"""A model's classes: their names, the best ones, and a segment's reference."""

from typing import Any

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.config.network import Stream
from sprint_bridge.data.segment import Segment
from sprint_bridge.data.targets import TargetMaker, TargetNeed
from sprint_bridge.errors import SegmentError
from sprint_bridge.graph.graph import Graph
from sprint_bridge.scoring.scorer import Scorer

BLANK = "<blank>"


def output_layer(graph: Graph) -> dict[str, Any]:
    return graph.layers[graph.output]


def is_ctc(graph: Graph) -> bool:
    return output_layer(graph).get("loss") == "ctc"


def label_names(scorer: Scorer) -> list[str]:
    """Returns the vocabulary's symbols, and numbers for classes that have none."""
    names = [str(index) for index in range(scorer.output_dim)]
    symbols = scorer.graph.vocabularies.get(output_layer(scorer.graph).get("target", ""), [])
    names[: len(symbols)] = symbols[: len(names)]
    return [*names[:-1], BLANK] if is_ctc(scorer.graph) else names


def best_labels(scorer: Scorer, outputs: Array) -> Array:
    """Returns each frame's best class, or for CTC the best path without repeats and blanks."""
    best: Array = outputs.argmax(axis=1)
    if not is_ctc(scorer.graph):
        return best
    return np.asarray(best[(np.diff(best, prepend=-1) != 0) & (best != scorer.output_dim - 1)])


class References:
    """Finds what a model's output should have been, in what came with a segment."""

    def __init__(self, graph: Graph, output_dim: int) -> None:
        self._key, self._is_ctc = output_layer(graph).get("target") or "classes", is_ctc(graph)
        self._stream = Stream(output_dim - int(self._is_ctc), True)
        self._maker = TargetMaker([], graph.vocabularies, None, subsample=True)

    def frames(self, segment: Segment) -> int:
        """Returns the number of output frames, as far as the reference tells it."""
        given = segment.targets.get(self._key)
        return segment.frames if given is None or given.ndim == 0 or self._is_ctc else len(given)

    def labels(self, segment: Segment, frames: int) -> Array:
        """Returns checked labels [N], or weights [N, C], for a segment with `frames` outputs."""
        stride = max(round(segment.frames / max(frames, 1)), 1)
        need = TargetNeed(self._key, self._stream, lambda _: frames, stride, self._is_ctc)
        try:
            labels = self._maker.target(segment, need)
        except SegmentError as error:
            if error.reason != "target missing":
                raise
            advice = "--corpus" if self._key != "classes" else "--alignment and --state-tying"
            raise SegmentError(
                f"{segment.title} has no `{self._key}`. With a cache, give {advice}.", error.reason
            ) from None
        assert labels is not None
        return np.full(frames, labels) if labels.ndim == 0 else labels
