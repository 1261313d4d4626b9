"""Features and alignments as RASR's Flow caches store them inside an archive."""

import itertools
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from sprint_bridge.nn.io.archive import Archive, ArchiveWriter
from sprint_bridge.nn.io.binary import Reader, pack_string, pack_varint
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.limits import MAX_ENTRY_BYTES, MAX_SEGMENT_FRAMES

FRAME_SECONDS = 0.01
_FEATURES = "vector-f32"
_ALIGNMENT = "flow-alignment"
_WITH_ALPHABET = b"AALPHRLE"
_STATES = b"ALIGNRLE"
_EMISSIONS = b"ALIGNEMI"
_WEIGHTED = 2**31
_BLOCK_BYTES = 2**22


@dataclass(frozen=True)
class Alignment:
    """N items, each a label at a frame with a weight; all three arrays are [N]."""

    frames: Array
    labels: Array
    weights: Array
    symbols: dict[int, str]
    labels_are_classes: bool

    @property
    def is_hard(self) -> bool:
        one_a_frame = np.array_equal(self.frames, np.arange(len(self.frames)))
        return one_a_frame and bool(np.all(self.weights == 1))


def segment_names(archive: Archive) -> list[str]:
    return [name for name in archive.names() if not name.endswith(".attribs")]


def read_features(archive: Archive, name: str) -> tuple[Array, Array]:
    """Returns features [T, D] and each frame's start and end in seconds [T, 2]."""
    reader = Reader(archive.read(name), archive.where(name))
    blocks: list[Array] = []
    while reader.remaining:
        if not (count := _block_header(reader, _FEATURES, archive.where(name))):
            continue
        dimension = reader.u32()
        reader.position -= 4
        content = reader.take(count * (20 + 4 * dimension))
        blocks.append(np.frombuffer(content, _packet_type(dimension)))
        if np.any(blocks[-1]["dimension"] != dimension) or blocks[-1].dtype != blocks[0].dtype:
            raise reader.damaged("its frames differ in dimension")
    blocks = blocks or [np.zeros(0, _packet_type(0))]
    values, times = ([block[field] for block in blocks] for field in ("values", "times"))
    return np.concatenate(values), np.concatenate(times)


def max_frames_in_entry(dimension: int) -> int:
    header = len(pack_string(_FEATURES)) + 4
    return (MAX_ENTRY_BYTES - header) // _packet_type(dimension).itemsize


def write_features(
    writer: ArchiveWriter, name: str, features: Array, times: Array | None = None
) -> None:
    """Adds features [T, D] with times [T, 2], by default those of 10 ms frames from zero."""
    frames, dimension = features.shape
    if times is None:
        times = (np.arange(frames)[:, None] + [0, 1]) * FRAME_SECONDS
    size = frames * _packet_type(dimension).itemsize
    _write_block(writer, name, _FEATURES, frames, _packets(features, times), size)


def read_alignment(archive: Archive, name: str) -> Alignment:
    reader = Reader(archive.read(name), archive.where(name))
    if (count := _block_header(reader, _ALIGNMENT, archive.where(name))) != 1:
        raise reader.damaged(f"it holds {count} alignments instead of one")
    magic = reader.take(8)
    size = reader.u32()
    if magic not in (_WITH_ALPHABET, _STATES, _EMISSIONS):
        raise reader.damaged(f"its alignment type {magic!r} is unknown")
    items = _weighted_items(reader, size - _WEIGHTED) if size >= _WEIGHTED else _runs(reader, size)
    if any(frame >= MAX_SEGMENT_FRAMES or label >= 2**32 for frame, label, _ in items):
        raise reader.damaged("a frame number or a label is impossibly large")
    symbols = {}
    if magic == _WITH_ALPHABET:
        symbols = {reader.varint(): reader.string() for _ in range(reader.varint())}
    frames, labels, weights = np.array(items, np.float64).reshape(-1, 3).T
    return Alignment(
        frames=frames.astype(np.int64),
        labels=labels.astype(np.int64),
        weights=weights,
        symbols=symbols,
        labels_are_classes=magic == _EMISSIONS,
    )


