"""The copies of a training utterance: speed perturbation, added noise, and its noise alone.

Recognition gives the model all audio, so it has to learn that rooms and hum have no words, and
that speech under them has.
"""

import zlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sprint_bridge.speech.audio.files import resampled
from sprint_bridge.speech.building.noise import background, knocks
from sprint_bridge.util.arrays import FULL_SCALE, Array

# The shares of the utterances that get such a copy.
_NOISY_SHARE = 0.25
_PAUSE_SHARE = 0.2
_SNR_DECIBELS = (5, 35)
_MAX_PADDING_SECONDS = 1.5
_MAX_PAUSE_SECONDS = 12


@dataclass(frozen=True)
class AugmentedCopy:
    """One segment to train on. `name` is its key in a cache, and seeds its noise."""

    name: str
    kind: Literal["clean", "noisy", "pause"] = "clean"
    speed: float = 1.0

    def samples(self, original: Array, rate: int, new_rate: int) -> Array:
        """Maps the utterance's samples [N] at `rate` to its own [N'] at `new_rate`."""
        speech = resampled(original, rate * self.speed, new_rate)
        if self.kind == "clean":
            return speech
        random = np.random.default_rng(list(self.name.encode()))
        make = _noisy if self.kind == "noisy" else _pause
        return make(speech, new_rate, random).astype(np.float32)


@dataclass(frozen=True)
class Augmentation:
    """Which copies a set has. They follow from the names alone, so that all caches agree."""

    speeds: tuple[float, ...] = (1.0,)
    has_noise: bool = False

    @property
    def growth(self) -> float:
        """About how many times as much audio the copies have."""
        return len(self.speeds) + self.has_noise * (_NOISY_SHARE + _PAUSE_SHARE)

    def copies(self, name: str) -> list[AugmentedCopy]:
        copies = [AugmentedCopy(name if s == 1 else f"{name}#{s}", speed=s) for s in self.speeds]
        lot = zlib.crc32(name.encode()) / 2**32
        if self.has_noise and lot < _NOISY_SHARE:
            copies.append(AugmentedCopy(f"{name}#noisy", "noisy"))
        if self.has_noise and lot >= 1 - _PAUSE_SHARE:
            copies.append(AugmentedCopy(f"{name}#pause", "pause"))
        return copies


def _noisy(speech: Array, rate: int, random: np.random.Generator) -> Array:
    """The noise goes on under the speech, or only lies beside it, as in an edited recording."""
    before, after = (random.uniform(0, _MAX_PADDING_SECONDS, 2) * rate).astype(int).tolist()
    padded = np.pad(speech - speech.mean(), (before, after))
    noise = background(len(padded), rate, speech, random)
    noise *= speech.std() * 10 ** (-random.uniform(*_SNR_DECIBELS) / 20)
    if random.random() < 0.3:
        noise[before : before + len(speech)] = 0
        noise[slice(before) if random.random() < 0.5 else slice(before, None)] = 0
    return np.asarray(padded + noise)


def _pause(speech: Array, rate: int, random: np.random.Generator) -> Array:
    """One or two backgrounds in a row. Some are so faint that only a few bits are left."""
    length = round(rate * _MAX_PAUSE_SECONDS ** random.random())
    edge = int(random.integers(rate // 4, length - rate // 4))
    lengths = [edge, length - edge] if random.random() < 0.3 else [length]
    parts = [background(n, rate, speech, random) * random.uniform(0.1, 1) for n in lengths]
    sound = np.concatenate(parts)
    if random.random() < 0.3:
        sound += 30 * knocks(length, rate, random)
    return np.asarray(np.round(sound * 10 ** random.uniform(0, 3)) / FULL_SCALE)
