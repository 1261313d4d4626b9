"""Notices the labels of a smaller state tying where their source does not state its size."""

from sprint_bridge.nn.config.network import Stream
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.util.log import log

_MIN_FRAMES_PER_CLASS = 20
_MIN_USED_SHARE = 0.8


class LabelRange:
    """Keeps the highest label of `classes`. That is no proof, as a corpus may lack some classes."""

    def __init__(self, stream: Stream | None) -> None:
        self._classes = stream.dim if stream else 0
        self._frames = 0
        self._highest = 0
        self._has_warned = False

    def observe(self, segment: Segment) -> None:
        labels = segment.targets.get("classes")
        if labels is not None and labels.ndim == 1:
            self._frames += len(labels)
            self._highest = max(self._highest, int(labels.max(initial=0)))

    def report(self) -> None:
        is_enough = self._frames >= _MIN_FRAMES_PER_CLASS * self._classes
        is_short = self._highest + 1 < _MIN_USED_SHARE * self._classes
        if is_enough and is_short and not self._has_warned:
            self._has_warned = True
            log.warning(
                "The labels use only the first %d of the network's %d classes. Check that the "
                "alignment is read with the model's state tying.",
                *(self._highest + 1, self._classes),
            )
