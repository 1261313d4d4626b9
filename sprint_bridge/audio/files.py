"""Audio files of any rate and format that libsndfile reads, and the WAV files that RASR takes."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

from sprint_bridge.arrays import Array
from sprint_bridge.errors import DataError

_FULL_SCALE = 32768


def audio_size(path: Path) -> tuple[float, int]:
    """Returns the length in seconds and the sample rate."""
    with _opened(path) as file:
        return file.frames / file.samplerate, file.samplerate


def read_audio(path: Path, start: float, end: float, track: int | None) -> tuple[Array, int]:
    """Returns a track [N], or the mean of all, between two times in seconds, and its rate."""
    with _opened(path) as file:
        if track is not None and not 0 <= track < file.channels:
            raise DataError(f"The audio {path} has no track {track}.")
        first, last = (round(min(time * file.samplerate, file.frames)) for time in (start, end))
        file.seek(first)
        tracks = file.read(last - first, "float32", always_2d=True)
        samples = tracks.mean(axis=1) if track is None else tracks[:, track]
        if len(samples) < last - first or not np.isfinite(samples).all():
            raise DataError(f"The audio {path} is cut off or damaged.")
        return samples, file.samplerate


def resampled(samples: Array, rate: float, new_rate: int) -> Array:
    """Maps samples [N] between -1 and 1 to 16-bit integers [N'] at the new rate."""
    if rate != new_rate:
        samples = soxr.resample(samples, rate, new_rate)
    return np.asarray(np.clip(np.rint(samples * _FULL_SCALE), -_FULL_SCALE, _FULL_SCALE - 1), "i2")


def write_wav(path: Path, samples: Array, rate: int) -> None:
    with path.open("wb") as file:
        soundfile.write(file, samples, rate, "PCM_16", format="WAV")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        # Python's error says why a file cannot be opened, which libsndfile's does not.
        with path.open("rb") as raw, soundfile.SoundFile(raw.fileno(), closefd=False) as file:
            yield file
    except OSError as error:
        raise DataError(f"Cannot read the audio {path}: {error.strerror}.") from error
    except soundfile.LibsndfileError as error:
        reason = error.error_string.rstrip(".") if path.stat().st_size else "it is empty"
        raise DataError(f"Cannot read the audio {path} as WAV or FLAC: {reason}.") from error
