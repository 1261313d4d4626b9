"""Gives Whisper's encoder a stand-in for the padding to 30 s, which it has always been trained on.

Without that padding, its outputs for a few seconds of audio are far from what they should be. But
padding costs as much as speech. As it looks much the same after any sound, a few of its frames are
computed once, and each attention layer keeps them as its `fillers`.
"""

from dataclasses import replace

import numpy as np

from sprint_bridge.nn.backends.native.network import NativeBackend
from sprint_bridge.nn.frontends.whisper_mel import WhisperMel
from sprint_bridge.nn.graph.graph import FEATURES
from sprint_bridge.nn.graph.rewriting import sources_of
from sprint_bridge.nn.io.lazy import LazyArray
from sprint_bridge.nn.pretrained.model import Pretrained
from sprint_bridge.nn.pretrained.parts import joining
from sprint_bridge.util.arrays import Array

_FILLERS = 64
_SOUND_SHARE = 0.2  # of the window; the rest is the padding
_SOUND_RMS = 0.1
_STRIDE = 2  # feature frames for each of attention's


def with_fillers(encoder: Pretrained) -> Pretrained:
    """Returns any other encoder than Whisper's as it is, and so one that has fillers."""
    attention = {
        name: layer
        for name, layer in encoder.layers.items()
        if layer["class"] == "self_attention" and not layer.get("fillers")
    }
    if not attention or not isinstance(encoder.front_end, WhisperMel):
        return encoder
    window = next(iter(attention.values()))["max_frames"]
    sources = [sources_of(layer)[0] for layer in attention.values()]
    computation = joining(encoder, sources).computation
    backend = NativeBackend(computation, lambda _: encoder.weights, "float16", threads=1)
    inputs = backend.run([{FEATURES: _padded_noise(encoder.front_end, window)}])[0]
    # The middles of equal parts, as the frames at the padding's ends are unlike the rest.
    places = np.linspace(_SOUND_SHARE * window, window, 2 * _FILLERS + 1)[1::2].astype(int)
    layers = {name: layer | {"fillers": _FILLERS} for name, layer in attention.items()}
    weights = {
        f"{name}/fillers": LazyArray(frames.shape, frames.copy)
        for name, frames in zip(attention, np.hsplit(inputs[places], len(sources)), strict=True)
    }
    return replace(encoder, layers=encoder.layers | layers, weights={**encoder.weights, **weights})


def _padded_noise(front_end: WhisperMel, window: int) -> Array:
    """Returns features [_STRIDE * window, D]."""
    samples = np.random.default_rng(0).normal(
        0, _SOUND_RMS, _STRIDE * window * front_end.frame_samples
    )
    samples[round(_SOUND_SHARE * len(samples)) :] = 0
    return replace(front_end, normalised=False).features(samples)
