"""Makes the sounds of a recording in which nobody speaks: a room, hiss, hum, knocks, silence."""

import numpy as np

from sprint_bridge.nn.frontends.levels import LEVEL_FRAME_SECONDS
from sprint_bridge.util.arrays import Array

_MAINS_HERTZ = (50, 60)
_MAX_HARMONICS = 40


def background(length: int, rate: int, speech: Array, random: np.random.Generator) -> Array:
    """Returns [length] with a deviation of 1. It may be the room in which `speech` [N] was said."""
    kind = random.choice(["room", "hiss", "hum"], p=[0.3, 0.4, 0.3])
    if kind == "room":
        sound = _filtered_noise(length, _quiet_spectrum(speech, rate), random)
    elif kind == "hiss":
        sound = _hiss(length, rate, random)
    else:
        hiss_decibels = random.uniform(-100, -10)
        sound = _hum(length, rate, random) + _gain(hiss_decibels) * _hiss(length, rate, random)
    if random.random() < 0.4:  # as traffic and wind do
        knots = random.uniform(-6, 6, 2 + length // rate)
        sound *= _gain(np.interp(np.arange(length) / rate, np.arange(len(knots)), knots))
    return _unit(sound)


def knocks(length: int, rate: int, random: np.random.Generator) -> Array:
    """Returns [length]: about one click or thump in two seconds, with peaks of up to 1."""
    sound = np.zeros(length)
    for start in random.integers(0, length, 1 + random.poisson(length / rate / 2)).tolist():
        decay = rate * 10 ** random.uniform(-3, -1.2)
        count = min(round(6 * decay), length - start)
        burst = _hiss(max(count, 2), rate, random)[:count] * np.exp(-np.arange(count) / decay)
        sound[start : start + count] += _gain(random.uniform(-25, -10)) * burst
    return sound


def _hiss(length: int, rate: int, random: np.random.Generator) -> Array:
    """From white over pink to brown, and often cut off as by a telephone or a codec."""
    hertz = np.linspace(0, rate / 2, 513)
    spectrum = np.maximum(hertz, 30) ** -max(random.uniform(-0.3, 1.1), 0)
    if random.random() < 0.3:
        spectrum *= np.where(hertz < random.uniform(0.3, 0.95) * rate / 2, 1, 1e-3)
    return _filtered_noise(length, spectrum, random)


def _hum(length: int, rate: int, random: np.random.Generator) -> Array:
    hertz = random.choice(_MAINS_HERTZ) + random.normal(0, 0.02)
    phases = 2 * np.pi * hertz * np.arange(length) / rate
    slope = random.uniform(0.3, 2)
    return _unit(
        sum(
            random.uniform(0.1, 1) * number**-slope * np.sin(number * phases + random.uniform(0, 7))
            for number in range(1, 1 + round(_MAX_HARMONICS ** random.random()))
        )
        + np.zeros(length)
    )


def _quiet_spectrum(speech: Array, rate: int) -> Array:
    """Returns the magnitudes of its quietest frame. Its samples might hold a soft word."""
    size = min(int(LEVEL_FRAME_SECONDS * rate), len(speech))
    frames = speech[: len(speech) // size * size].reshape(-1, size)
    deviations = frames.std(axis=1)
    quietest = frames[np.where(deviations > 0, deviations, np.inf).argmin()]
    power = np.abs(np.fft.rfft((quietest - quietest.mean()) * np.hanning(size))) ** 2
    return np.asarray(np.sqrt(np.convolve(power, np.ones(9), "same")) + 1e-12)


def _filtered_noise(length: int, spectrum: Array, random: np.random.Generator) -> Array:
    size = 1 << (length - 1).bit_length()  # Other sizes can be very slow.
    white = np.fft.rfft(random.normal(size=size))
    shape = np.interp(np.linspace(0, 1, len(white)), np.linspace(0, 1, len(spectrum)), spectrum)
    return _unit(np.fft.irfft(white * shape, size)[:length])


def _unit(sound: Array) -> Array:
    return np.asarray(sound / max(float(sound.std()), 1e-30))


def _gain(decibels: float | Array) -> Array:
    return np.asarray(10 ** (np.asarray(decibels) / 20))
