"""Reading and writing the little-endian values that RASR's and TensorFlow's files consist of."""

import struct
from typing import Any

from sprint_bridge.util.errors import DataError


class Reader:
    """A cursor over bytes that never reads past their end. `where` names them in errors."""

    def __init__(self, content: bytes, where: str, position: int = 0) -> None:
        self._content = content
        self._where = where
        self.position = position

    @property
    def remaining(self) -> int:
        return len(self._content) - self.position

    def damaged(self, detail: str) -> DataError:
        return DataError(f"{self._where} is damaged: {detail}. Write it again.")

    def take(self, size: int) -> bytes:
        if not 0 <= size <= self.remaining:
            raise self.damaged(f"it ends after {len(self._content)} bytes, in mid-record")
        self.position += size
        return self._content[self.position - size : self.position]

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack("<" + layout, self.take(struct.calcsize("<" + layout)))

    def u32(self) -> int:
        return int.from_bytes(self.take(4), "little")

    def string(self) -> str:
        return self.take(self.u32()).decode("utf-8", errors="surrogateescape")

    def varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise self.damaged("a number is longer than 64 bits")


def pack_string(text: str) -> bytes:
    encoded = text.encode("utf-8", errors="surrogateescape")
    return struct.pack("<I", len(encoded)) + encoded


def pack_varint(value: int) -> bytes:
    packed = bytearray()
    while value >= 0x80:
        packed.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*packed, value])
