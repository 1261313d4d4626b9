"""Products with packed weight matrices."""

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np

from sprint_bridge.nn.kernels.epilogue import PLAIN, Epilogue
from sprint_bridge.nn.kernels.library import (
    PRECISIONS,
    address,
    aligned_empty,
    check_status,
    contiguous,
    huge_empty,
    isa_number,
    library,
)
from sprint_bridge.nn.kernels.threads import ONE_THREAD, ThreadPool
from sprint_bridge.util.arrays import Array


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


class _Norm(ctypes.Structure):
    """`sb_norm` of kernels.h."""

    _fields_ = (("epsilon", ctypes.c_float), ("gain", ctypes.c_void_p), ("bias", ctypes.c_void_p))


@dataclass(frozen=True)
class InputNorm:
    """A layer norm with gain and bias [K], which a product applies as it reads its inputs."""

    epsilon: float
    gain: Array
    bias: Array


class PackedMatrix:
    """Weights [K, N] in the layout and precision that the kernels read."""

    def __init__(self, weights: Array, precision: str = "float32", is_hot: bool = False) -> None:
        """`is_hot` is for a matrix that lives long and is read for every frame."""
        weights = np.require(weights, np.float32, "A")
        self.rows, self.columns = weights.shape
        matrix = _Matrix(isa_number(), PRECISIONS.index(precision), self.rows, self.columns)
        self.handle = ctypes.byref(matrix)
        size = library().sb_packed_bytes(self.handle)
        self._data = huge_empty(size) if is_hot else aligned_empty([size], np.uint8)
        matrix.data = self._data.ctypes.data
        check_status(library().sb_pack(self.handle, view(weights)))

    def apply(
        self,
        inputs: Array,
        epilogue: Epilogue = PLAIN,
        pool: ThreadPool = ONE_THREAD,
        norm: InputNorm | None = None,
    ) -> Array:
        """Returns inputs [..., K] times the weights, as [..., N]."""
        if inputs.shape[-1] != self.rows:
            raise ValueError(f"Inputs of shape {inputs.shape} do not fit {self.rows} rows.")
        rows = contiguous(inputs).reshape(-1, self.rows)
        out = aligned_empty([*inputs.shape[:-1], self.columns])
        factors = pool.handle, self.handle, rows.ctypes.data, len(rows)
        result = epilogue.handle(out.shape), out.ctypes.data
        if norm is None:
            check_status(library().sb_multiply(*factors, *result))
        else:
            given = _Norm(norm.epsilon, *(address(v, [self.rows]) for v in (norm.gain, norm.bias)))
            check_status(library().sb_multiply_normalised(*factors, ctypes.byref(given), *result))
        return out
