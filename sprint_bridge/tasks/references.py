"""The classes that a model should have given for a segment."""

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.config.network import Stream
from sprint_bridge.data.segment import Segment
from sprint_bridge.data.targets import TargetMaker, TargetNeed
from sprint_bridge.errors import SegmentError
from sprint_bridge.scoring.model import AcousticModel


class References:
    """Finds what a model's output should have been, in what came with a segment."""

    def __init__(self, model: AcousticModel) -> None:
        self._key = model.target or "classes"
        self._blank = model.blank
        self._is_ctc = model.blank is not None
        self._stream = Stream(model.classes - 1 if self._is_ctc else model.classes, True)
        self._maker = TargetMaker([], model.graph.vocabularies, None, subsample=True)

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
        if self._blank is not None:  # Targets count the classes without it.
            labels = labels + (labels >= self._blank)
        return np.full(frames, labels) if labels.ndim == 0 else labels
