"""Self-attention over one segment, in memory that is linear in its length."""

import ctypes
from typing import NamedTuple

import numpy as np

from sprint_bridge.nn.kernels.library import (
    address,
    aligned_empty,
    check_status,
    contiguous,
    isa_number,
    library,
)
from sprint_bridge.nn.kernels.threads import ONE_THREAD, ThreadPool
from sprint_bridge.util.arrays import Array


class Fillers(NamedTuple):
    """Frames [F, heads, K + K + V] that all queries attend to, each as if to `weight` frames."""

    projected: Array
    weight: float


class _Attention(ctypes.Structure):
    """`sb_attention` of kernels.h."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("frames", "fillers", "heads", "key_dim")),
        *((name, ctypes.c_int64) for name in ("value_dim", "clipping", "is_causal", "may_round")),
        ("filler_weight", ctypes.c_float),
        *((name, ctypes.c_void_p) for name in ("input", "positions", "out")),
    )


def attend(
    projected: Array,
    key_dim: int,
    positions: Array | None = None,
    is_causal: bool = False,
    pool: ThreadPool = ONE_THREAD,
    may_round: bool = False,
    fillers: Fillers | None = None,
) -> Array:
    """Maps each head's query, key and value [T, heads, K + K + V] to [T, heads, V].

    `positions` [2 * clipping + 1, K] is added to a key, by how far it is ahead of the query.
    With `may_round`, the products may be those of 16-bit integers.
    """
    frames, heads, width = projected.shape
    value_dim = width - 2 * key_dim
    clipping = 0 if positions is None else len(positions) // 2
    projected = contiguous(np.concatenate([projected, fillers.projected]) if fillers else projected)
    out = aligned_empty([frames, heads, value_dim])
    attention = _Attention(
        *(frames, len(projected) - frames, heads, key_dim, value_dim, clipping, is_causal),
        *(may_round, fillers.weight if fillers else 1),
        *(projected.ctypes.data, address(positions, [2 * clipping + 1, key_dim]), out.ctypes.data),
    )
    check_status(library().sb_attend(isa_number(), pool.handle, ctypes.byref(attention)))
    return out
