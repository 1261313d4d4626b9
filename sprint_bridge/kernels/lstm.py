"""LSTM layers for scoring and for training. Gate blocks are in the order i, f, g, o."""

import ctypes
from typing import Any

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.kernels.library import address, aligned_empty, check_status, library
from sprint_bridge.kernels.matrix import PackedMatrix, view
from sprint_bridge.kernels.threads import row_shares, run_all

# Gates are computed block by block, so that they stay in the cache and long segments stay small.
_BLOCK_FRAMES = 540
_LEAST_ROWS_PER_THREAD = 4


class _Sequences(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("batch", "frames", "reverse")),
        *((name, ctypes.c_void_p) for name in ("lengths", "gates", "cells")),
    )


def _sequences(gates: Array, cells: Array | None, lengths: Array, units: int, reverse: bool) -> Any:
    batch, frames = gates.shape[:2]
    pointers = (
        address(lengths, [batch], np.int32),
        address(gates, [batch, frames, 4 * units]),
        address(cells, [batch, frames, units]),
    )
    return ctypes.byref(_Sequences(batch, frames, reverse, *pointers))


class PackedLstm:
    """One direction, packed once from kernel [D, 4H], recurrent [H, 4H] and bias [4H]."""

    def __init__(
        self, kernel: Array, recurrent: Array, bias: Array, reverse: bool, precision: str
    ) -> None:
        self._kernel = PackedMatrix(kernel, precision)
        self._recurrent = PackedMatrix(recurrent, precision, is_hot=True)
        self._bias, self._reverse = np.ascontiguousarray(bias, np.float32), reverse

    def apply(self, inputs: Array, threads: int = 1, out: Array | None = None) -> Array:
        """Maps one segment [T, D] to [T, H]. `out` may be some columns of a wider array."""
        units = self._recurrent.rows
        out = aligned_empty([len(inputs), units]) if out is None else out
        inputs = np.require(inputs, np.float32, ["A", "C"])
        fits = inputs.shape == (len(out), self._kernel.rows) and out.shape == (len(inputs), units)
        if not fits or out.dtype != np.float32 or (units > 1 and out.size and out.strides[1] != 4):
            raise ValueError(f"This LSTM cannot map {inputs.shape} to {out.dtype} {out.shape}.")
        order = slice(None, None, -1 if self._reverse else 1)
        if threads > 1:
            self._apply_in_blocks(inputs[order], out[order], threads)
        else:
            self._apply_woven(inputs[order], out[order])
        return out

    def _apply_woven(self, inputs: Array, out: Array) -> None:
        status = library().sb_lstm_segment(
            self._kernel.handle,
            self._recurrent.handle,
            address(self._bias, [self._kernel.columns]),
            view(inputs),
            len(inputs),
            out.ctypes.data,
            out.strides[0] // 4,
        )
        check_status(status)

    def _apply_in_blocks(self, inputs: Array, out: Array, threads: int) -> None:
        """Only the product of the inputs can be shared among threads."""
        units = self._recurrent.rows
        hidden, state = aligned_empty([_BLOCK_FRAMES, units]), np.zeros((2, units), np.float32)
        for start in range(0, len(inputs), _BLOCK_FRAMES):
            block = slice(start, start + _BLOCK_FRAMES)
            gates = self._kernel.apply(inputs[block], self._bias, threads)
            lengths = np.array([len(gates)], np.int32)
            sequences = _sequences(gates[None], None, lengths, units, reverse=False)
            status = library().sb_lstm_forward(
                self._recurrent.handle, sequences, state.ctypes.data, hidden.ctypes.data
            )
            check_status(status)
            out[block] = hidden[: len(gates)]


def lstm_forward(
    inputs: Array,
    lengths: Array,
    kernel: Array,
    recurrent: Array,
    bias: Array,
    reverse: bool,
    threads: int = 1,
) -> tuple[Array, Array, Array]:
    """Maps inputs [B, T, D] to hidden [B, T, H], with the gates and cells that backward needs."""
    batch, frames, input_dim = inputs.shape
    units, packed = len(recurrent), PackedMatrix(recurrent)
    gates = PackedMatrix(kernel).apply(inputs.reshape(-1, input_dim), bias, threads)
    gates = gates.reshape(batch, frames, 4 * units)
    hidden, cells = aligned_empty([batch, frames, units]), aligned_empty([batch, frames, units])

    def scan(rows: slice) -> None:
        state = np.zeros((2, rows.stop - rows.start, units), np.float32)
        sequences = _sequences(gates[rows], cells[rows], lengths[rows], units, reverse)
        target = hidden[rows].ctypes.data
        check_status(library().sb_lstm_forward(packed.handle, sequences, state.ctypes.data, target))

    run_all(scan, row_shares(batch, threads, _LEAST_ROWS_PER_THREAD), threads)
    return hidden, gates, cells


def lstm_backward(
    d_hidden: Array,
    lengths: Array,
    recurrent: Array,
    gates: Array,
    cells: Array,
    reverse: bool,
    threads: int = 1,
) -> tuple[Array, Array]:
    """From d_hidden [B, T, H], returns the gradients of the gates [B, T, 4H] and the bias [4H]."""
    batch, _, units = cells.shape
    transposed, d_gates = PackedMatrix(recurrent.T), aligned_empty(gates.shape)

    def scan(rows: slice) -> Array:
        d_bias = np.zeros(4 * units, np.float32)
        status = library().sb_lstm_backward(
            transposed.handle,
            _sequences(gates[rows], cells[rows], lengths[rows], units, reverse),
            address(d_hidden[rows], cells[rows].shape),
            d_gates[rows].ctypes.data,
            d_bias.ctypes.data,
        )
        check_status(status)
        return d_bias

    d_biases = run_all(scan, row_shares(batch, threads, _LEAST_ROWS_PER_THREAD), threads)
    return d_gates, np.sum(d_biases, axis=0)


def lstm_input_gradient(d_gates: Array, kernel: Array, threads: int = 1) -> Array:
    """Maps d_gates [B, T, 4H] to the gradient of the inputs [B, T, D]."""
    flat = PackedMatrix(kernel.T).apply(d_gates.reshape(-1, kernel.shape[1]), threads=threads)
    return flat.reshape(*d_gates.shape[:2], len(kernel))


def lstm_weight_gradients(
    d_gates: Array, inputs: Array, hidden: Array, reverse: bool, threads: int = 1
) -> tuple[Array, Array]:
    """Returns the gradients of the kernel [D, 4H] and the recurrent weights [H, 4H]."""
    earlier = np.roll(hidden, -1 if reverse else 1, axis=1)
    earlier[:, -1 if reverse else 0] = 0
    flat = d_gates.reshape(-1, d_gates.shape[2])
    packed = PackedMatrix(flat)
    return (
        packed.apply(inputs.reshape(len(flat), -1).T, threads=threads),
        packed.apply(earlier.reshape(len(flat), -1).T, threads=threads),
    )
