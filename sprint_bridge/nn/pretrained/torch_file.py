"""The tensors in a file of `torch.save`, such as pytorch_model.bin, without PyTorch.

The file has a pickle that describes each tensor as a view of a storage, and the storages' bytes.
Since PyTorch 1.6 they are members of an uncompressed ZIP archive; before, they stood in a row.
"""

import functools
import io
import math
import struct
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import ml_dtypes
import numpy as np

from sprint_bridge.nn.io.lazy import LazyArray, LazyWeights
from sprint_bridge.nn.pretrained.plain_pickle import PickledCall, read_pickle
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.limits import MAX_SMALL_TEXT_BYTES

_READ_ERRORS = (OSError, ValueError, OverflowError, RuntimeError, struct.error, zipfile.BadZipFile)
_OLD_MAGIC = 0x1950A86A20F9469CFC6C
_ZIP_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of two fields that follow it.
_TYPES = {
    "torch.FloatStorage": "<f4",
    "torch.DoubleStorage": "<f8",
    "torch.HalfStorage": "<f2",
    "torch.BFloat16Storage": ml_dtypes.bfloat16,
    "torch.LongStorage": "<i8",
    "torch.IntStorage": "<i4",
    "torch.ShortStorage": "<i2",
    "torch.CharStorage": "i1",
    "torch.ByteStorage": "u1",
    "torch.BoolStorage": "u1",
}


@dataclass(frozen=True)
class _Tensor:
    """A view of a storage that has `storage_size` items. Offset and strides count items too."""

    storage: str
    storage_size: int
    dtype: np.dtype[Any]
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def storage_bytes(self) -> int:
        return self.storage_size * self.dtype.itemsize


def read_torch_file(path: Path) -> LazyWeights:
    """Returns a state dictionary's tensors, each in its own type. Anything else is refused."""
    try:
        with path.open("rb") as file:
            is_zip = file.peek(2).startswith(b"PK")
            tensors, places = _zip_layout(file) if is_zip else _old_layout(file)
        for name, tensor in tensors.items():
            place = places.get(tensor.storage, range(0))
            if len(place) != tensor.storage_bytes or place.stop > path.stat().st_size:
                raise ValueError(f"the values of {name} are not all there")
    except _READ_ERRORS as error:
        raise DataError(
            f"Cannot read the weights in {path}: {error}. Fetch it again, or have "
            "`save_pretrained` of transformers write it."
        ) from error
    return {
        name: LazyArray(one.shape, functools.partial(_read, path, places[one.storage].start, one))
        for name, one in tensors.items()
    }


def _zip_layout(file: IO[bytes]) -> tuple[dict[str, _Tensor], dict[str, range]]:
    """Returns the tensors, and where in the file each storage's bytes are."""
    members = {}
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if member.compress_type == zipfile.ZIP_STORED:
                file.seek(member.header_offset)
                start = sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))) + file.tell()
                members[member.filename.partition("/")[2]] = range(start, start + member.file_size)

    def content(name: str) -> bytes:
        place = members.get(name, range(0))
        file.seek(place.start)
        return file.read(min(len(place), MAX_SMALL_TEXT_BYTES))

    if "data.pkl" not in members or content("byteorder") == b"big":
        raise ValueError("it is no archive that PyTorch wrote on a little-endian machine")
    tensors = _tensors(read_pickle(io.BytesIO(content("data.pkl"))))
    return tensors, {name.removeprefix("data/"): place for name, place in members.items()}


def _old_layout(file: IO[bytes]) -> tuple[dict[str, _Tensor], dict[str, range]]:
    head = io.BytesIO(file.read(MAX_SMALL_TEXT_BYTES))
    if not head.getvalue().startswith(b"\x80") or read_pickle(head) != _OLD_MAGIC:
        raise ValueError("it is no file of `torch.save`, but perhaps a pointer of Git LFS")
    _version, _machine, state, order = (read_pickle(head) for _ in range(4))
    tensors = _tensors(state)
    sizes = {tensor.storage: tensor.storage_bytes for tensor in tensors.values()}
    if not isinstance(order, list) or not all(isinstance(k, str) and k in sizes for k in order):
        raise ValueError("it has storages that belong to no tensor")
    places = {}
    end = head.tell()
    for storage in order:
        start = end + 8  # after the number of its items
        end = start + sizes[storage]
        places[storage] = range(start, end)
    return tensors, places


def _tensors(state: Any) -> dict[str, _Tensor]:
    if not isinstance(state, dict):
        raise ValueError("it is no dictionary of tensors, and nothing else is read")
    return {str(name): _tensor(name, value) for name, value in state.items()}


def _tensor(name: str, value: Any) -> _Tensor:
    match value:
        case PickledCall("torch._utils._rebuild_parameter", (data, *_)):
            value = data
    match value:
        case PickledCall(
            "torch._utils._rebuild_tensor_v2",
            (
                PickledCall("", ("storage", str(kind), str(storage), _, int(size), *_)),
                int(offset),
                tuple(shape),
                tuple(strides),
                *_,
            ),
        ) if kind in _TYPES and _is_within(size, offset, shape, strides):
            return _Tensor(storage, size, np.dtype(_TYPES[kind]), offset, shape, strides)
    raise ValueError(f"its {name!r} is no plain tensor, and nothing else is read")


def _is_within(size: int, offset: int, shape: tuple[Any, ...], strides: tuple[Any, ...]) -> bool:
    """Says whether a view lies in a storage of `size` items, and is no larger."""
    numbers = (size, offset, *shape, *strides)
    if len(shape) > 32 or not all(isinstance(n, int) and 0 <= n < 2**63 for n in numbers):
        return False
    last = offset + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
    return 0 in shape or (last < size and math.prod(shape) <= size)


def _read(path: Path, start: int, tensor: _Tensor) -> Array:
    if 0 in tensor.shape:
        return np.empty(tensor.shape, tensor.dtype)
    try:
        storage = np.memmap(path, tensor.dtype, "r", start, tensor.storage_size)
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read the weights in {path}: {error}.") from error
    strides = [stride * storage.itemsize for stride in tensor.strides]
    view = np.lib.stride_tricks.as_strided(storage[tensor.offset :], tensor.shape, strides)
    return np.array(view, order="C")
