"""The front end of systems that are trained from scratch."""

import functools
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from sprint_bridge.arrays import Array
from sprint_bridge.audio.front_end import FrontEnd

_FULL_SCALE = 32768
_FRAMES_AT_ONCE = 4096


@dataclass(frozen=True)
class LogMel(FrontEnd):
    """Log-mel bands of 25 ms, less their mean over the speech, or else over the pauses too."""

    kind: ClassVar[str] = "log_mel"

    bands: int = 40
    mean_of_speech: bool = True

    @property
    def dimension(self) -> int:
        return self.bands

    def features(self, samples: Array) -> Array:
        if not len(samples):
            return np.zeros((0, self.bands), np.float32)
        features = self._log_bands(samples)
        return np.asarray(features - features.mean(axis=0), np.float32)

    def _log_bands(self, samples: Array) -> Array:
        length = round(0.025 * self.sample_rate)
        signal = samples.astype(np.float32) * _FULL_SCALE
        signal -= np.float32(0.97) * np.concatenate([signal[:1], signal[:-1]])
        # The last frame is the first that reaches the end, and is filled with zeros.
        padding = max(length - len(signal), (length - len(signal)) % self.frame_samples)
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(signal, (0, padding)), length)
        frames = windows[:: self.frame_samples]
        size = 1 << (length - 1).bit_length()
        filters = _filters(self.sample_rate, size, self.bands)
        blocks = np.split(frames, range(_FRAMES_AT_ONCE, len(frames), _FRAMES_AT_ONCE))
        spectra = (np.abs(np.fft.rfft(block * np.hamming(length), size)) for block in blocks)
        return np.log10(np.concatenate([spectrum @ filters for spectrum in spectra]) + 1)


def mel(hertz: ArrayLike) -> Array:
    return np.asarray(2595 * np.log10(1 + np.asarray(hertz) / 700))


@functools.cache
def _filters(rate: int, size: int, bands: int) -> Array:
    """Returns triangles [size / 2 + 1, bands] that are evenly spaced in mel."""
    places = mel(np.fft.rfftfreq(size, 1 / rate)) / mel(rate / 2) * (bands + 1)
    return np.asarray(np.maximum(1 - np.abs(places[:, None] - np.arange(1, bands + 1)), 0))
