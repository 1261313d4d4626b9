"""What a program may give as audio: a file's name, an open file, or an array."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO, TypeAlias

import numpy as np
import soundfile
from numpy.typing import ArrayLike

from sprint_bridge.corpus.checks import measured
from sprint_bridge.corpus.problems import Problems
from sprint_bridge.corpus.sources import read_all_utterances
from sprint_bridge.corpus.utterances import Utterance
from sprint_bridge.errors import ConfigError

Sound: TypeAlias = str | os.PathLike[str] | IO[bytes] | ArrayLike

_MOST_TRACKS = 32
_RATES = range(1000, 768_001)


@contextlib.contextmanager
def as_utterance(audio: Sound, rate: int | None) -> Iterator[Utterance]:
    """Yields it measured. All but a name go through a file, and so get a file's checks."""
    problems = Problems()
    is_file = isinstance(audio, str | os.PathLike) or hasattr(audio, "read")
    if is_file and rate is not None:
        raise ConfigError("A file has its own rate. Give `rate` only with an array.")
    with contextlib.ExitStack() as stack:
        if isinstance(audio, str | os.PathLike):
            utterances = read_all_utterances([audio], "", problems)
        else:
            copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="audio-"))
            if hasattr(audio, "read"):
                _copy(audio, copy)  # type: ignore[arg-type]
            else:
                _write(np.asarray(audio), rate, copy)
            copy.flush()
            utterances = [Utterance("audio", "audio", copy.name)]
        if len(utterances) > 1:
            raise ConfigError(
                f"{audio!s} has several segments. Use `transcribe_all` or `align_all`."
            )
        utterances = list(measured(utterances, problems))
        problems.raise_any()
        yield utterances[0]


def _copy(source: IO[bytes], target: IO[bytes]) -> None:
    if not isinstance(source.read(0), bytes):
        raise ConfigError('An audio file must be opened as binary, by the mode "rb".')
    shutil.copyfileobj(source, target)


def _write(samples: np.ndarray, rate: int | None, target: IO[bytes]) -> None:
    if samples.dtype.kind in "SU" or samples.ndim == 0:
        raise ConfigError("Audio is a file's name, an open file such as `io.BytesIO`, or an array.")
    if rate is None or rate not in _RATES:
        raise ConfigError(f"`rate` is {rate}, but an array needs its samples a second, as 16000.")
    tracks = samples.shape[1] if samples.ndim == 2 else 1
    if samples.dtype.kind not in "fi" or samples.ndim > 2 or not 0 < tracks <= _MOST_TRACKS:
        raise ConfigError(
            "Samples must be floats or signed integers, as [samples] or [samples, tracks], but "
            f"are {samples.dtype} of the shape {samples.shape}."
        )
    is_pcm = samples.dtype in (np.int16, np.int32)
    scale = 1 / np.iinfo(samples.dtype).max if is_pcm or samples.dtype == np.int8 else 1
    soundfile.write(target, samples.astype(np.float32) * scale, int(rate), "FLOAT", format="W64")
