"""Audio files to samples between -1 and 1, and back."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import soundfile
import soxr

from sprint_bridge.arrays import FULL_SCALE, Array
from sprint_bridge.audio.decoding import decoded_blocks
from sprint_bridge.audio.headers import CUT_OFF, can_read_in_place
from sprint_bridge.errors import DataError

_KEPT_FILES = 4
_ROWS_A_READ = 2**18  # One call gives at most 2 GB.
# A mix may overshoot by this factor. Floats beyond it are on the scale of some integer type.
_HEADROOM = 16


@dataclass(frozen=True)
class AudioSize:
    """What a file really holds, whatever its header says."""

    seconds: float
    rate: int
    tracks: int


@dataclass(frozen=True)
class _Decoded:
    """A whole file's samples in a nameless temporary file. Mapped, they would count as memory."""

    store: IO[bytes]
    length: int
    tracks: int
    rate: int
    full_scale: int

    def read(self, span: slice) -> Array:
        """Returns [N, tracks]."""
        samples = np.empty((max(span.stop - span.start, 0), self.tracks), np.float32)
        for start in range(0, len(samples), _ROWS_A_READ):
            offset = (span.start + start) * self.tracks * samples.itemsize
            os.preadv(self.store.fileno(), [samples[start : start + _ROWS_A_READ].data], offset)
        return np.asarray(samples / np.float32(self.full_scale))

    def __del__(self) -> None:
        self.store.close()


def audio_size(path: Path) -> AudioSize:
    with _opened(path) as source:
        if isinstance(source, _Decoded):
            return AudioSize(source.length / source.rate, source.rate, source.tracks)
        return AudioSize(source.frames / source.samplerate, source.samplerate, source.channels)


def read_audio(path: Path, start: float, end: float, track: int | None) -> tuple[Array, int]:
    """Returns a track [N], or the mean of all, between two times in seconds, and its rate."""
    with _opened(path) as source:
        if isinstance(source, _Decoded):
            rate = source.rate
            span = _span(start, end, rate, source.length)
            tracks = source.read(span)
        else:
            rate = source.samplerate
            span = _span(start, end, rate, source.frames)
            source.seek(span.start)
            tracks = source.read(span.stop - span.start, "float32", always_2d=True)
        if len(tracks) < span.stop - span.start:
            raise ValueError(CUT_OFF)
        if track is not None and not 0 <= track < tracks.shape[1]:
            raise ValueError(f"it has no track {track}, counted from 0")
        return tracks.mean(axis=1) if track is None else tracks[:, track], rate


def resampled(samples: Array, rate: float, new_rate: int) -> Array:
    """Maps samples [N] to float32 [N'] at the new rate."""
    samples = np.ascontiguousarray(samples, np.float32)
    return samples if rate == new_rate else np.asarray(soxr.resample(samples, rate, new_rate))


def write_wav(path: Path, samples: Array, rate: int) -> None:
    """Writes samples [N] between -1 and 1 with 16 bits."""
    integers = np.clip(np.rint(samples * FULL_SCALE), -FULL_SCALE, FULL_SCALE - 1)
    with path.open("wb") as file:
        soundfile.write(file, integers.astype(np.int16), rate, "PCM_16", format="WAV")


def _span(start: float, end: float, rate: int, length: int) -> slice:
    return slice(round(min(start * rate, length)), round(min(end * rate, length)))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile | _Decoded]:
    try:
        if path.exists() and not path.is_file():
            raise ValueError("it is a folder, pipe or device")
        if can_read_in_place(path):
            with path.open("rb") as raw, soundfile.SoundFile(raw.fileno(), closefd=False) as file:
                yield file
        else:
            status = path.stat()
            yield _decoded(path.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns))
    except OSError as error:
        raise DataError(f"Cannot read the audio {path}: {error.strerror}.") from error
    except soundfile.LibsndfileError as error:
        raise DataError(f"Cannot read the audio {path}: {CUT_OFF} ({error}).") from error
    except ValueError as error:
        raise DataError(f"Cannot read the audio {path}: {error}.") from error


@functools.lru_cache(_KEPT_FILES)
def _decoded(path: Path, version: tuple[int, ...]) -> _Decoded:
    """The last files are kept, so that all segments of a recording cost one decoding."""
    peak = 0.0
    forms = set()
    with contextlib.ExitStack() as on_failure:
        store = on_failure.enter_context(tempfile.TemporaryFile())
        for block, rate in decoded_blocks(path):
            if not np.isfinite(block).all():
                raise ValueError("it has samples that are not numbers")
            peak = max(peak, float(np.abs(block).max()))
            forms.add((rate, block.shape[1]))
            store.write(block.tobytes())
        if len(forms) != 1:
            raise ValueError("its rate or its tracks change midway" if forms else "it is empty")
        store.flush()
        on_failure.pop_all()
    rate, tracks = forms.pop()
    full_scale = next((2**bits for bits in (0, 15, 23) if peak <= _HEADROOM * 2**bits), 2**31)
    return _Decoded(store, store.tell() // (4 * tracks), tracks, rate, full_scale)
