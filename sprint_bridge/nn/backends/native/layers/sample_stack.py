"""Convolutions over single samples, block by block. Their first results are 7 MB a second."""

from dataclasses import replace

import numpy as np

from sprint_bridge.nn.backends.native.operation import ARITHMETIC, Call, Loader, Operation, computes
from sprint_bridge.nn.backends.native.plan import SampleStack, Step
from sprint_bridge.nn.graph.layers.convolution import Conv
from sprint_bridge.nn.graph.layers.encoders import TimeNorm
from sprint_bridge.nn.kernels.convolution import Slide, convolve
from sprint_bridge.nn.kernels.library import aligned_empty, contiguous
from sprint_bridge.nn.kernels.matrix import PackedMatrix
from sprint_bridge.util.arrays import Array

_BLOCK_SAMPLES = 11520  # few enough for the last cache, and enough to pay for reading the weights
_PATCHES_AT_ONCE = 2**14


@computes(SampleStack)
def sample_stack(spec: SampleStack, loader: Loader) -> Operation:
    steps = list(spec.steps)
    slidings = [step.spec.slidings[0] for step in steps if isinstance(step.spec, Conv)]
    span = stride = 1  # in samples, of one of the last outputs
    for sliding in slidings:
        span += (sliding.span - 1) * stride
        stride *= sliding.stride
    block = max(_BLOCK_SAMPLES // stride, 1)
    normalised = None
    if isinstance(steps[1].spec, TimeNorm):
        normalised = _NormalisedConv(steps.pop(0), steps[0], loader)
    loaded = [
        ARITHMETIC[type(step.spec)](step.spec, loader.of(step))
        for step in (steps[1:] if normalised else steps)
    ]

    def run(x: Array, call: Call) -> Array:
        out = aligned_empty([max((len(x) - span) // stride + 1, 0), call.step.shape.dim])
        operations = [normalised.for_segment(x), *loaded] if normalised and len(out) else loaded
        for first in range(0, len(out), block):
            values = x[first * stride : (first + block - 1) * stride + span]
            for step, operation in zip(steps, operations, strict=True):
                values = operation(values, replace(call, step=step))
            out[first : first + block] = values
        return out

    return run


class _NormalisedConv:
    """A convolution and its norm over time, whose statistics follow from those of the patches."""

    def __init__(self, conv: Step, norm: Step, loader: Loader) -> None:
        assert isinstance(conv.spec, Conv)
        assert isinstance(norm.spec, TimeNorm)
        self._sliding = conv.spec.slidings[0]
        self._epsilon = norm.spec.epsilon
        # The norm takes the convolution's own bias away again.
        self._filters = loader.of(conv).weight("W").reshape(-1, conv.spec.n_out)
        self._scale = loader.of(norm).weight("scale")
        self._bias = loader.of(norm).weight("bias")

    def for_segment(self, samples: Array) -> Operation:
        """Takes all samples [N, 1], and returns the operation for any block of them."""
        sliding = self._sliding
        patches = np.lib.stride_tricks.sliding_window_view(samples[:, 0], sliding.size)
        patches = patches[:: sliding.stride]
        mean = patches.mean(0, np.float64)
        covariance = np.zeros((sliding.size, sliding.size))
        for first in range(0, len(patches), _PATCHES_AT_ONCE):
            centred = patches[first : first + _PATCHES_AT_ONCE] - mean
            covariance += centred.T @ centred / len(patches)
        variance = (covariance @ self._filters * self._filters).sum(0)
        gain = self._scale / np.sqrt(variance + self._epsilon)
        matrix = PackedMatrix(self._filters * gain)
        bias = contiguous(self._bias - mean @ self._filters * gain)

        def run(x: Array, call: Call) -> Array:
            slide = Slide(int(sliding.rule(len(x))), sliding.size, sliding.stride)
            return convolve(x, matrix, [slide], call.epilogue(bias), call.pool)

        return run
