"""RASR's arguments to time-major segments, results back, and errors to one message."""

import functools
import re
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from typing_extensions import ParamSpec

from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.targets import soft_targets
from sprint_bridge.nn.io.bliss import normalised_orthography
from sprint_bridge.nn.kernels.full_sum import Automaton
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import BridgeError, ConfigError, SegmentError
from sprint_bridge.util.log import printable

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def to_segment(
    features: Array | None,
    name: str | None,
    weights: Array | None = None,
    alignment: Array | None = None,
    soft_alignment: tuple[Array, Array, Array] | None = None,
    **texts: str | bytes | None,
) -> Segment:
    """Takes features (D, T). What can be wrong with a segment is checked where it is used."""
    if features is None:
        raise ConfigError("RASR sent no features. Set `extract-features = true` in its config.")
    targets = {} if soft_alignment is None else soft_targets(*soft_alignment)
    if alignment is not None:
        # RASR's "no label" is -1, which arrives as the largest unsigned number.
        labels = np.asarray(alignment)
        targets["classes"] = labels.astype(np.int32) if labels.dtype == np.uint32 else labels
    return Segment(
        name=name or None,
        features=np.asarray(features).T,
        targets=targets,
        weights=None if weights is None else np.asarray(weights, np.float32),
        texts={key: _text(text) for key, text in texts.items() if text is not None},
    )


def to_matrix(frames: Array) -> Array:
    """Turns [T, C] into (C, T) in Fortran order, which RASR takes without a copy."""
    return np.ascontiguousarray(frames, np.float32).T


def export_automaton(ask_rasr: Callable[..., Any], orthography: str, title: str) -> Automaton:
    """Asks RASR's callback. It aborts the process on irregular blanks, so they are mended first."""
    text = normalised_orthography(orthography)
    if re.search("[\0\ud800-\udfff]", text):
        raise SegmentError(f"{title} has the transcript {text!r}, which is not UTF-8 text.")
    return Automaton.from_rasr(
        ask_rasr("export_allophone_state_fsa_by_orthography", orthography=text)
    )


def unnamed_frames_error(reason: str) -> ConfigError:
    return ConfigError(
        f"RASR sent a mini-batch of frames without a segment name, but {reason}. "
        "Set `buffer-type = utterance` and `shuffle = false` in RASR's config."
    )


def one_message(error: BridgeError) -> BridgeError:
    """Returns the error without the frames and causes that RASR would print before it."""
    error.args = (printable(str(error)),)
    error.__cause__ = None  # This also hides its context.
    return error.with_traceback(None)


def callback(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Marks a function that RASR calls. An exception that leaves it ends RASR."""

    @functools.wraps(function)
    def reporting(*arguments: Any, **keywords: Any) -> Result:
        try:
            return function(*arguments, **keywords)
        except BridgeError as error:
            raise one_message(error) from None

    return reporting


def _text(text: str | bytes) -> str:
    return text.decode(errors="surrogateescape") if isinstance(text, bytes) else text
