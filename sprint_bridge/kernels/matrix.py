"""Products with packed weight matrices, and the log-softmax that follows the last of them."""

import ctypes
from typing import Any

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.kernels import reference
from sprint_bridge.kernels.library import (
    PRECISIONS,
    address,
    aligned_empty,
    check_status,
    huge_empty,
    instruction_set,
    isa_number,
    library,
)
from sprint_bridge.kernels.threads import row_shares, run_all

# Less work than this does not pay for a thread.
_OPERATIONS_PER_THREAD = 2**24


class _Matrix(ctypes.Structure):
    """`sb_matrix` of kernels.h."""

    _fields_ = (
        ("isa", ctypes.c_int32),
        ("precision", ctypes.c_int32),
        ("rows", ctypes.c_int64),
        ("columns", ctypes.c_int64),
        ("data", ctypes.c_void_p),
    )


class _View(ctypes.Structure):
    """`sb_view` of kernels.h."""

    _fields_ = (("data", ctypes.c_void_p), ("row", ctypes.c_int64), ("column", ctypes.c_int64))


def view(array: Array) -> Any:
    return ctypes.byref(_View(array.ctypes.data, array.strides[0] // 4, array.strides[1] // 4))


class PackedMatrix:
    """Weights [K, N] in the layout and precision that the kernels read."""

    def __init__(self, weights: Array, precision: str = "float32", is_hot: bool = False) -> None:
        """`is_hot` is for a matrix that lives long and is read for every frame."""
        weights = np.require(weights, np.float32, "A")
        self.rows, self.columns = weights.shape
        self._precision = precision
        matrix = _Matrix(isa_number(), PRECISIONS.index(precision), self.rows, self.columns)
        self.handle = ctypes.byref(matrix)
        size = library().sb_packed_bytes(self.handle)
        self._data = huge_empty(size) if is_hot else aligned_empty([size], np.uint8)
        matrix.data = self._data.ctypes.data
        library().sb_pack(self.handle, view(weights))

    def apply(self, inputs: Array, bias: Array | None = None, threads: int = 1) -> Array:
        """Returns inputs [M, K] times the weights plus bias [N], as [M, N]."""
        if inputs.ndim != 2 or inputs.shape[1] != self.rows:
            raise ValueError(f"Inputs of shape {inputs.shape} do not fit {self.rows} rows.")
        inputs = np.require(inputs, np.float32, "A")
        if self._precision != "float32" and inputs.strides[1] != inputs.itemsize:
            inputs = np.ascontiguousarray(inputs)
        out = aligned_empty([len(inputs), self.columns])
        bias_address = address(bias, [self.columns])

        def multiply(rows: slice) -> None:
            part, target = inputs[rows], out[rows].ctypes.data
            status = library().sb_multiply(self.handle, view(part), len(part), bias_address, target)
            check_status(status)

        least_rows = _OPERATIONS_PER_THREAD // max(self.rows * self.columns, 1) + 8
        run_all(multiply, row_shares(len(inputs), threads, least_rows), threads)
        return out


def log_softmax_in_place(
    logits: Array, sign: float = 1.0, offset: Array | None = None, threads: int = 1
) -> int | None:
    """Makes logits [T, C] sign * log_softmax + offset [C]. Returns a non-finite frame, if any."""
    frames, classes = logits.shape
    shift = np.zeros(classes, np.float32) if offset is None else offset
    if instruction_set() is None:
        if not (finite := np.isfinite(logits).all(axis=1)).all():
            return int(finite.argmin())
        logits[:] = sign * reference.log_softmax(logits) + shift
        return None

    def normalise(rows: slice) -> int | None:
        count = rows.stop - rows.start
        values = address(logits[rows], [count, classes])
        bad = library().sb_log_softmax(
            isa_number(), values, count, classes, sign, address(shift, [classes])
        )
        return None if bad < 0 else int(rows.start + bad)

    shares = row_shares(frames, threads, _OPERATIONS_PER_THREAD // (32 * classes) + 1)
    return next((bad for bad in run_all(normalise, shares, threads) if bad is not None), None)
