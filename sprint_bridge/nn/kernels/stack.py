"""Layers of LSTMs over a batch, and their gradient. Gate blocks are in the order i, f, g, o."""

import ctypes
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sprint_bridge.nn.kernels.library import (
    address,
    aligned_empty,
    check_status,
    isa_number,
    library,
)
from sprint_bridge.util.arrays import Array

_I64 = ctypes.c_int64
_POINTER = ctypes.c_void_p
# A tape's last number says what it holds.
_GATES = 1.0
_GRADIENTS = 2.0


class _Lstm(ctypes.Structure):
    """`sb_lstm` of kernels.h."""

    _fields_ = (("reverse", _I64), ("weights", _POINTER * 3), ("gradients", _POINTER * 3))


class _Layer(ctypes.Structure):
    """`sb_layer` of kernels.h."""

    _fields_ = (
        *((name, _I64) for name in ("inputs", "units", "count")),
        ("lstms", ctypes.POINTER(_Lstm)),
        ("tape", _POINTER),
    )


class _Stack(ctypes.Structure):
    """`sb_stack` of kernels.h."""

    _fields_ = (
        *((name, ctypes.c_int32) for name in ("isa", "threads")),
        *((name, _I64) for name in ("steps", "depth")),
        *((name, _POINTER) for name in ("starts", "places")),
        ("layers", ctypes.POINTER(_Layer)),
    )


@dataclass(frozen=True)
class StackLayer:
    """LSTMs of one size that read the same inputs. Their outputs stand side by side."""

    inputs: int
    units: int
    reverse: tuple[bool, ...]  # one for each LSTM

    @property
    def outputs(self) -> int:
        return self.units * len(self.reverse)

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Each LSTM's kernel, recurrent weights and bias."""
        width = 4 * self.units
        return [(self.inputs, width), (self.units, width), (width,)] * len(self.reverse)


class Stack:
    """Each layer reads the one before. Rows have `lengths` [B] of `frames` T.

    `weights`, and their gradients, are flat lists in the order of the layers' `shapes`.
    """

    def __init__(
        self,
        layers: Sequence[StackLayer],
        weights: Sequence[Array],
        lengths: Array,
        frames: int,
        threads: int,
    ) -> None:
        if any(below.outputs != above.inputs for below, above in itertools.pairwise(layers)):
            raise ValueError(f"These layers do not fit each other: {layers}.")
        self._layers = layers
        self._weights = weights
        self._starts, self._places, self._padding = _real_frames(lengths, frames)
        self._native_layers = (_Layer * len(layers))()
        self._lstms: list[_Lstm] = []
        for native, layer in zip(self._native_layers, layers, strict=True):
            lstms = (_Lstm * len(layer.reverse))(*map(_Lstm, layer.reverse))
            native.inputs = layer.inputs
            native.units = layer.units
            native.count = len(lstms)
            native.lstms = lstms
            self._lstms += lstms
        self._shapes = [shape for layer in layers for shape in layer.shapes]
        self._point("weights", weights)
        order = self._starts.ctypes.data, self._places.ctypes.data
        sizes = len(self._starts) - 1, len(layers)
        self._handle = ctypes.byref(
            _Stack(isa_number(), threads, *sizes, *order, self._native_layers)
        )
        self._tape_sizes = [
            library().sb_tape_floats(self._handle, layer) + 1 for layer in range(len(layers))
        ]

    def forward(self, inputs: Array) -> tuple[Array, list[Array]]:
        """Maps inputs [B, T, D] to the last layer's outputs, with a tape for each layer."""
        tapes = [aligned_empty([size]) for size in self._tape_sizes]
        for tape in tapes:
            tape[-1] = _GATES
        self._take(tapes, _GATES)
        given = address(inputs, [*self._padding.shape, self._layers[0].inputs])
        outputs = self._sequences(self._layers[-1].outputs)
        check_status(library().sb_stack_forward(self._handle, given, outputs.ctypes.data))
        return outputs, tapes

    def backward(self, d_outputs: Array, tapes: Sequence[Array]) -> list[Array]:
        """Returns the weights' gradients. It writes over the tapes, so they serve only once."""
        self._take(tapes, _GATES)
        given = address(d_outputs, [*self._padding.shape, self._layers[-1].outputs])
        gradients = [aligned_empty(shape) for shape in self._shapes]
        self._point("gradients", gradients)
        for tape in tapes:
            tape[-1] = _GRADIENTS
        check_status(library().sb_stack_backward(self._handle, given))
        return gradients

    def input_gradient(self, tapes: Sequence[Array]) -> Array:
        """Returns [B, T, D], from the tapes as `backward` left them."""
        self._take(tapes, _GRADIENTS)
        result = self._sequences(self._layers[0].inputs)
        check_status(library().sb_stack_input_gradient(self._handle, result.ctypes.data))
        return result

    def _point(self, field: str, arrays: Sequence[Array]) -> None:
        pointers = [address(*pair) for pair in zip(arrays, self._shapes, strict=True)]
        for index, lstm in enumerate(self._lstms):
            setattr(lstm, field, tuple(pointers[3 * index : 3 * index + 3]))

    def _take(self, tapes: Sequence[Array], content: float) -> None:
        for layer, tape, size in zip(self._native_layers, tapes, self._tape_sizes, strict=True):
            layer.tape = address(tape, [size])
            if tape[-1] != content:
                raise ValueError("An LSTM's gradient can be taken once for each forward pass.")

    def _sequences(self, width: int) -> Array:
        """Returns [B, T, width] with zeros in the padding, for a kernel to fill the rest."""
        result = aligned_empty([*self._padding.shape, width])
        result[self._padding] = 0
        return result


def _real_frames(lengths: Array, frames: int) -> tuple[Array, Array, Array]:
    """Returns the `starts` and `places` of kernels.h, and where the padding is, [B, T]."""
    padding = np.arange(frames) >= lengths[:, None]
    rows = np.argsort(-lengths, kind="stable")
    steps, ranks = np.nonzero(~padding[rows].T)
    starts = np.append(np.flatnonzero(ranks == 0), len(ranks))
    return starts.astype(np.int64), (rows[ranks] * frames + steps).astype(np.int64), padding
