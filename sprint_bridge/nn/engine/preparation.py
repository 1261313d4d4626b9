"""Makes a segment ready for batching. Needs no TensorFlow."""

from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.label_range import LabelRange
from sprint_bridge.nn.data.preprocessing import preprocessed
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.stored import AlignmentCache
from sprint_bridge.nn.data.targets import TOO_LONG_TRANSCRIPT, TargetMaker
from sprint_bridge.nn.engine.metrics import Metrics
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.demands import appended_inputs, batch_layout
from sprint_bridge.util.errors import SegmentError
from sprint_bridge.util.log import log

_WARNINGS_PER_REASON = 3


class Preparation:
    """Checks segments, applies the front end, and makes the targets that a network needs.

    New speakers are appended to `speakers`. `alignments` serve segments that come without any.
    """

    def __init__(
        self,
        settings: Settings,
        computation: Computation,
        speakers: list[str] | None,
        alignments: AlignmentCache | None = None,
    ) -> None:
        self._settings = settings
        self._computation = computation
        self._alignments = alignments
        self._layout = batch_layout(computation)
        self._appended = appended_inputs(settings, computation)
        self._label_range = LabelRange(computation.graph.streams.get("classes"))
        self._make_targets = TargetMaker(
            self._layout.needs,
            computation.graph.vocabularies,
            speakers,
            settings.data.subsample_alignment,
        )

    def prepare(self, segment: Segment, metrics: Metrics, training: bool = True) -> Segment | None:
        """Returns None for a segment that is skipped and counted."""
        graph = self._computation.graph
        transform = self._settings.transform
        try:
            segment = self._appended.split(segment)
            segment = preprocessed(segment, graph.preprocessing, transform, graph.input_dim)
            self._computation.check_length(self._longest_row(segment, training), segment.title)
            return self.with_targets(segment)
        except SegmentError as error:
            if error.reason != TOO_LONG_TRANSCRIPT and not self._settings.data.skip_bad_segments:
                raise
            metrics.skips[error.reason] += 1
            is_news = metrics.skips[error.reason] <= _WARNINGS_PER_REASON
            (log.warning if is_news else log.debug)("%s Skipping it.", error)
            return None

    def with_targets(self, segment: Segment) -> Segment:
        if self._alignments and segment.name and not segment.targets:
            segment = self._alignments.aligned(segment)
        prepared = self._make_targets(segment)
        if "classes" not in segment.class_counts:
            self._label_range.observe(prepared)
        return prepared

    def report_unused_classes(self) -> None:
        self._label_range.report()

    def _longest_row(self, segment: Segment, training: bool) -> int:
        data = self._settings.data
        chunking = (data.train_batches if training else data.eval_batches).chunking
        if chunking is None or self._layout.whole_segments:
            return segment.frames
        return min(segment.frames, chunking.size_frames)
