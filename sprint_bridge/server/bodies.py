"""Requests' bodies to segments, and results to the chunks of a response."""

import io
import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.server.limits import (
    MAX_NAME_LENGTH,
    MAX_RPC_BATCH,
    MAX_WAIT_SECONDS,
    Refusal,
)
from sprint_bridge.util.arrays import Array

_VALUES_PER_JSON_CHUNK = 2**13
_BYTES_PER_NPY_CHUNK = 2**18
_MAX_NPY_HEADER = 2**14


def from_json(body: bytearray, max_frames: int) -> Any:
    # A list takes 20 times the memory of its text, so they are counted before they are made.
    if body.count(b"[") + body.count(b"{") > MAX_RPC_BATCH * (max_frames + MAX_NAME_LENGTH):
        raise Refusal(413, f"The body has more than the limit of {max_frames} frames.")
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"The body is neither JSON nor a .npy file: {error}.") from None


def from_npy(body: bytearray) -> Array:
    """Believes the header's shape only as far as the body bears it out, and never unpickles."""
    file = io.BytesIO(body[:_MAX_NPY_HEADER])
    formats = np.lib.format
    try:
        is_first = formats.read_magic(file) == (1, 0)
        read_header = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        values = np.frombuffer(body, dtype, math.prod(shape), file.tell())
        return values.reshape(shape, order="F" if is_fortran else "C")
    except Exception as error:  # NumPy's header parser raises many kinds.
        raise Refusal(400, f"The .npy body cannot be read: {error}.") from None


def as_segment(data: Any, name: Any) -> Segment:
    try:
        is_numeric = isinstance(data, np.ndarray) or all(
            type(value) in (int, float) for frame in data for value in frame
        )
        features = np.asarray(data) if is_numeric else None
    except (ValueError, TypeError):
        features = None
    if features is None or features.ndim != 2 or features.dtype.kind not in "fiu":
        raise Refusal(400, "`data` must be numbers [time, dimension].")
    if name is not None and not (isinstance(name, str) and len(name) <= MAX_NAME_LENGTH):
        raise Refusal(400, f"`name` must be text of at most {MAX_NAME_LENGTH} characters.")
    return Segment(name, features)


def as_seconds(given: Any) -> float:
    try:
        if float(given) >= 0:
            return min(float(given), MAX_WAIT_SECONDS)
    except (TypeError, ValueError, OverflowError):
        pass
    raise Refusal(400, "`wait` must be a number of seconds.")


def open_object(fields: dict[str, Any], last_key: str) -> bytes:
    """Returns the start of a JSON object, up to the value of its last key."""
    return f"{json.dumps(fields).removesuffix('}')}, {json.dumps(last_key)}: ".encode()


def json_rows(outputs: Array) -> Iterator[bytes]:
    """Yields [T, C] as JSON, a few rows at a time: as Python's lists it is 8 times as large."""
    step = max(_VALUES_PER_JSON_CHUNK // outputs.shape[1], 1)
    yield b"["
    for start in range(0, len(outputs), step):
        rows = json.dumps(outputs[start : start + step].tolist())[1:-1]
        yield f"{', ' if start else ''}{rows}".encode()
    yield b"]"


def npy_header(outputs: Array) -> bytes:
    fields = {"descr": outputs.dtype.str, "fortran_order": False, "shape": outputs.shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), fields)
    return file.getvalue()


def npy_rows(outputs: Array) -> Iterator[bytes]:
    step = max(_BYTES_PER_NPY_CHUNK // (outputs.shape[1] * outputs.itemsize), 1)
    return (outputs[start : start + step].tobytes() for start in range(0, len(outputs), step))
