"""Turns what came with a segment into the targets that the losses need, and checks them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sprint_bridge.nn.config.network import Stream
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.spelling import Speller
from sprint_bridge.nn.data.vocabulary import read_vocabulary
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError, SegmentError

STREAMS_OF_RASR = ("data", "classes", "orth", "speaker_name", "speaker_gender")
GENDERS = ("male", "female", "unknown")
TOO_LONG_TRANSCRIPT = "transcript too long"
_SOFT_KEYS = ("classes:frames", "classes:labels", "classes:weights")


@dataclass(frozen=True)
class TargetNeed:
    """One use of a stream, as a target or as an input.

    `output_frames` maps a segment's frames to those of the layer.
    """

    key: str
    stream: Stream
    output_frames: Callable[[int], int]
    stride: int = 1
    is_sequence: bool = False  # a label sequence for CTC, not one label a frame
    is_optional: bool = False


def soft_targets(frames: Array, labels: Array, weights: Array) -> dict[str, Array]:
    """Packs N (frame, class, weight) items, which stay sparse until the classes are known."""
    return dict(zip(_SOFT_KEYS, (frames, labels, weights), strict=True))


def load_vocabularies(sources: Mapping[str, Any]) -> dict[str, list[str]]:
    return {
        key: [str(s) for s in source]
        if isinstance(source, list | tuple)
        else read_vocabulary(source, may_hold_blanks=key != "orth")
        for key, source in sources.items()
    }


class TargetMaker:
    """Replaces a segment's targets by those that are needed, checked and at the right rate."""

    def __init__(
        self,
        needs: Sequence[TargetNeed],
        vocabularies: Mapping[str, list[str]],
        speakers: list[str] | None,
        subsample: bool = False,
    ) -> None:
        """Without a vocabulary, speakers are numbered as they are appended to `speakers`."""
        self._needs = needs
        self._speakers = speakers
        self._subsample = subsample
        self._spellers = {
            key: Speller(key, symbols)
            for key, symbols in {"speaker_gender": list(GENDERS), **vocabularies}.items()
        }

    def __call__(self, segment: Segment) -> Segment:
        targets = {need.key: self.target(segment, need) for need in self._needs}
        given = {key: values for key, values in targets.items() if values is not None}
        return segment.replace(targets=given, class_counts={})

    def target(self, segment: Segment, need: TargetNeed) -> Array | None:
        """Returns None for an optional target that the segment lacks."""
        _check_class_count(segment, need)
        values = self._values(segment, need)
        if values is None:
            return None
        if need.is_sequence:
            values = np.atleast_1d(values)  # Datasets give a single label as [].
        elif values.shape == (need.stream.dim,) and not need.stream.sparse:
            frames = need.output_frames(segment.frames)  # One vector holds for all of them.
            values = np.broadcast_to(values, (frames, need.stream.dim))
        elif need.stream.by_segment and values.ndim and (values == values[:1]).all():
            values = values[:1]
        return self._fitted(segment, need, _checked(segment, need, values))

    def _values(self, segment: Segment, need: TargetNeed) -> Array | None:
        if need.key in segment.targets:
            return np.asarray(segment.targets[need.key])
        if need.key == "classes" and _SOFT_KEYS[0] in segment.targets:
            return _dense_alignment(segment, need)
        if need.key == "orth" and "orth" in segment.texts:
            return self._transcript(segment)
        if need.key in segment.texts:
            return np.array(self._speaker_label(segment, need.key))
        if need.is_optional:
            return None
        segment.check_not_missing(need.key)
        raise SegmentError(
            f"{segment.title} has no target `{need.key}`; it has "
            f"{', '.join([*segment.targets, *segment.texts]) or 'none'}. Change the layer's "
            "`target`, or RASR's `target-mode` or the dataset so that it is sent.",
            "target missing",
        )

    def _transcript(self, segment: Segment) -> Array:
        text = segment.texts["orth"]
        if "orth" not in self._spellers:
            return np.frombuffer(" ".join(text.split()).encode(errors="surrogateescape"), np.uint8)
        return np.array(self._spellers["orth"].spell(text, segment.title), np.int64)

    def _speaker_label(self, segment: Segment, key: str) -> int:
        text = segment.texts[key]
        if key in self._spellers:
            return self._spellers[key].index(text, segment.title)
        if self._speakers is None:
            raise ConfigError(f"Workers must agree on the labels of `{key}`; set `target_vocab`.")
        if text not in self._speakers:
            self._speakers.append(text)
        return self._speakers.index(text)

    def _fitted(self, segment: Segment, need: TargetNeed, values: Array) -> Array:
        if values.ndim == 0:
            return values
        frames = need.output_frames(segment.frames)
        if need.is_sequence:
            # CTC needs a blank between equal neighbours.
            if (needed := len(values) + int(np.sum(values[1:] == values[:-1]))) > frames:
                raise SegmentError(
                    f"{segment.title} needs {needed} frames for its transcript, but has {frames}.",
                    TOO_LONG_TRANSCRIPT,
                )
            return values
        is_full_rate = need.stride > 1 and len(values) == segment.frames
        if is_full_rate and self._subsample:
            values = values[:: need.stride][:frames]
        if len(values) != frames:
            advice = "Make the alignment with the same features."
            if need.stream.by_segment:
                advice = "It must be one for the whole segment."
            elif is_full_rate:
                advice = "Set `subsample_alignment = True`, or align at the lower frame rate."
            raise SegmentError(
                f"{segment.title} has {segment.frames} frames, for which the network gives "
                f"{frames} outputs, but {len(values)} labels in `{need.key}`. {advice}",
                "length mismatch",
            )
        return values


