"""Inputs such as i-vectors that come as the trailing dimensions of the features.

That is the only way into a scorer, which gets neither targets nor a segment's name from RASR.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from sprint_bridge.nn.config.network import Stream
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.util.arrays import Array


@dataclass(frozen=True)
class AppendedInputs:
    """The streams that may follow the features, in their order. Training and scoring split them."""

    streams: Mapping[str, Stream]
    feature_dim: int | None  # None if a `segment_transform` may change it

    def widths(self, sent: Collection[str] = ()) -> dict[str, int]:
        """Returns the dimensions of each stream that is not `sent` in another way."""
        return {key: stream.width for key, stream in self.streams.items() if key not in sent}

    def found_in(self, dim: int, sent: Collection[str] = ()) -> dict[str, int]:
        """Returns `widths` if frames of `dim` values hold those streams, and else nothing."""
        widths = self.widths(sent)
        left = dim - sum(widths.values())
        return widths if left > 0 and self.feature_dim in (None, left) else {}

    def split(self, segment: Segment) -> Segment:
        """Moves the streams from features [T, D + K] to the targets, as [T, K] or labels [T]."""
        if segment.features.ndim != 2:
            return segment
        features = segment.features
        inputs: dict[str, Array] = {}
        widths = self.found_in(features.shape[1], [*segment.targets, *segment.texts])
        for key, width in reversed(widths.items()):
            inputs[key] = features[:, -1] if self.streams[key].sparse else features[:, -width:]
            features = features[:, :-width]
        return segment.replace(features=features, targets={**segment.targets, **inputs})