def write_alignment(
    writer: ArchiveWriter, name: str, labels: Array, symbols: Mapping[int, str] | None = None
) -> None:
    """Adds one label a frame [T]: classes, or allophone states that `symbols` names."""
    parts = [_EMISSIONS if symbols is None else _WITH_ALPHABET, struct.pack("<I", len(labels))]
    for label, run in itertools.groupby(labels.tolist()):
        for left in range(len(list(run)), 0, -127):
            parts.append(struct.pack("<bI", -min(left, 127), label))
    if symbols is not None:
        used = np.unique(labels).tolist()
        parts.append(pack_varint(len(used)))
        parts += [pack_varint(label) + pack_string(symbols[label]) for label in used]
    parts.append(struct.pack("<dd", 0.0, len(labels) * FRAME_SECONDS))
    _write_block(writer, name, _ALIGNMENT, 1, parts, sum(map(len, parts)))


def _packets(features: Array, times: Array) -> Iterator[bytes]:
    """Yields a few frames at a time, as a segment's scores may fill most of the memory."""
    packet = _packet_type(features.shape[1])
    step = max(_BLOCK_BYTES // packet.itemsize, 1)
    for start in range(0, len(features), step):
        values = features[start : start + step]
        packets = np.empty(len(values), packet)
        packets["dimension"] = features.shape[1]
        packets["values"] = values
        packets["times"] = times[start : start + step]
        yield packets.tobytes()


def _packet_type(dimension: int) -> np.dtype[np.void]:
    return np.dtype([("dimension", "<u4"), ("values", "<f4", (dimension,)), ("times", "<f8", (2,))])


def _block_header(reader: Reader, expected: str, where: str) -> int:
    if (kind := reader.string()) != expected:
        raise DataError(
            f"{where} holds {kind[:40]!r}, not {expected!r}. Are features and alignment swapped?"
        )
    return _check_frames(reader.u32(), reader)


def _check_frames(count: int, reader: Reader) -> int:
    if count > MAX_SEGMENT_FRAMES:
        raise reader.damaged(f"it claims {count} frames, over the limit of {MAX_SEGMENT_FRAMES}")
    return count


def _write_block(
    writer: ArchiveWriter, name: str, kind: str, count: int, packets: Iterable[bytes], size: int
) -> None:
    attributes = (
        '<?xml version="1.0" encoding="ISO-8859-1"?>\n<flow-attributes>\n'
        f'  <flow-attribute name="datatype" value="{kind}"/>\n</flow-attributes>\n'
    )
    header = pack_string(kind) + struct.pack("<I", count)
    writer.add_parts(name, itertools.chain([header], packets), len(header) + size)
    writer.add(f"{name}.attribs", attributes.encode())


def _runs(reader: Reader, size: int) -> list[tuple[int, int, float]]:
    _check_frames(size, reader)
    items: list[tuple[int, int, float]] = []
    frame = 0
    while len(items) < size:
        (run,) = reader.unpack("b")
        if run == 0:
            frame = reader.u32()
            continue
        labels = reader.unpack(f"{run}I") if run > 0 else (reader.u32(),) * -run
        items += [(frame + offset, label, 1.0) for offset, label in enumerate(labels)]
        frame += len(labels)
    if len(items) != size:
        raise reader.damaged(f"it holds {len(items)} labels instead of {size}")
    return items


def _weighted_items(reader: Reader, version: int) -> list[tuple[int, int, float]]:
    if version not in (1, 2):
        raise reader.damaged(f"its weighted alignment has the unknown version {version}")
    layout, full_weight = ("H", 65535) if version == 1 else ("f", 1)
    items: list[tuple[int, int, float]] = []
    frame = -1
    total = reader.varint()
    while len(items) < total:
        header = reader.varint()
        frame = reader.varint() if header % 2 else frame + 1
        for _ in range(header // 2):
            items.append((frame, reader.varint(), reader.unpack(layout)[0] / full_weight))
    return items