def _check_class_count(segment: Segment, need: TargetNeed) -> None:
    """Labels of a smaller tying are all in range, and would train to healthy scores."""
    if need.key not in segment.class_counts or need.is_sequence or need.stream.by_segment:
        return
    count, source = segment.class_counts[need.key]
    if count != need.stream.dim:
        raise ConfigError(
            f"`{need.key}` has {count} classes by {source}, but {need.stream.dim} in the network. "
            "Give the labels of the model's own state tying, or change `num_outputs`."
        )


def _check_range(segment: Segment, need: TargetNeed, labels: Array, frames: Array | None) -> None:
    bad = (labels < 0) | (labels >= need.stream.dim) | (labels != np.floor(labels))
    if bad.any():
        at = int(np.argmax(bad))
        raise SegmentError(
            f"{segment.title} has label {labels.flat[at]} at frame "
            f"{at if frames is None else frames[at]} of `{need.key}`, but there are "
            f"{need.stream.dim} classes, from 0. Change `num_outputs` or the state tying.",
            "label out of range",
        )


def _checked(segment: Segment, need: TargetNeed, values: Array) -> Array:
    if values.ndim < 2 and need.stream.sparse:
        _check_range(segment, need, values, None)
        return values.astype(np.int32)
    if values.shape[1:] != (need.stream.dim,) or not np.isfinite(values).all():
        raise SegmentError(
            f"{segment.title} has `{need.key}` of shape {values.shape}, but needs finite vectors "
            f"of dimension {need.stream.dim}. Change `num_outputs`."
        )
    return values.astype(np.float32, copy=False)


def _dense_alignment(segment: Segment, need: TargetNeed) -> Array:
    frames, labels, weights = (segment.targets[key] for key in _SOFT_KEYS)
    _check_range(segment, need, labels, frames)
    # RASR leaves out frames without any weight, also at the end.
    length = max(int(frames.max(initial=0)) + 1, need.output_frames(segment.frames))
    dense = np.zeros((length, need.stream.dim), np.float32)
    np.add.at(dense, (frames, labels), weights)
    return dense
