"""An LSTM over a batch, and its gradient. Gate blocks are in the order i, f, g, o.

The gradient comes in three parts, so that the inputs' can be left out and the weights' can wait.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.kernels.library import address, aligned_empty, check_status, isa_number, library
from sprint_bridge.kernels.matrix import PackedMatrix
from sprint_bridge.kernels.threads import row_shares, run_all

_UNIT_MULTIPLE = 16  # SB_UNIT_MULTIPLE
_LEAST_ROWS_PER_THREAD, _LEAST_FRAMES_PER_THREAD = 4, 48


class _Batch(ctypes.Structure):
    _fields_ = (
        ("isa", ctypes.c_int32),
        *((name, ctypes.c_int64) for name in ("inputs", "units", "steps")),
        *((name, ctypes.c_void_p) for name in ("starts", "places", "tape", "d_gates")),
    )


class _Order:
    """The real frames of a batch, in the order that kernels.h describes."""

    def __init__(self, lengths: Array, frames: int, reverse: bool) -> None:
        lengths = np.clip(lengths, 0, frames)
        rows = np.argsort(-lengths, kind="stable")
        steps = np.arange(lengths.max(initial=0))[:, None]
        is_real = steps < lengths[rows]
        places = rows * frames + (lengths[rows] - 1 - steps if reverse else steps)
        self._places = places[is_real].astype(np.int64)
        self._starts = np.concatenate([[0], is_real.sum(axis=1).cumsum()]).astype(np.int64)
        self.fields = len(steps), self._starts.ctypes.data, self._places.ctypes.data
        self.count, self.padding = len(self._places), np.arange(frames) >= lengths[:, None]


@functools.lru_cache(maxsize=8)
def _order(lengths: bytes, frames: int, reverse: bool) -> _Order:
    """All layers and passes of a step ask for the same few."""
    return _Order(np.frombuffer(lengths, np.int32), frames, reverse)


class BatchLstm:
    """One direction, from D `inputs` to H `units`. Rows have `lengths` [B] of `frames` T."""

    def __init__(
        self, inputs: int, units: int, reverse: bool, threads: int, lengths: Array, frames: int
    ) -> None:
        self._inputs, self._units, self._threads = inputs, units, threads
        self._padded = units + -units % _UNIT_MULTIPLE
        self._order = _order(np.asarray(lengths, np.int32).tobytes(), int(frames), reverse)
        self._batch = _Batch(isa_number(), inputs, units, *self._order.fields)
        self._handle = ctypes.byref(self._batch)
        self._tape_shape = [library().sb_tape_floats(self._handle)]
        self._d_gates_shape = [self._order.count + 1, 4 * self._padded]

    def forward(
        self, inputs: Array, kernel: Array, recurrent: Array, bias: Array
    ) -> tuple[Array, Array]:
        """Maps inputs [B, T, D] to hidden [B, T, H], with the tape that the gradient needs."""
        tape, hidden = aligned_empty(self._tape_shape), self._sequences(self._units)
        self._batch.tape = tape.ctypes.data
        packed, bias = PackedMatrix(self._padded_kernel(kernel)), self._padded_gates(bias)
        given = address(bias, [4 * self._padded]), self._address(inputs, self._inputs)
        self._share_frames(library().sb_lstm_project, packed.handle, *given)
        packed = PackedMatrix(self._padded_recurrent(recurrent))
        self._share_rows(library().sb_lstm_forward, packed.handle, hidden.ctypes.data)
        return hidden, tape

    def backward(self, d_hidden: Array, tape: Array, recurrent: Array) -> Array:
        """Maps d_hidden [B, T, H] to the gates' gradient, which only the other parts can read."""
        d_gates = aligned_empty(self._d_gates_shape)
        self._batch.tape, self._batch.d_gates = address(tape, self._tape_shape), d_gates.ctypes.data
        packed = PackedMatrix(self._padded_recurrent(recurrent).T)
        given = self._address(d_hidden, self._units)
        self._share_rows(library().sb_lstm_backward, packed.handle, given)
        return d_gates

    def input_gradient(self, d_gates: Array, kernel: Array) -> Array:
        """Returns [B, T, D]."""
        self._batch.d_gates = address(d_gates, self._d_gates_shape)
        packed, result = PackedMatrix(self._padded_kernel(kernel).T), self._sequences(self._inputs)
        self._share_frames(library().sb_lstm_input_gradient, packed.handle, result.ctypes.data)
        return result

    def weight_gradients(self, d_gates: Array, tape: Array) -> list[Array]:
        """Returns those of the kernel [D, 4H], the recurrent weights [H, 4H] and the bias [4H]."""
        self._batch.tape = address(tape, self._tape_shape)
        self._batch.d_gates = address(d_gates, self._d_gates_shape)
        heights, group = ((self._inputs,), (self._units,), ()), 4 * _UNIT_MULTIPLE
        results = [aligned_empty([*height, 4, self._padded]) for height in heights]
        groups = row_shares(4 * self._padded // group, self._threads)
        columns = [slice(share.start * group, share.stop * group) for share in groups]
        self._run(library().sb_lstm_weight_gradients, columns, *(r.ctypes.data for r in results))
        return [result[..., : self._units].reshape(*result.shape[:-2], -1) for result in results]

    def _padded_kernel(self, kernel: Array) -> Array:
        return self._padded_gates(kernel.reshape(self._inputs, 4 * self._units))

    def _padded_recurrent(self, recurrent: Array) -> Array:
        return self._padded_gates(recurrent.reshape(self._units, 4 * self._units))

    def _padded_gates(self, weights: Array) -> Array:
        if self._padded == self._units:
            return weights
        padded = np.zeros((*weights.shape[:-1], 4, self._padded), np.float32)
        padded[..., : self._units] = weights.reshape(*weights.shape[:-1], 4, self._units)
        return padded.reshape(*weights.shape[:-1], -1)

    def _sequences(self, width: int) -> Array:
        """Returns [B, T, width] with zeros in the padding, for a kernel to fill the rest."""
        result = aligned_empty([*self._order.padding.shape, width])
        result[self._order.padding] = 0
        return result

    def _address(self, sequences: Array, width: int) -> int | None:
        return address(sequences, [*self._order.padding.shape, width])

    def _share_frames(self, kernel: Callable[..., int], *arguments: Any) -> None:
        shares = row_shares(self._order.count, self._threads, _LEAST_FRAMES_PER_THREAD)
        self._run(kernel, shares, *arguments)

    def _share_rows(self, kernel: Callable[..., int], *arguments: Any) -> None:
        shares = row_shares(len(self._order.padding), self._threads, _LEAST_ROWS_PER_THREAD)
        self._run(kernel, shares, *arguments)

    def _run(self, kernel: Callable[..., int], shares: list[slice], *arguments: Any) -> None:
        def work(share: slice) -> None:
            check_status(kernel(self._handle, *arguments, share.start, share.stop))

        run_all(work, shares, self._threads)
