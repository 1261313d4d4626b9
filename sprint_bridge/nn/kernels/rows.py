"""Kernels that treat each row of an array [..., N] alone: norms, gating and the log-softmax."""

import math

import numpy as np

from sprint_bridge.nn.kernels import reference
from sprint_bridge.nn.kernels.epilogue import ACTIVATIONS, PLAIN, Epilogue
from sprint_bridge.nn.kernels.library import (
    address,
    aligned_empty,
    check_status,
    contiguous,
    instruction_set,
    isa_number,
    library,
)
from sprint_bridge.nn.kernels.threads import ONE_THREAD, ThreadPool
from sprint_bridge.util.arrays import Array


def scale(
    inputs: Array, gain: Array | None, epilogue: Epilogue = PLAIN, pool: ThreadPool = ONE_THREAD
) -> Array:
    """Returns inputs times gain [N]. Without a gain, it only applies the epilogue."""
    inputs = contiguous(inputs)
    out = aligned_empty(inputs.shape)
    status = library().sb_scale(
        *(isa_number(), pool.handle, *_rows(inputs), address(gain, inputs.shape[-1:])),
        *(epilogue.handle(out.shape), out.ctypes.data),
    )
    check_status(status)
    return out


def layer_norm(
    inputs: Array,
    epsilon: float,
    gain: Array | None,
    epilogue: Epilogue = PLAIN,
    pool: ThreadPool = ONE_THREAD,
) -> Array:
    """Gives each row the mean 0 and the variance 1, and multiplies it by gain [N]."""
    inputs = contiguous(inputs)
    out = aligned_empty(inputs.shape)
    status = library().sb_layer_norm(
        *(isa_number(), pool.handle, *_rows(inputs), epsilon, address(gain, inputs.shape[-1:])),
        *(epilogue.handle(out.shape), out.ctypes.data),
    )
    check_status(status)
    return out


def gate(
    inputs: Array, activation: str, gate_activation: str, pool: ThreadPool = ONE_THREAD
) -> Array:
    """Maps [..., 2N] to [..., N]: the activated first half times the activated second."""
    *leading, columns = inputs.shape
    inputs = contiguous(inputs)
    out = aligned_empty([*leading, columns // 2])
    status = library().sb_gate(
        *(isa_number(), pool.handle, address(inputs, [*leading, 2 * out.shape[-1]])),
        *(math.prod(leading), out.shape[-1]),
        *(ACTIVATIONS.index(activation), ACTIVATIONS.index(gate_activation), out.ctypes.data),
    )
    check_status(status)
    return out


def log_softmax_in_place(
    logits: Array, sign: float = 1.0, offset: Array | None = None, threads: int = 1
) -> int | None:
    """Makes logits [T, C] sign * log_softmax + offset [C]. Returns a non-finite frame, if any."""
    classes = logits.shape[1]
    shift = np.zeros(classes, np.float32) if offset is None else offset
    if instruction_set() is None:
        if not (finite := np.isfinite(logits).all(axis=1)).all():
            return int(finite.argmin())
        logits[:] = sign * reference.log_softmax(logits) + shift
        return None
    with ThreadPool(threads) as pool:
        frame = library().sb_log_softmax(
            isa_number(), pool.handle, *_rows(logits), sign, address(shift, [classes])
        )
    return None if frame < 0 else int(frame)


def _rows(array: Array) -> tuple[int | None, int, int]:
    return address(array, array.shape), math.prod(array.shape[:-1]), array.shape[-1]
