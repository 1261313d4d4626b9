"""A model's classes: their names, the best ones, and a segment's reference."""

from typing import Any

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.config.network import Stream
from sprint_bridge.data.segment import Segment
from sprint_bridge.data.targets import TargetMaker, TargetNeed
from sprint_bridge.errors import SegmentError
from sprint_bridge.scoring.scorer import Scorer

BLANK = "<blank>"


def output_layer(scorer: Scorer) -> dict[str, Any]:
    return scorer.graph.layers[scorer.graph.output]


def is_ctc(scorer: Scorer) -> bool:
    return output_layer(scorer).get("loss") == "ctc"


def label_names(scorer: Scorer) -> list[str]:
    """Returns the vocabulary's symbols, and numbers for classes that have none."""
    names = [str(index) for index in range(scorer.output_dim)]
    symbols = scorer.graph.vocabularies.get(output_layer(scorer).get("target", ""), [])
    names[: len(symbols)] = symbols[: len(names)]
    return [*names[:-1], BLANK] if is_ctc(scorer) else names


def best_labels(scorer: Scorer, outputs: Array) -> Array:
    """Returns each frame's best class, or for CTC the best path without repeats and blanks."""
    best: Array = outputs.argmax(axis=1)
    if not is_ctc(scorer):
        return best
    return np.asarray(best[(np.diff(best, prepend=-1) != 0) & (best != scorer.output_dim - 1)])


def reference_labels(scorer: Scorer, segment: Segment, frames: int) -> Array:
    """Returns checked labels [N], or weights [N, C], for a segment that gave `frames` outputs."""
    key, ctc = output_layer(scorer).get("target") or "classes", is_ctc(scorer)
    stride = max(round(segment.frames / max(frames, 1)), 1)
    need = TargetNeed(key, Stream(scorer.output_dim - ctc, True), lambda _: frames, stride, ctc)
    try:
        labels = TargetMaker([need], scorer.graph.vocabularies, None, True)(segment).targets[key]
    except SegmentError as error:
        if error.reason != "target missing":
            raise
        advice = "--corpus" if key != "classes" else "--alignment and --state-tying"
        raise SegmentError(
            f"{segment.title} has no `{key}`. With a cache, give {advice}."
        ) from None
    return np.full(frames, labels) if labels.ndim == 0 else labels
