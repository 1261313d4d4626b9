"""The front end of Whisper's encoder."""

import functools
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sprint_bridge.nn.frontends.front_end import FrontEnd
from sprint_bridge.nn.frontends.levels import at_standard_level
from sprint_bridge.util.arrays import Array

_FRAMES_AT_ONCE = 4096
_DECADES = 8  # of power below the loudest mel bin, where the floor lies
# Slaney's mel scale is linear up to a knee, and logarithmic above it.
_KNEE_HERTZ = 1000
_KNEE_MEL = 15
_LOG_STEP = np.log(6.4) / 27


@dataclass(frozen=True)
class WhisperMel(FrontEnd):
    """Log-mel power of 25 ms around each frame's start. The audio is not padded to 30 s.

    If `normalised`, the samples are first brought to one level, so that their gain does not count.
    """

    kind: ClassVar[str] = "whisper_mel"

    bands: int = 80  # mel bins; configs and checkpoints have this key
    normalised: bool = False

    @property
    def dimension(self) -> int:
        return self.bands

    @property
    def window_samples(self) -> int:
        return round(0.025 * self.sample_rate)

    def features(self, samples: Array) -> Array:
        count = len(samples) // self.frame_samples
        if not count:
            return np.zeros((0, self.bands), np.float32)
        if self.normalised:
            samples = at_standard_level(samples, self.sample_rate)
        size = self.window_samples
        padded = np.pad(samples, size // 2, "reflect")
        frames = np.lib.stride_tricks.sliding_window_view(padded, size)[:: self.frame_samples]
        blocks = np.split(frames[:count], range(_FRAMES_AT_ONCE, count, _FRAMES_AT_ONCE))
        taper = np.hanning(size + 1)[:-1]
        filters = _filters(self.sample_rate, size, self.bands)
        power = np.concatenate([np.abs(np.fft.rfft(b * taper)) ** 2 @ filters for b in blocks])
        logarithm = np.log10(np.maximum(power, 1e-10))
        return np.asarray(np.maximum(logarithm, logarithm.max() - _DECADES) / 4 + 1, np.float32)


@functools.cache
def _filters(rate: int, size: int, mel_bins: int) -> Array:
    """Returns triangles [size / 2 + 1, mel_bins] of equal area."""
    mels = np.linspace(0, _KNEE_MEL + np.log(rate / 2 / _KNEE_HERTZ) / _LOG_STEP, mel_bins + 2)
    edges = _KNEE_HERTZ * np.where(
        mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp((mels - _KNEE_MEL) * _LOG_STEP)
    )
    hertz = np.fft.rfftfreq(size, 1 / rate)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.stack([np.interp(hertz, c, [0, 2 / (c[2] - c[0]), 0]) for c in corners], axis=1)
