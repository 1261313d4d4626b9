"""The front end of systems that are trained from scratch."""

import functools
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from sprint_bridge.nn.frontends.front_end import FrontEnd
from sprint_bridge.nn.frontends.levels import at_standard_level, is_loud
from sprint_bridge.util.arrays import FULL_SCALE, Array

_FRAMES_AT_ONCE = 4096
_DITHER = 2  # the span of digital silence, in steps of 16 bits
_QUIET_SHARE = 0.1
_CEPSTRA = 13
_MIN_DROP = 0.75  # from speech to a pause, in powers of ten: 15 dB


@dataclass(frozen=True)
class LogMel(FrontEnd):
    """Log-mel energies of 25 ms, less their mean over the speech, or else over the pauses too.

    If `normalised`, the samples are first brought to one level, so that their gain does not count.
    """

    kind: ClassVar[str] = "log_mel"

    bands: int = 40  # mel bins; configs and checkpoints have this key
    mean_of_speech: bool = True
    normalised: bool = False

    @property
    def dimension(self) -> int:
        return self.bands

    def features(self, samples: Array) -> Array:
        """Audio without any sound gives zeros."""
        if self.normalised:
            samples = at_standard_level(samples, self.sample_rate)
        signal = samples.astype(np.float32) * FULL_SCALE
        is_mute = np.ptp(self._frames(signal), axis=1) <= _DITHER
        if is_mute.all():
            return np.zeros((len(is_mute), self.bands), np.float32)
        signal -= np.float32(0.97) * np.concatenate([signal[:1], signal[:-1]])
        features = self._log_mel(self._frames(signal))
        sound = features[~is_mute]
        speech = sound[is_loud(sound.mean(axis=1))]
        features[is_mute] = _background(sound, speech.mean(), int(is_mute.sum()))
        mean = (speech if self.mean_of_speech else sound).mean(axis=0)
        return np.asarray(features - mean, np.float32)

    def _frames(self, signal: Array) -> Array:
        """Returns a view [T, 25 ms]. The last is the first to reach the end, filled with zeros."""
        length = round(0.025 * self.sample_rate)
        padding = max(length - len(signal), (length - len(signal)) % self.frame_samples)
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(signal, (0, padding)), length)
        return np.asarray(windows[:: self.frame_samples])

    def _log_mel(self, frames: Array) -> Array:
        window = np.hamming(frames.shape[1])
        size = 1 << (len(window) - 1).bit_length()
        filters = _filters(self.sample_rate, size, self.bands)
        blocks = np.split(frames, range(_FRAMES_AT_ONCE, len(frames), _FRAMES_AT_ONCE))
        spectra = (np.abs(np.fft.rfft(block * window, size)) for block in blocks)
        energies = np.concatenate([spectrum @ filters for spectrum in spectra])
        return np.asarray(np.log10(energies + 1))


def _background(sound: Array, speech_level: float, count: int) -> Array:
    """Returns frames [count, D] to stand in for digital silence, which no microphone gives.

    They are the quietest of `sound` [T, D] in no order, and made quieter if those are speech.
    """
    levels = sound.mean(axis=1)
    quiet = sound[levels <= np.quantile(levels, _QUIET_SHARE)]
    quiet = quiet - max(quiet.mean() - (speech_level - _MIN_DROP), 0)
    return np.asarray(np.random.default_rng(0).choice(quiet, count))


def mel(hertz: ArrayLike) -> Array:
    return np.asarray(2595 * np.log10(1 + np.asarray(hertz) / 700))


@functools.cache
def _filters(rate: int, size: int, mel_bins: int) -> Array:
    """Returns triangles [size / 2 + 1, mel_bins] that are evenly spaced in mel."""
    places = mel(np.fft.rfftfreq(size, 1 / rate)) / mel(rate / 2) * (mel_bins + 1)
    return np.asarray(np.maximum(1 - np.abs(places[:, None] - np.arange(1, mel_bins + 1)), 0))


def cepstra(log_mel: Array) -> Array:
    """Maps [T, D] to [T, 13], which suit Gaussians better. The first is the level."""
    count = log_mel.shape[1]
    cosines = np.cos(np.outer(np.arange(count) + 0.5, np.arange(_CEPSTRA)) * np.pi / count)
    return np.asarray(log_mel @ cosines)
