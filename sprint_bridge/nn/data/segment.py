"""One segment of speech, time-major, with whatever targets came with it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from typing_extensions import Self

from sprint_bridge.nn.kernels.full_sum import Automaton
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import SegmentError
from sprint_bridge.util.limits import MAX_SEGMENT_FRAMES

_OVERHEAD_BYTES = 1024


@dataclass(frozen=True)
class Segment:
    """Features [T, D] and optional frame weights [T].

    A target is labels [N], vectors [N, K], or one label [] for the whole segment. `texts` holds
    `orth`, `speaker_name` and `speaker_gender`. `times` [T, 2] are in seconds. `input_stddev`
    replaces the model's own, for features that were stored after the division. `missing`
    maps a stream (`data` for the features) to the file that should have held it; that is an error
    only where the stream is used, so that `on_bad_segment` applies. `class_counts` maps a stream of
    labels to the number of classes that its source states, and to that source.
    """

    name: str | None
    features: Array
    targets: Mapping[str, Array] = field(default_factory=dict)
    weights: Array | None = None
    texts: Mapping[str, str] = field(default_factory=dict)
    automaton: Automaton | None = None
    times: Array | None = None
    input_stddev: float | None = None
    missing: Mapping[str, str] = field(default_factory=dict)
    class_counts: Mapping[str, tuple[int, str]] = field(default_factory=dict)

    @property
    def frames(self) -> int:
        return len(self.features)

    @property
    def title(self) -> str:
        return f"Segment {self.name!r}" if self.name else "An unnamed segment"

    @property
    def nbytes(self) -> int:
        arrays = [self.features, self.weights, self.times, *self.targets.values()]
        held = sum(array.nbytes for array in arrays if array is not None)
        return _OVERHEAD_BYTES + held + (self.automaton.nbytes if self.automaton else 0)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def check_not_missing(self, key: str) -> None:
        if key in self.missing:
            raise SegmentError(
                f"{self.title} is missing from {self.missing[key]}, which gives `{key}`. Add it "
                "there, leave it out by a segment list, or set `on_bad_segment` to `skip`.",
                "missing from a source",
            )

    def checked(self) -> Self:
        """Returns the segment with float32 features, or says what makes it unusable."""
        self.check_not_missing("data")
        if np.ndim(self.features) != 2:
            raise SegmentError(f"{self.title} has features of shape {np.shape(self.features)}.")
        if self.frames == 0:
            raise SegmentError(f"{self.title} has no frames. Check its start and end.", "empty")
        if self.frames > MAX_SEGMENT_FRAMES:
            raise SegmentError(
                f"{self.title} has {self.frames} frames, over the limit of {MAX_SEGMENT_FRAMES}. "
                "Split it in the corpus file.",
                "too long",
            )
        with np.errstate(over="ignore"):
            features = np.ascontiguousarray(self.features, np.float32)
        if not np.isfinite(features).all():
            frame, dimension = np.argwhere(~np.isfinite(features))[0]
            raise SegmentError(
                f"{self.title} has the feature {features[frame, dimension]} at frame {frame}, "
                f"dimension {dimension}. Check RASR's `feature-extraction`.",
                "non-finite features",
            )
        weights = self.weights
        if weights is not None and (
            weights.shape != (self.frames,) or not np.all(np.isfinite(weights) & (weights >= 0))
        ):
            raise SegmentError(
                f"{self.title} has {self.frames} frames and {weights.size} weights, but needs one "
                "finite weight of at least 0 for each frame."
            )
        return self.replace(features=features)

    def to_message(self) -> dict[str, Any]:
        automaton = self.automaton and vars(self.automaton)
        return vars(self) | {"targets": dict(self.targets), "automaton": automaton}

    @classmethod
    def from_message(cls, message: dict[str, Any]) -> Self:
        automaton = message["automaton"] and Automaton(**message["automaton"])
        return cls(**message).replace(automaton=automaton)
