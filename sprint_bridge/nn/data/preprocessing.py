"""Features as the network takes them. Training and scoring share this path."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sprint_bridge.nn.config.network import Preprocessing
from sprint_bridge.nn.config.python_config import user_code
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError, SegmentError


def preprocessed(
    segment: Segment,
    preprocessing: Preprocessing,
    transform: Callable[..., Any] | None,
    input_dim: int,
) -> Segment:
    """Divides, transforms and windows features [T, D] into [T, input_dim]."""
    segment = segment.checked()
    stddev = segment.input_stddev or preprocessing.input_stddev
    if stddev != 1:
        segment = segment.replace(features=segment.features / np.float32(stddev))
    if transform is not None:
        segment = _transformed(segment, transform)
    check_input_dim(segment.features.shape[1], preprocessing, input_dim, segment.title)
    return segment.replace(features=stack_window(segment.features, preprocessing.window))


def _transformed(segment: Segment, transform: Callable[..., Any]) -> Segment:
    try:
        with user_code(f"`segment_transform` on {segment.name!r}"):
            result = transform(segment)
    except ConfigError as error:
        if segment.name is not None:
            raise
        raise ConfigError(
            f"{error}. RASR gives a scorer no segment name; to get an input such as an i-vector "
            "there, use `rasr-config --extra-input`."
        ) from error
    if not isinstance(result, Segment):
        raise ConfigError(
            f"`segment_transform` returned {type(result).__name__}, but must return a "
            "segment, such as `segment.replace(features=...)`."
        )
    # Labels that it has mapped are no longer those of their source.
    counts = {
        key: count
        for key, count in result.class_counts.items()
        if result.targets.get(key) is segment.targets.get(key)
    }
    return result.replace(class_counts=counts).checked()


def check_input_dim(given: int, preprocessing: Preprocessing, input_dim: int, source: str) -> None:
    if given * preprocessing.window != input_dim:
        windowed = (
            f" ({given * preprocessing.window} after `window`)" if preprocessing.window > 1 else ""
        )
        raise SegmentError(
            f"{source} has features of dimension {given}{windowed}, but the network takes "
            f"{input_dim}. Change `num_inputs` or the feature extraction.",
            "wrong dimension",
        )


def pad_context(features: Array, size: int) -> Array:
    """Adds size - 1 zero frames around features [T, D], the odd one on the right."""
    if size == 1:
        return features
    return np.pad(features, [((size - 1) // 2, size // 2), (0, 0)])


def stack_window(features: Array, size: int) -> Array:
    """Joins the `size` frames around each frame, oldest first: [T, D] to [T, size * D]."""
    if size == 1:
        return features
    padded = pad_context(features, size)
    return np.hstack([padded[offset : offset + len(features)] for offset in range(size)])
