"""Loads the native library and picks its instruction set. ctypes releases the GIL in each call."""

import contextlib
import ctypes
import functools
import importlib.util
import math
import mmap
import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError

INSTRUCTION_SETS = ("portable", "avx2", "avx512", "avx512vnni", "neon", "neondot")
PRECISIONS = ("float32", "float16", "int8", "int8_rotated")
ISA_VARIABLE = "SPRINT_BRIDGE_KERNELS"
WHY_MISSING = (
    f"the native kernels were not built, as no C compiler was found, or {ISA_VARIABLE} is `none`"
)

_HUGE_PAGE_BYTES = 2**21
_POINTER = ctypes.c_void_p
_I32 = ctypes.c_int32
_I64 = ctypes.c_int64
_FLOAT = ctypes.c_float
_ROWS = [_I32, _POINTER, _POINTER, _I64, _I64]  # instruction set, pool, input and its shape
_SIGNATURES = {
    "sb_supports": (_I32, [_I32]),
    "sb_packed_bytes": (_I64, [_POINTER]),
    "sb_pack": (_I32, [_POINTER] * 2),
    "sb_open_pool": (_POINTER, [_I32]),
    "sb_close_pool": (None, [_POINTER]),
    "sb_multiply": (_I32, [*[_POINTER] * 3, _I64, _POINTER, _POINTER]),
    "sb_convolve": (_I32, [_POINTER] * 6),
    "sb_convolve_depthwise": (_I32, [_I32, *[_POINTER] * 6]),
    "sb_pool_window": (_I32, [_I32, _POINTER, _I32, *[_POINTER] * 3]),
    "sb_scale": (_I32, [*_ROWS, *[_POINTER] * 3]),
    "sb_layer_norm": (_I32, [*_ROWS, _FLOAT, *[_POINTER] * 3]),
    "sb_multiply_normalised": (_I32, [*[_POINTER] * 3, _I64, *[_POINTER] * 3]),
    "sb_gate": (_I32, [*_ROWS, _I32, _I32, _POINTER]),
    "sb_attend": (_I32, [_I32, _POINTER, _POINTER]),
    "sb_lstm_steps": (_I32, [_POINTER, _POINTER, _I64, _POINTER, _POINTER, _I64]),
    "sb_lstm_segment": (_I32, [*[_POINTER] * 4, _I64, _POINTER, _I64]),
    "sb_tape_floats": (_I64, [_POINTER, _I64]),
    "sb_stack_forward": (_I32, [_POINTER] * 3),
    "sb_stack_backward": (_I32, [_POINTER] * 2),
    "sb_stack_input_gradient": (_I32, [_POINTER] * 2),
    "sb_best_path": (_I32, [*[_POINTER] * 2, _I64, _I64, _POINTER, _I64, _I64, *[_POINTER] * 2]),
    "sb_log_softmax": (_I64, [*_ROWS, _FLOAT, _POINTER]),
    "sb_full_sum": (_I32, [*[_POINTER] * 2, _I64, _I64, _POINTER, _I64, _I64, *[_POINTER] * 2]),
}


def library_path() -> str | None:
    spec = importlib.util.find_spec("sprint_bridge.nn.kernels._native")
    return spec.origin if spec else None


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(library_path())
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype = result
        function.argtypes = arguments
    return loaded


@functools.cache
def supported_instruction_sets() -> tuple[str, ...]:
    if library_path() is None:
        return ()
    return tuple(name for isa, name in enumerate(INSTRUCTION_SETS) if library().sb_supports(isa))


def instruction_set() -> str | None:
    """Returns the widest set that this CPU has, or the forced one; None without kernels."""
    supported = supported_instruction_sets()
    forced = os.environ.get(ISA_VARIABLE, "")
    if not forced:
        return supported[-1] if supported else None
    if forced not in (*supported, "none"):
        choices = ", ".join([*supported, "none"])
        raise ConfigError(f"{ISA_VARIABLE} is {forced!r}, but here it can only be: {choices}.")
    return None if forced == "none" else forced


def isa_number() -> int:
    if (name := instruction_set()) is None:
        raise ConfigError(f"This needs the kernels, but {WHY_MISSING}.")
    return INSTRUCTION_SETS.index(name)


def aligned_empty(shape: Sequence[int], dtype: DTypeLike = np.float32) -> Array:
    """Allocates on a cache line's edge, which also lets TensorFlow adopt it without a copy."""
    size = math.prod(shape)
    raw = np.empty(size + 64, dtype)
    start = -raw.ctypes.data % 64 // raw.itemsize
    return raw[start : start + size].reshape(shape)


def huge_empty(size: int) -> Array:
    """Allocates bytes in huge pages where the system has them.

    They are contiguous in physical memory too, so a matrix that is read again for every frame
    spreads evenly over the cache.
    """
    if size < _HUGE_PAGE_BYTES // 4 or not hasattr(mmap, "MADV_HUGEPAGE"):
        return aligned_empty([size], np.uint8)
    memory = mmap.mmap(-1, size + 2 * _HUGE_PAGE_BYTES, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with contextlib.suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    raw = np.frombuffer(memory, np.uint8)
    start = -raw.ctypes.data % _HUGE_PAGE_BYTES
    return raw[start : start + size]


def contiguous(array: Array) -> Array:
    """Returns the array as the kernels read it, which is a copy only if it has to be."""
    array = np.ascontiguousarray(array, np.float32)
    return array if array.flags.aligned else array.copy()


def address(array: Array | None, shape: Sequence[int], dtype: DTypeLike = np.float32) -> int | None:
    """Returns where an array starts, once it is certain to be what the kernel will touch."""
    if array is None:
        return None
    if array.shape != tuple(shape) or array.dtype != dtype or not array.flags.c_contiguous:
        raise ValueError(
            f"A kernel needs contiguous {np.dtype(dtype)} {tuple(shape)}, "
            f"but got {array.dtype} {array.shape}."
        )
    return int(array.ctypes.data)


def check_status(status: int) -> None:
    if status:
        raise MemoryError("A native kernel could not allocate its working memory.")
