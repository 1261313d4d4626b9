"""The segments that a command scores, and what becomes of bad ones."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from sprint_bridge.nn.config.network import Stream
from sprint_bridge.nn.data.dataset import Dataset
from sprint_bridge.nn.data.opening import segments_of
from sprint_bridge.nn.data.preprocessing import preprocessed
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.targets import TargetMaker, TargetNeed
from sprint_bridge.nn.graph.demands import appended_inputs
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import DataError, SegmentError
from sprint_bridge.util.log import log

_WARNINGS_PER_REASON = 3


class ScoredData:
    """One pass over a dataset with a model. Under `on_bad_segment`, bad segments are counted."""

    def __init__(self, model: AcousticModel, dataset: Dataset, title: str) -> None:
        model.settings.refuse_idle("prior_scale", "here, as only a search applies the prior")
        self._dataset = dataset
        self._title = title
        self._model = model
        self._may_skip = model.settings.task.skip_bad_segments
        self._key = model.target or "classes"
        self._targets = TargetMaker([], model.graph.vocabularies, None, subsample=True)
        self._skips = Counter[str]()
        self._count = 0

    def outputs(
        self, as_log: bool, max_frames: float = math.inf
    ) -> Iterator[tuple[Segment, Array]]:
        """Yields each segment with the layer's outputs [T', C]. T' may be `max_frames` at most."""
        yield from self._model.scorer.stream(self._segments(max_frames), as_log)
        self._report()

    def with_references(self) -> Iterator[tuple[Segment, Array, Array]]:
        """Yields each segment with its log posteriors [T', C] and its reference."""
        for segment, values in self._model.scorer.stream(self._segments(), as_log=True):
            with self._skipping():
                yield segment, values, self._reference(segment, len(values))
        self._report()

    def references(self) -> Iterator[tuple[int, Array]]:
        """Yields each segment's number of output frames and its reference, without scoring."""
        for segment in self._segments():
            with self._skipping():
                given = segment.targets.get(self._key)
                is_by_frame = given is not None and given.ndim > 0 and self._model.blank is None
                frames = len(segment.targets[self._key]) if is_by_frame else segment.frames
                yield frames, self._reference(segment, frames)
        self._report()

    def _reference(self, segment: Segment, frames: int) -> Array:
        """Returns checked labels [N], or weights [N, C], for a segment with `frames` outputs."""
        blank = self._model.blank
        stream = Stream(self._model.classes if blank is None else self._model.classes - 1, True)
        stride = max(round(segment.frames / max(frames, 1)), 1)
        need = TargetNeed(self._key, stream, lambda _: frames, stride, blank is not None)
        if transform := self._model.settings.transform:  # It may change the labels too.
            graph = self._model.graph
            segment = appended_inputs(self._model.settings, self._model.computation).split(segment)
            segment = preprocessed(segment, graph.preprocessing, transform, graph.input_dim)
        try:
            labels = self._targets.target(segment, need)
        except SegmentError as error:
            if error.reason != "target missing":
                raise
            advice = "--corpus" if self._key != "classes" else "--alignment and --state-tying"
            raise SegmentError(
                f"{segment.title} has no `{self._key}`. With a cache, give {advice}.", error.reason
            ) from None
        assert labels is not None
        if blank is not None:  # Targets count the classes without it.
            labels = labels + (labels >= blank)
        return np.full(frames, labels) if labels.ndim == 0 else labels

    def _segments(self, max_frames: float = math.inf) -> Iterator[Segment]:
        """Finds what is wrong with a segment before it joins others in a batch."""
        computation = self._model.computation
        for segment in segments_of(self._dataset, self._title):
            self._count += 1
            with self._skipping():
                for key in computation.inputs:
                    segment.check_not_missing(key)
                checked = segment.checked()
                frames = computation.output_frames(computation.graph.output, segment.frames)
                if frames > max_frames:
                    raise SegmentError(
                        f"{segment.title} gives more than the limit of {max_frames:.0f} frames "
                        "that a cache entry holds of these outputs. Split it, or write HDF.",
                        "too long",
                    )
                yield checked

    @contextlib.contextmanager
    def _skipping(self) -> Iterator[None]:
        try:
            yield
        except SegmentError as error:
            if not self._may_skip:
                raise
            self._skips[error.reason] += 1
            if self._skips[error.reason] <= _WARNINGS_PER_REASON:
                log.warning("%s Skipping it.", error)

    def _report(self) -> None:
        counts = ", ".join(f"{count} ({reason})" for reason, count in self._skips.items())
        if self._skips.total() == self._count:
            raise DataError(f"Every segment was skipped: {counts}.")
        if self._skips:
            log.warning("Skipped, of %d segments: %s.", self._count, counts)
