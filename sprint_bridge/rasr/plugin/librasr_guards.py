"""Checks around `librasr.SearchAlgorithm`, where it would hang, end the process or misread arrays.

A label scorer is called too late for any of that, so these replace methods of librasr's class.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

import librasr
import numpy as np
from numpy.typing import ArrayLike

from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError, SegmentError

_UNKNOWN_TYPE = "sprint-bridge-unknown-type"
# For a type that it does not know, RASR nests `combine` without end. No real config is this deep.
_ENDLESS_NESTING = "*" + ".scorer-1" * 8 + ".type"


def guard_search_algorithm() -> None:
    librasr.register_label_scorer_type(_UNKNOWN_TYPE, _refuse_type)
    search = librasr.SearchAlgorithm
    search.__init__ = _constructing_once(search.__init__)
    search.put_feature = _taking_frames(search.put_feature, "feature_vector", lambda: None, True)
    search.put_features = _taking_frames(search.put_features, "feature_array", lambda: None)
    search.recognize_segment = _taking_frames(search.recognize_segment, "features", list)
    best = search.recognize_segment_n_best
    search.recognize_segment_n_best = _taking_frames(best, "features", list)


def _refuse_type(_: Any) -> None:
    raise ConfigError(
        "RASR's `label-scorer.type` is missing or unknown. For a model of sprint_bridge, set it "
        "to the name that `register_label_scorer` was given, by default `sprint-bridge`."
    )


def _constructing_once(construct: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    has_begun = False

    def checked(search: Any, config: Any) -> None:
        nonlocal has_begun
        if has_begun:
            raise ConfigError(
                "librasr can make only one SearchAlgorithm in a process, even if that one failed "
                "or was deleted. Use the first one again, or start another process."
            )
        _check_config(config)
        librasr.Configuration(config).set(_ENDLESS_NESTING, _UNKNOWN_TYPE)  # They share settings.
        has_begun = True
        construct(search, config)

    return checked


def _check_config(config: Any) -> None:
    def value(selection: str, key: str) -> str:
        selected = librasr.Configuration(config, selection)
        return str(selected.resolve(selected[key] or ""))

    for selection in ("lexicon", "lm") if value("lm", "type") == "ARPA" else ("lexicon",):
        path = value(selection, "file")
        # RASR takes `FORMAT:PATH` too, and needs no ARPA file if it has an image of it.
        if not any(map(os.path.isfile, (path, path.partition(":")[2], value(selection, "image")))):
            raise ConfigError(
                f"RASR's `{selection}.file` is {path!r}, which is no file. Check it, and that "
                "`set_from_file` has found the config."
            )
    is_tree_search = value("search-algorithm", "type") == "tree-timesync-beam-search"
    if is_tree_search and not value("search-algorithm", "tree-builder-type"):
        raise ConfigError("Set RASR's `search-algorithm.tree-builder-type` to `ctc` or `hmm`.")


def _taking_frames(
    method: Callable[..., Any], name: str, if_empty: Callable[[], Any], is_one: bool = False
) -> Callable[..., Any]:
    """`name` is librasr's for the array. No frames would end the process."""

    @functools.wraps(method)
    def checked(search: Any, *arguments: Any, **keywords: Any) -> Any:
        given, *rest = [keywords.pop(name), *arguments] if name in keywords else arguments
        frames = _own_copy(given, is_one)
        return method(search, frames, *rest, **keywords) if frames.size else if_empty()

    return checked


def _own_copy(given: ArrayLike, is_one_frame: bool) -> Array:
    """Returns [T, D]. librasr ignores strides, and reads the array after the call has returned."""
    frames = np.array(given, np.float32, order="C")
    if frames.ndim == 1:
        frames = frames[None] if is_one_frame else frames[:, None]
    elif frames.ndim == 3 and len(frames) == 1:
        frames = frames[0]
    if frames.ndim != 2 or (is_one_frame and len(frames) != 1):
        wanted = "one frame" if is_one_frame else "[time, dimension]"
        raise SegmentError(f"librasr got the shape {np.shape(given)}, but takes {wanted}.")
    if np.isnan(frames).any():
        frame = np.isnan(frames).any(axis=1).argmax()
        raise SegmentError(f"librasr got NaN in frame {frame} of this call. Check the features.")
    return frames
