"""Audio files and arrays to blocks of mono samples between -1 and 1, and back."""

import contextlib
import functools
import math
import os
import tempfile
import threading
import wave
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr
from typing_extensions import override

from sprint_bridge.speech.audio.channels import mixed
from sprint_bridge.speech.audio.decoding import AudioContent, AudioDecoder, as_floats
from sprint_bridge.speech.audio.lengths import CUT_OFF
from sprint_bridge.util.arrays import FULL_SCALE, Array
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.log import log

BLOCK_SECONDS = 2
# A mix may overshoot by this factor. Floats beyond it are on the scale of some integer type.
_HEADROOM_FACTOR = 16
_MAX_KNOWN_FILES = 2**15

# Each thread keeps the samples of the compressed file whose segments it read last.
_latest = threading.local()


@dataclass(frozen=True)
class AudioSize:
    """What a recording really holds, whatever its header says."""

    frames: int
    rate: int
    tracks: int

    @property
    def seconds(self) -> float:
        return self.frames / self.rate


SizeCheck = Callable[[AudioSize], None]


class Audio(ABC):
    """A recording that has been checked and measured. Its faults raise DataError."""

    size: AudioSize
    _name: str
    _full_scale = 1

    def blocks(
        self, start: float = 0.0, end: float = math.inf, track: int | None = None
    ) -> Iterator[Array]:
        """Yields a track, or the mix of all, between two times in seconds.

        Each block is float32 [N] at `size.rate`, and all but the last are BLOCK_SECONDS long.
        """
        size = self.size
        first, last = (round(min(time * size.rate, size.frames)) for time in (start, end))
        with _reading(self._name):
            if track is not None and not 0 <= track < size.tracks:
                raise ValueError(f"it has no track {track}, counted from 0")
            if first < last:
                parts = self._parts(first, last)
                for block in _in_blocks(parts, last - first, BLOCK_SECONDS * size.rate):
                    block = block / np.float32(self._full_scale)
                    yield mixed(block, size.rate) if track is None else block[:, track]

    @abstractmethod
    def _parts(self, first: int, last: int) -> Iterable[Array]:
        """Returns arrays [N, tracks] of any length. They start at `first`, and may pass `last`."""

    def _measure(
        self, parts: Iterable[Array], rate: int, tracks: int, check: SizeCheck = lambda _: None
    ) -> None:
        frames, peak = 0, 0.0
        for part in parts:
            if not math.isfinite(highest := float(np.abs(part).max(initial=0))):
                raise ValueError("it has samples that are not numbers")
            frames, peak = frames + len(part), max(peak, highest)
            check(AudioSize(frames, rate, tracks))
        if not frames:
            raise ValueError("it is empty")
        self.size = AudioSize(frames, rate, tracks)
        scales = (2**bits for bits in (0, 15, 23) if peak <= _HEADROOM_FACTOR * 2**bits)
        self._full_scale = next(scales, 2**31)


class AudioArray(Audio):
    """Floats or signed integers [N, tracks] of a caller's. They are not copied."""

    def __init__(self, samples: Array, rate: int) -> None:
        self._name = "array"
        self._samples = samples
        self._step = BLOCK_SECONDS * rate
        with _reading(self._name):
            self._measure(self._parts(0, len(samples)), rate, samples.shape[1])

    @override
    def _parts(self, first: int, last: int) -> Iterable[Array]:
        starts = range(first, last, self._step)
        return (as_floats(self._samples[start : start + self._step]) for start in starts)


