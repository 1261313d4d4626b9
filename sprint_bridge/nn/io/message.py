"""Nested dictionaries and lists of plain values and arrays as bytes, without pickle.

Layout: u64 size of a JSON header, the header, then the arrays' bytes in the header's order.
"""

import io
import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import DataError

_ARRAY = "$array"


def encode(message: Any) -> bytes:
    arrays: list[Array] = []

    def describe(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            raise TypeError(f"A message cannot hold {value!r}.")
        arrays.append(value)
        return {_ARRAY: [value.dtype.str, value.shape]}

    header = json.dumps(message, default=describe).encode()
    return b"".join([len(header).to_bytes(8, "little"), header, *(a.tobytes() for a in arrays)])


def decode(content: bytes) -> Any:
    return read_message(io.BytesIO(content).read)


def read_message(read: Callable[[int], bytes]) -> Any:
    """Reads one message with `read(size)`. Raises EOFError if the bytes end before it does."""

    def exactly(size: int) -> bytes:
        content = read(size) if size else b""
        if len(content) != size:
            raise EOFError
        return content

    def restore(value: dict[str, Any]) -> Any:
        if _ARRAY not in value:
            return value
        dtype = np.dtype(value[_ARRAY][0])
        shape = value[_ARRAY][1]
        return np.frombuffer(exactly(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)

    try:
        return json.loads(exactly(int.from_bytes(exactly(8), "little")), object_hook=restore)
    except (ValueError, TypeError, OverflowError, MemoryError) as error:
        raise DataError(f"A message is damaged: {error}.") from error
