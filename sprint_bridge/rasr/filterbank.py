"""The sizes that go with filterbank.flow."""

import math

import numpy as np
from numpy.typing import ArrayLike

from sprint_bridge.arrays import Array

BANDS = 40


def mel(hertz: ArrayLike) -> Array:
    return np.asarray(2595 * np.log10(1 + np.asarray(hertz) / 700))


def filter_width(sample_rate: int) -> float:
    """Returns a width in mel of which BANDS just fit. RASR stretches them to cover the rest."""
    return math.floor(20 * float(mel(sample_rate / 2)) / (BANDS + 1)) / 10
