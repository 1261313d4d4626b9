"""Reads the variables of a TensorFlow checkpoint without TensorFlow, which is slow to import.

The `.index` file is a LevelDB table from variable name to a protocol buffer that gives the
type, shape, data file and offset of the variable's raw bytes.
"""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from sprint_bridge.nn.io.binary import Reader
from sprint_bridge.nn.io.lazy import LazyArray, LazyWeights, OpenFile
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.text import read_bytes

TABLE_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
FOOTER_BYTES = 48
DTYPES = {1: "<f4", 2: "<f8", 3: "<i4", 9: "<i8", 19: "<f2"}
_DTYPE, _SHAPE, _SHARD, _OFFSET, _SIZE, _CHECKSUM, _SLICES = range(1, 8)


def open_tf_checkpoint(prefix: Path) -> LazyWeights:
    """Verifies the numeric variables of `<prefix>.index`, and leaves large ones in their files."""
    where = f"The checkpoint {prefix}.index"
    index = read_bytes(f"{prefix}.index", "checkpoint")
    footer = Reader(index[-FOOTER_BYTES:], where)
    if not index.endswith(TABLE_MAGIC):
        raise footer.damaged("it does not end like a TensorFlow index")
    footer.varint(), footer.varint()  # The meta index is unused.
    entries = {
        name.decode(errors="replace"): dict(_fields(value, where))
        for _, handle in _block(index, footer, where)
        for name, value in _block(index, Reader(handle, where), where)
    }
    shards = entries.pop("", {}).get(1, 1)
    open_file = functools.cache(OpenFile)
    return {
        name: _variable(prefix, name, entry, shards, open_file)
        for name, entry in entries.items()
        if entry.get(_DTYPE) in DTYPES
    }


def masked_checksum(content: bytes) -> int:
    crc = int(google_crc32c.value(content))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _block(index: bytes, handle: Reader, where: str) -> Iterator[tuple[bytes, bytes]]:
    outer = Reader(index, where, handle.varint())
    content = outer.take(handle.varint() + 1)
    if outer.u32() != masked_checksum(content) or content[-1] != 0:
        raise outer.damaged("a checksum is wrong")
    restarts = int.from_bytes(content[-5:-1], "little")
    reader = Reader(content[: -5 - 4 * restarts], where)
    key = b""
    while reader.remaining:
        shared = reader.varint()
        unshared = reader.varint()
        value_size = reader.varint()
        key = key[:shared] + reader.take(unshared)
        yield key, reader.take(value_size)


def _fields(content: bytes, where: str) -> Iterator[tuple[int, Any]]:
    reader = Reader(content, where)
    while reader.remaining:
        number, kind = divmod(reader.varint(), 8)
        if kind == 0:
            yield number, reader.varint()
        elif kind == 2:
            yield number, reader.take(reader.varint())
        else:
            yield number, int.from_bytes(reader.take(4 if kind == 5 else 8), "little")


def _variable(
    prefix: Path,
    name: str,
    entry: dict[int, Any],
    shards: int,
    open_file: Callable[[Path], OpenFile],
) -> LazyArray:
    path = Path(f"{prefix}.data-{entry.get(_SHARD, 0):05d}-of-{shards:05d}")
    where = f"Variable {name!r} of {path}"
    if _SLICES in entry:
        raise DataError(f"{where} is stored in slices, which is not supported.")
    try:
        file = open_file(path)
        offset = entry.get(_OFFSET, 0)
        file.content.seek(offset)
        content = file.content.read(entry.get(_SIZE, 0))
    except OSError as error:
        raise DataError(f"Cannot read the checkpoint file {path}: {error.strerror}.") from error
    if masked_checksum(content) != entry.get(_CHECKSUM):
        raise DataError(f"{where} is damaged or cut off. Copy the checkpoint again.")
    dims = [dim for number, dim in _fields(entry.get(_SHAPE, b""), where) if number == 2]
    shape = [dict(_fields(dim, where)).get(1, 0) for dim in dims]
    return file.lazy(np.frombuffer(content, DTYPES[entry[_DTYPE]]).reshape(shape), offset)