class AudioFile(Audio):
    """A file, or its bytes. Unless its header can be trusted, it is decoded once to measure it.

    Args:
        check: gets the size found so far, and may raise an error to stop.
    """

    def __init__(self, content: AudioContent, check: SizeCheck = lambda _: None) -> None:
        self._name = name = str(content) if isinstance(content, Path) else "file"
        with _reading(name):
            self._decoder = AudioDecoder(
                content.absolute() if isinstance(content, Path) else content
            )
            self.header = header = self._decoder.header
            if header.frames:
                self.size = AudioSize(header.frames, header.rate, header.tracks)
                check(self.size)
            else:
                parts = self._decoder.blocks(lambda text: log.warning("Audio %s %s.", name, text))
                self._measure(parts, header.rate, header.tracks, check)

    @override
    def _parts(self, first: int, last: int) -> Iterable[Array]:
        if self.header.is_seekable:
            return self._decoder.blocks_from(first)
        if first == 0:
            return self._decoder.blocks()
        if getattr(_latest, "audio", None) is not self:
            _latest.audio = _latest.store = None
            _latest.audio, _latest.store = self, _Store(self._decoder.blocks(), self.size)
        store: _Store = _latest.store
        return store.parts(first, last)


class _Store:
    """A compressed file's samples in a nameless temporary file, as it cannot be entered midway."""

    def __init__(self, parts: Iterable[Array], size: AudioSize) -> None:
        self._size = size
        try:
            with tempfile.TemporaryFile() as file:
                file.writelines(part.tobytes() for part in parts)
                file.flush()
                self._descriptor = os.dup(file.fileno())
        except OSError as error:
            raise ValueError(
                f"its segments cannot be decoded into the temporary folder ({error.strerror}). "
                "Set TMPDIR to another, or convert the file to FLAC"
            ) from error
        weakref.finalize(self, os.close, self._descriptor)

    def parts(self, first: int, last: int) -> Iterator[Array]:
        frame_bytes, step = 4 * self._size.tracks, self._size.rate
        for start in range(first, last, step):
            content = os.pread(self._descriptor, step * frame_bytes, start * frame_bytes)
            yield np.frombuffer(content, np.float32).reshape(-1, self._size.tracks)


def open_audio(path: Path) -> AudioFile:
    """Measures a file only if it is new to this process, or has changed."""
    with _reading(str(path)):
        status = path.stat()
        if not path.is_file():
            raise ValueError("it is a folder, pipe or device")
    version = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _known_file(path, (*version, os.path.abspath(path)))


def audio_size(path: Path) -> AudioSize:
    return open_audio(path).size


def resampled(samples: Array, rate: float, new_rate: int) -> Array:
    """Maps samples [N] to float32 [N'] at the new rate."""
    samples = np.ascontiguousarray(samples, np.float32)
    return samples if rate == new_rate else np.asarray(soxr.resample(samples, rate, new_rate))


def write_wav(path: Path, samples: Array, rate: int) -> None:
    """Writes samples [N] between -1 and 1 with 16 bits."""
    integers = np.clip(np.rint(samples * FULL_SCALE), -FULL_SCALE, FULL_SCALE - 1)
    with path.open("wb") as file, wave.open(file, "wb") as writer:
        writer.setparams((1, 2, rate, len(integers), "NONE", ""))
        writer.writeframes(integers.astype(np.int16).tobytes())


@functools.lru_cache(_MAX_KNOWN_FILES)
def _known_file(path: Path, version: tuple[object, ...]) -> AudioFile:
    return AudioFile(path)


def _in_blocks(parts: Iterable[Array], frames: int, block_frames: int) -> Iterator[Array]:
    """Yields the first `frames` rows of the parts, `block_frames` at a time."""
    waiting: list[Array] = []
    count = 0
    for part in parts:
        waiting.append(part)
        count += len(part)
        while count >= (size := min(block_frames, frames)):
            rows = np.concatenate(waiting) if len(waiting) > 1 else waiting[0]
            yield rows[:size]
            waiting, count, frames = [rows[size:]], count - size, frames - size
            if not frames:
                return
    raise ValueError(CUT_OFF)


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except OSError as error:
        raise DataError(f"Cannot read the audio {name}: {error.strerror}.") from error
    except ValueError as error:
        raise DataError(f"Cannot read the audio {name}: {error}.") from error
