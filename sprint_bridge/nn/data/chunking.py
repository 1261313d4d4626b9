"""Cuts a segment into the rows of a batch, with targets kept in step."""

from collections.abc import Sequence

from sprint_bridge.nn.config.data import Chunking
from sprint_bridge.nn.data.preprocessing import pad_context
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.targets import TargetNeed


def spans(frames: int, chunking: Chunking | None) -> list[tuple[int, int]]:
    if chunking is None:
        return [(0, frames)]
    starts = range(0, max(frames - chunking.min_frames, 1), chunking.step_frames)
    return [(start, min(start + chunking.size_frames, frames)) for start in starts]


def cut(
    segment: Segment,
    frame_spans: Sequence[tuple[int, int]],
    needs: Sequence[TargetNeed],
    context_window: int = 1,
) -> list[Segment]:
    """Returns a row for each (start, end). Its features have context_window - 1 more frames."""
    features = pad_context(segment.features, context_window)
    rows = []
    for start, end in frame_spans:
        targets = dict(segment.targets)
        for need in needs:
            is_whole = need.is_sequence or need.stream.by_segment
            if need.key in targets and targets[need.key].ndim and not is_whole:
                first = start // need.stride
                last = first + need.output_frames(end - start)
                targets[need.key] = segment.targets[need.key][first:last]
        row = segment.replace(
            features=features[start : end + context_window - 1],
            targets=targets,
            weights=None if segment.weights is None else segment.weights[start:end],
            times=None,
        )
        rows.append(row)
    return rows
