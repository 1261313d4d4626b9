"""What a kernel does to its results while they are still in the cache."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sprint_bridge.nn.kernels.library import address
from sprint_bridge.util.arrays import Array

ACTIVATIONS = ("identity", "relu", "sigmoid", "tanh", "swish", "gelu", "rough_gelu")


class _Epilogue(ctypes.Structure):
    """`sb_epilogue` of kernels.h."""

    _fields_ = (
        ("bias", ctypes.c_void_p),
        ("activation", ctypes.c_int32),
        ("scale", ctypes.c_float),
        ("residual", ctypes.c_void_p),
    )


@dataclass(frozen=True)
class Epilogue:
    """Makes a result x [..., N] into scale * activation(x + bias [N]) + residual [..., N]."""

    bias: Array | None = None
    activation: str = "identity"
    scale: float = 1.0
    residual: Array | None = None

    def handle(self, shape: Sequence[int]) -> Any:
        """Returns the kernels' argument for a result of that shape."""
        bias = address(self.bias, shape[-1:])
        residual = address(self.residual, shape)
        activation = ACTIVATIONS.index(self.activation)
        return ctypes.byref(_Epilogue(bias, activation, self.scale, residual))


PLAIN = Epilogue()
