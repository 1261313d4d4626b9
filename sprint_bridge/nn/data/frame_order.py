"""Notices frames that RASR has shuffled within a segment, of which it says nothing."""

import numpy as np

from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.util.errors import ConfigError

_FRAMES_TO_JUDGE = 600
_SHORTEST_SEGMENT = 20
# Speech features reach 0.5 to 0.99, even second derivatives 0.3; shuffled ones about 0.
_MIN_CORRELATION = 0.1
_MIN_LABEL_PERSISTENCE = 0.1


class FrameOrderCheck:
    """Judges the first frames of a run by how much neighbours resemble each other."""

    def __init__(self) -> None:
        self._frames = 0
        self._correlation = self._persistence = 0.0

    def observe(self, segment: Segment) -> None:
        if self._frames >= _FRAMES_TO_JUDGE or segment.frames < _SHORTEST_SEGMENT:
            return
        with np.errstate(all="ignore"):
            centred = segment.features - segment.features.mean(axis=0, dtype=np.float64)
            variances = np.mean(centred**2, axis=0)
            correlations = np.mean(centred[1:] * centred[:-1], axis=0) / variances
        if not (varying := np.isfinite(correlations) & (variances > 1e-12)).any():
            return
        # The smoothest quarter of the dimensions decides, as others may be noise.
        self._correlation += segment.frames * float(np.quantile(correlations[varying], 0.75))
        self._persistence += segment.frames * _label_persistence(segment)
        self._frames += segment.frames
        correlation = self._correlation / self._frames
        if (
            self._frames >= _FRAMES_TO_JUDGE
            and correlation < _MIN_CORRELATION
            and self._persistence / self._frames < _MIN_LABEL_PERSISTENCE
        ):
            raise ConfigError(
                f"{segment.title} and those before it look scrambled in time: neighbouring frames "
                f"correlate by {correlation:.2f}, and the network uses context. Set `shuffle = "
                "false` in RASR's config, or `check_frame_order = False` if the data is like that."
            )


def _label_persistence(segment: Segment) -> float:
    """Returns how much more often than by chance a label is repeated."""
    labels = segment.targets.get("classes")
    if labels is None or labels.ndim != 1 or len(labels) < 2:
        return 0.0
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(np.mean(labels[1:] == labels[:-1]) - np.sum(shares**2))
