"""An LSTM that scores one segment at a time. Gate blocks are in the order i, f, g, o."""

import numpy as np

from sprint_bridge.nn.kernels.epilogue import Epilogue
from sprint_bridge.nn.kernels.library import (
    address,
    aligned_empty,
    check_status,
    contiguous,
    library,
)
from sprint_bridge.nn.kernels.matrix import PackedMatrix, view
from sprint_bridge.nn.kernels.threads import ThreadPool
from sprint_bridge.util.arrays import Array

# Gates are computed block by block, so that they stay in the cache and long segments stay small.
_BLOCK_FRAMES = 540


class PackedLstm:
    """One direction, packed once from kernel [D, 4H], recurrent [H, 4H] and bias [4H]."""

    def __init__(
        self, kernel: Array, recurrent: Array, bias: Array, reverse: bool, precision: str
    ) -> None:
        self._kernel = PackedMatrix(kernel, precision)
        self._recurrent = PackedMatrix(recurrent, precision, is_hot=True)
        self._bias = np.ascontiguousarray(bias, np.float32)
        self._reverse = reverse

    def apply(self, inputs: Array, threads: int = 1, out: Array | None = None) -> Array:
        """Maps one segment [T, D] to [T, H]. `out` may be some columns of a wider array."""
        units = self._recurrent.rows
        out = aligned_empty([len(inputs), units]) if out is None else out
        inputs = contiguous(inputs)
        fits = inputs.shape == (len(out), self._kernel.rows) and out.shape == (len(inputs), units)
        if not fits or out.dtype != np.float32 or (units > 1 and out.size and out.strides[1] != 4):
            raise ValueError(f"This LSTM cannot map {inputs.shape} to {out.dtype} {out.shape}.")
        order = slice(None, None, -1 if self._reverse else 1)
        if threads > 1:
            with ThreadPool(threads) as pool:
                self._apply_in_blocks(inputs[order], out[order], pool)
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

    def _apply_in_blocks(self, inputs: Array, out: Array, pool: ThreadPool) -> None:
        """Only the product of the inputs can be shared among threads."""
        state = np.zeros((2, self._recurrent.rows), np.float32)
        for start in range(0, len(inputs), _BLOCK_FRAMES):
            block = inputs[start : start + _BLOCK_FRAMES]
            gates = self._kernel.apply(block, Epilogue(self._bias), pool)
            status = library().sb_lstm_steps(
                self._recurrent.handle,
                address(gates, [len(gates), 4 * self._recurrent.rows]),
                len(gates),
                state.ctypes.data,
                out[start:].ctypes.data,
                out.strides[0] // 4,
            )
            check_status(status)
