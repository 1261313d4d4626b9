"""Writes and removes the three files of a TensorFlow checkpoint, without TensorFlow.

`nn/io/tf_checkpoint.py` describes the layout. RETURNN only asks that a `.meta` file exists, so
ours is an empty graph whose version names this package. That tells our files from RETURNN's.
"""

import struct
from pathlib import Path

import numpy as np

from sprint_bridge.nn.io.binary import pack_varint
from sprint_bridge.nn.io.tf_checkpoint import DTYPES, FOOTER_BYTES, TABLE_MAGIC, masked_checksum
from sprint_bridge.util.arrays import Array, Weights
from sprint_bridge.util.atomic import write_files

# In the order of writing: whoever finds the index finds all, and `.meta` tells whose a rest is.
ENDINGS = (".meta", ".data-00000-of-00001", ".index")
_DTYPE_NUMBERS = {np.dtype(name): number for number, name in DTYPES.items()}


def files_of(prefix: Path) -> list[Path]:
    return [Path(f"{prefix}{ending}") for ending in ENDINGS]


def write_tf_checkpoint(prefix: Path, variables: Weights, retry_seconds: float = 0.0) -> None:
    one_shard = _number(1, 1)
    first_version = _message(3, _number(1, 1))
    entries = {b"": one_shard + first_version}
    data = bytearray()
    for name in sorted(variables, key=str.encode):
        content = variables[name].tobytes()
        entries[name.encode()] = _entry(variables[name], len(data), content)
        data += content
    contents = (_META, memoryview(data), _table(entries))
    write_files(dict(zip(files_of(prefix), contents, strict=True)), retry_seconds)


def remove_if_ours(prefix: Path) -> None:
    meta = files_of(prefix)[0]
    if meta.is_file() and meta.stat().st_size == len(_META) and meta.read_bytes() == _META:
        for path in reversed(files_of(prefix)):
            path.unlink(missing_ok=True)


def _number(field: int, value: int) -> bytes:
    return pack_varint(field << 3) + pack_varint(value)


def _message(field: int, content: bytes) -> bytes:
    return pack_varint(field << 3 | 2) + pack_varint(len(content)) + content


def _entry(array: Array, offset: int, content: bytes) -> bytes:
    """Returns a BundleEntryProto: type, shape, offset, size and checksum."""
    shape = b"".join(_message(2, _number(1, size)) for size in array.shape)
    checksum = pack_varint(6 << 3 | 5) + struct.pack("<I", masked_checksum(content))
    place = _number(4, offset) + _number(5, len(content))
    return _number(1, _DTYPE_NUMBERS[array.dtype]) + _message(2, shape) + place + checksum


def _table(entries: dict[bytes, bytes]) -> bytes:
    """Returns a LevelDB table with all its sorted entries in one block."""
    table = bytearray()

    def add_block(items: dict[bytes, bytes]) -> bytes:
        """Returns the block's handle. No key shares a prefix, and there is one restart point."""
        sizes = (
            b"\0" + pack_varint(len(k)) + pack_varint(len(v)) + k + v for k, v in items.items()
        )
        block = b"".join(sizes) + struct.pack("<II", 0, 1)
        handle = pack_varint(len(table)) + pack_varint(len(block))
        block += b"\0"  # It is not compressed.
        table.extend(block + struct.pack("<I", masked_checksum(block)))
        return handle

    data_handle = add_block(entries)
    footer = add_block({}) + add_block({max(entries): data_handle})
    return bytes(table) + footer.ljust(FOOTER_BYTES - len(TABLE_MAGIC), b"\0") + TABLE_MAGIC


_META = _message(1, _message(1, b"sprint_bridge")) + _message(2, b"")
