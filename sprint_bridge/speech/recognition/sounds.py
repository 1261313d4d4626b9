"""What a program may give as audio: a file's name, an open file, or an array."""

import contextlib
import os
from collections.abc import Iterator
from typing import IO, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sprint_bridge.speech.audio.files import Audio, AudioArray, AudioFile
from sprint_bridge.speech.audio.streams import as_tracks, checked_rate
from sprint_bridge.speech.corpus.checks import UNREADABLE, measured
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.sources import read_all_utterances
from sprint_bridge.speech.corpus.utterances import Borrowed, Utterance
from sprint_bridge.util.errors import ConfigError

Sound: TypeAlias = str | os.PathLike[str] | IO[bytes] | ArrayLike


@contextlib.contextmanager
def as_utterance(audio: Sound, rate: int | None) -> Iterator[Utterance]:
    """Yields it measured."""
    problems = Problems()
    is_file = isinstance(audio, str | os.PathLike) or hasattr(audio, "read")
    if is_file and rate is not None:
        raise ConfigError("A file has its own rate. Give `rate` only with an array.")
    borrowed = Borrowed(None)
    utterances = []
    if isinstance(audio, str | os.PathLike):
        utterances = read_all_utterances([audio], "", problems)
    else:
        with problems.caught(UNREADABLE):
            borrowed.audio = _of_file(audio) if is_file else _of_array(np.asarray(audio), rate)  # type: ignore[arg-type]
            utterances = [Utterance("audio", "audio", "audio", borrowed=borrowed)]
    if len(utterances) > 1:
        raise ConfigError(f"{audio!s} has several segments. Use `transcribe_all` or `align_all`.")
    utterances = list(measured(utterances, problems))
    problems.raise_any()
    try:
        yield utterances[0]
    finally:
        borrowed.audio = None


def _of_file(file: IO[bytes]) -> Audio:
    if not isinstance(file.read(0), bytes):
        raise ConfigError('An audio file must be opened as binary, by the mode "rb".')
    return AudioFile(file.read())


def _of_array(samples: np.ndarray, rate: int | None) -> Audio:
    if samples.dtype.kind in "SU" or samples.ndim == 0:
        raise ConfigError("Audio is a file's name, an open file such as `io.BytesIO`, or an array.")
    rate = checked_rate(rate)
    return AudioArray(as_tracks(samples), rate)
