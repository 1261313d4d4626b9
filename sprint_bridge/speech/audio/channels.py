"""Mixes a recording's channels into one."""

import numpy as np

from sprint_bridge.util.arrays import Array

# An offset or mains hum is alike in all channels, and would hide that the speech is not.
_SPEECH_BAND_HERTZ = (200, 3400)
_ANALYSIS_RATE_HERTZ = 8000
_MIN_CORRELATION = -0.3


def mixed(samples: Array, rate: int) -> Array:
    """Maps a few seconds [N, channels] to their mean [N].

    A channel that is out of phase, as from a miswired cable, is inverted first. It would cancel
    the speech.
    """
    if samples.shape[1] == 1:
        return samples[:, 0]
    channels = np.ascontiguousarray(samples.T)
    low, high = (round(hz * len(samples) / rate) for hz in _SPEECH_BAND_HERTZ)
    step = max(rate // _ANALYSIS_RATE_HERTZ, 1)  # Aliasing does not change how channels relate.
    spectra = np.fft.rfft(channels[:, ::step])[:, low:high].astype(np.complex128)
    products = np.einsum("cf,df->cd", spectra, spectra.conj()).real
    levels = np.sqrt(products.diagonal())
    is_opposed = products < _MIN_CORRELATION * np.outer(levels, levels)
    # The first of the opposed channels keeps its sign, so that successive blocks fit together.
    is_inverted = is_opposed[is_opposed.any(axis=1).argmax()]
    return np.asarray(np.where(is_inverted[:, None], -channels, channels).mean(axis=0))
