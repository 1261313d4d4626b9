"""RASR's archives of named entries: one file, a folder, or a bundle of those."""

import contextlib
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from sprint_bridge.nn.io.binary import Reader, pack_string
from sprint_bridge.util.atomic import written_aside
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.limits import MAX_ENTRY_BYTES, MAX_SMALL_TEXT_BYTES
from sprint_bridge.util.stamp import FileStamp
from sprint_bridge.util.text import content_lines, file_name, read_text

_MAGIC = b"SP_ARC1\0"
_ENTRY_START = 0xAA55AA55
_ENTRY_END = 0x55AA55AA
_SIZES = struct.Struct("<III")  # plain size, compressed size (0 if stored plain), checksum


class _Entry(NamedTuple):
    """Where an entry's bytes are."""

    file: FileStamp
    position: int | None  # of the plain size; None for a file in a folder archive
    size: int
    compressed_size: int


class Archive:
    """Reads entries on demand and keeps no file open, so a bundle may list thousands."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        members = bundle_members(self.path) if self.path.suffix == ".bundle" else [self.path]
        self._entries: dict[str, _Entry] = {}
        for member in members:
            self._entries.update(_index(member))

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def names(self) -> list[str]:
        return list(self._entries)

    def size(self, name: str) -> int:
        return self._entries[name].size

    def where(self, name: str) -> str:
        return f"Entry {name!r} of {self._entries[name].file.path}"

    def read(self, name: str) -> bytes:
        if name not in self._entries:
            raise DataError(f"{self.path} has no entry {name!r}. Is it this corpus's cache?")
        entry = self._entries[name]
        where = self.where(name)
        _check_size(where, max(entry.size, entry.compressed_size))
        stored_size = entry.compressed_size or entry.size
        try:
            # Opening comes first, as that makes NFS drop what it has cached of the file.
            with entry.file.path.open("rb") as file, entry.file.unchanged():
                if entry.position is None:
                    return file.read()
                file.seek(entry.position)
                reader = Reader(file.read(_SIZES.size + stored_size + 4), where)
        except OSError as error:
            raise DataError(f"{where} cannot be read: {error.strerror}.") from error
        sizes = reader.unpack("III")[:2]
        stored = reader.take(stored_size)
        if sizes != (entry.size, entry.compressed_size) or reader.u32() != _ENTRY_END:
            raise reader.damaged("its sizes disagree with the table")
        if not entry.compressed_size:
            return stored
        inflater = zlib.decompressobj(wbits=31)
        try:
            content = inflater.decompress(stored, entry.size + 1)
        except zlib.error as error:
            raise reader.damaged(str(error)) from error
        if len(content) != entry.size or not inflater.eof:
            raise reader.damaged(f"it does not unpack to the stated {entry.size} bytes")
        return content


class ArchiveWriter:
    """Appends entries to an open file. `finish` adds the table."""

    def __init__(self, file: BinaryIO, compress: bool = False) -> None:
        self._file = file
        self._compress = compress
        self._table: dict[str, bytes] = {}
        file.write(_MAGIC + b"\0")

    def add(self, name: str, content: bytes) -> None:
        self.add_parts(name, [content], len(content))

    def add_parts(self, name: str, parts: Iterable[bytes], size: int) -> None:
        """Adds an entry of `size` bytes without holding all of it."""
        if not name or name in self._table:
            raise DataError(f"An archive needs distinct, non-empty names, but got {name!r}.")
        _check_size(f"Entry {name!r}", size)
        file = self._file
        file.write(struct.pack("<I", _ENTRY_START) + pack_string(name))
        position = file.tell()
        compressed_size = 0
        file.write(_SIZES.pack(size, 0, 0))
        if self._compress:
            deflater = zlib.compressobj(wbits=31)
            file.writelines(map(deflater.compress, parts))
            file.write(deflater.flush())
            compressed_size = file.tell() - position - _SIZES.size
            file.seek(position)
            file.write(_SIZES.pack(size, compressed_size, 0))
            file.seek(0, os.SEEK_END)
        else:
            file.writelines(parts)
        file.write(struct.pack("<I", _ENTRY_END))
        self._table[name] = pack_string(name) + struct.pack("<QII", position, size, compressed_size)

    def finish(self) -> None:
        table = self._file.tell()
        self._file.write(struct.pack("<I", len(self._table)) + b"".join(self._table.values()))
        self._file.write(struct.pack("<IQQ", 0, self._file.tell(), table))
        self._file.seek(len(_MAGIC))
        self._file.write(b"\1")


def _check_size(where: str, size: int) -> None:
    if size > MAX_ENTRY_BYTES:
        raise DataError(
            f"{where} has {size} bytes, over the limit of {MAX_ENTRY_BYTES}. Split the segment."
        )


def bundle_members(bundle: Path) -> list[Path]:
    def locate(name: str) -> Path:
        # RASR reads a relative name from the working folder. Beside the bundle is the fallback.
        beside = bundle.parent / (name := file_name(name))
        return beside if not os.path.exists(name) and os.path.exists(beside) else Path(name)

    members = []
    for _, line in content_lines(read_text(bundle, "bundle", MAX_SMALL_TEXT_BYTES)):
        is_one_path = os.path.exists(locate(line))
        members += [locate(name) for name in ([line] if is_one_path else line.split())]
    # Only an archive's last mention counts, and reading it for each could take for ever.
    return list(dict.fromkeys(reversed(members)))[::-1]


def _index(path: Path) -> dict[str, _Entry]:
    try:
        if path.is_dir():
            files = [FileStamp.of(file) for file in sorted(path.rglob("*")) if file.is_file()]
            return {
                file.path.relative_to(path).as_posix(): _Entry(file, None, file.size, 0)
                for file in files
            }
        stamp = FileStamp.of(path)
        with stamp.unchanged(), path.open("rb") as file:
            header = file.read(len(_MAGIC) + 1)
            if header[:-1] != _MAGIC:
                raise DataError(f"{path} is no RASR archive. A bundle's name must end in .bundle.")
            if not header[-1]:
                raise DataError(
                    f"{path} was not finished: its writer was killed, or still runs. Write it anew."
                )
            return _read_table(file, stamp)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read the archive {path}: {reason}.") from error


def _read_table(file: BinaryIO, stamp: FileStamp) -> dict[str, _Entry]:
    path = stamp.path
    size = stamp.size
    file.seek(max(size - 16, 0))
    footer = Reader(file.read(16), f"The archive {path}")
    gaps, table = footer.unpack("QQ")
    if not len(_MAGIC) < table < gaps <= size - 20:
        raise footer.damaged("its table is missing, as in a cut-off copy")
    file.seek(table)
    reader = Reader(file.read(gaps - table), f"The table of the archive {path}")
    entries = {}
    for _ in range(reader.u32()):
        name = reader.string()
        position, plain, compressed = reader.unpack("QII")
        if position + (compressed or plain) > table:
            raise reader.damaged(f"entry {name!r} lies outside the file")
        entries[name] = _Entry(stamp, position, plain, compressed)
    if reader.remaining:
        raise reader.damaged("it is longer than its count of entries")
    entries.pop("", None)
    return entries


@contextlib.contextmanager
def new_archive(path: Path, compress: bool = False) -> Iterator[ArchiveWriter]:
    """Writes an archive that appears at `path` only when it is whole."""
    with written_aside(path) as aside, aside.open("wb") as file:
        writer = ArchiveWriter(file, compress)
        yield writer
        writer.finish()
