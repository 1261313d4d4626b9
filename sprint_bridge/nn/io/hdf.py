"""RETURNN's HDF layouts: all sequences joined in `inputs`, with lengths and tags beside it."""

import io
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from typing_extensions import override

from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.limits import MAX_ENTRY_BYTES, MAX_SEGMENT_FRAMES
from sprint_bridge.util.stamp import FileStamp

_CHUNK_BYTES = 2**18


class SequenceFile(ABC):
    """An HDF file of tagged sequences.

    Attributes:
        lengths: [N] by stream, the input being `data`.
        class_counts: of the streams of labels for which the file states one.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.class_counts: dict[str, int] = {}
        self._file: Any = None
        if path.lower().endswith((".wav", ".flac")):
            raise DataError(
                f"{path} is audio, but this takes features. For its words, run "
                "`sprint-bridge transcribe SYSTEM AUDIO` on a system that `build` made."
            )
        try:
            self._stamp = FileStamp.of(Path(path))
            with self._stamp.unchanged():
                tags, self.lengths = self._index(self._open())
            self.tags = [as_text(tag) for tag in tags]
        except (OSError, KeyError, ValueError, IndexError) as error:
            cause = error if Path(path).exists() else "it does not exist"
            raise DataError(f"Cannot read {path} as a RETURNN HDF file: {cause}.") from error
        finally:
            self.close()

    def read(self, index: int) -> tuple[dict[str, Array], Array | None]:
        """Returns one sequence's streams, and its frame times [T, 2] if the file has them."""
        try:
            with self._stamp.unchanged():
                return self._read(self._open(), index)
        except (OSError, KeyError) as error:
            raise DataError(f"Cannot read {self.tags[index]!r} of {self.path}: {error}.") from error

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def _open(self) -> Any:
        if self._file is None:
            self._file = h5py.File(self.path, "r", locking=False)
        return self._file

    @abstractmethod
    def _index(self, file: Any) -> tuple[Array, dict[str, Array]]:
        """Returns the tags and the lengths. A ValueError says what is wrong with the file."""

    @abstractmethod
    def _read(self, file: Any, index: int) -> tuple[dict[str, Array], Array | None]: ...


class HdfReader(SequenceFile):
    """Reads a dataset dump or forward output, old or new."""

    @override
    def _index(self, file: Any) -> tuple[Array, dict[str, Array]]:
        if "streams" in file:
            raise ValueError("it has the layout of a `NextGenHDFDataset`")
        self._names = {"data": "inputs"} if "inputs" in file else {}
        if "targets/data" in file:
            self._names |= {key: f"targets/data/{key}" for key in sorted(file["targets/data"])}
        tags = file["seqTags"][()]
        table = np.asarray(file["seqLengths"][()], np.int64)
        table = table[:, None] if table.ndim == 1 else table
        if table.shape[1] == 1:  # The old layout has one length for all keys.
            table = np.repeat(table, len(self._names), axis=1)
        if len(table) != len(tags):
            raise ValueError(f"it has {len(tags)} tags but {len(table)} lengths")
        if not self._names:
            raise ValueError("it has neither inputs nor targets")
        lengths = {key: table[:, column] for column, key in enumerate(self._names)}
        for key, name in self._names.items():
            check_limits(name, lengths[key], file[name].shape[1:])
            if (stated := lengths[key].sum()) > (held := len(file[name])):
                raise ValueError(f"its lengths add up to {stated}, but {name} holds {held}")
        self.class_counts = _class_counts(file, self._names)
        self._starts = {key: np.cumsum(values) - values for key, values in lengths.items()}
        self._has_times = "times" in file and len(file["times"]) == len(file.get("inputs", ()))
        return tags, lengths

    @override
    def _read(self, file: Any, index: int) -> tuple[dict[str, Array], Array | None]:
        def rows(name: str, key: str) -> Array:
            start = self._starts[key][index]
            return np.asarray(file[name][start : start + self.lengths[key][index]])

        streams = {key: rows(name, key) for key, name in self._names.items()}
        return streams, rows("times", "data") if self._has_times else None


def _class_counts(file: Any, names: Mapping[str, str]) -> dict[str, int]:
    stated = dict(file["targets/size"].attrs) if "targets/size" in file else {}
    stated["data"] = file.attrs.get("inputPattSize", 1)
    counts = {
        key: int(np.ravel(stated.get(key, 1))[0])
        for key, name in names.items()
        if file[name].ndim == 1
    }
    # Writers that do not know the number state 1.
    return {key: count for key, count in counts.items() if count > 1}


def check_limits(name: str, lengths: Array, frame_shape: Sequence[int]) -> None:
    """A compressed file can be small and still hold more than the memory does."""
    longest = int(lengths.max(initial=0))
    if lengths.min(initial=0) < 0 or longest > MAX_SEGMENT_FRAMES:
        raise ValueError(f"a length is negative or over the limit of {MAX_SEGMENT_FRAMES}")
    if 4 * longest * math.prod(frame_shape) > MAX_ENTRY_BYTES:
        raise ValueError(f"a sequence of {name} is over the limit of {MAX_ENTRY_BYTES} bytes")


class _DeferringFile(io.FileIO):
    """Keeps a failed write, as on a full disk, from HDF5, which would crash the process."""

    _failure: OSError | None = None

    @override
    def write(self, content: Any) -> int:
        left = memoryview(content)
        try:
            while left:
                left = left[super().write(left) :]
        except OSError as error:
            self._failure = error
        return len(content)

    @override
    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._failure = error
            return 0

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure


class HdfWriter:
    """Streams sequences into the layout of RETURNN's forward output."""

    def __init__(self, path: Path, labels: Sequence[str] = (), compress: bool = False) -> None:
        self._raw = _DeferringFile(path, "w+")
        self._file = h5py.File(self._raw, "w")
        self._compression = "gzip" if compress else None
        self._file.create_dataset("labels", data=list(labels), dtype=h5py.string_dtype())
        self._tags: list[bytes] = []
        self._lengths: list[int] = []

    def add(self, tag: str, values: Array, times: Array | None = None) -> None:
        """Appends values [T, D] and, if known, frame times [T, 2]."""
        self._append("inputs", values)
        if times is not None:
            self._append("times", times)
        self._tags.append(tag.encode("utf-8", errors="surrogateescape"))
        self._lengths.append(len(values))
        self._raw.raise_failure()

    def finish(self) -> None:
        file = self._file
        dimension = self._file["inputs"].shape[1]
        file["seqLengths"] = np.array([[length, 0] for length in self._lengths], np.int32)
        file.create_dataset("seqTags", data=self._tags, dtype=h5py.string_dtype())
        if "times" in file and len(file["times"]) != len(file["inputs"]):
            del file["times"]
        file.attrs.update(inputPattSize=dimension, numLabels=dimension, numDims=1)
        file.attrs.update(numSeqs=len(self._tags), numTimesteps=sum(self._lengths))

    def close(self) -> None:
        with self._raw:
            self._file.close()
        self._raw.raise_failure()

    def _append(self, name: str, rows: Array) -> None:
        width = rows.shape[1]
        if name not in self._file:
            self._file.create_dataset(
                name,
                shape=(0, width),
                maxshape=(None, width),
                dtype=np.float32,
                chunks=(max(1, _CHUNK_BYTES // (4 * width)), width),
                compression=self._compression,
            )
        dataset = self._file[name]
        start = len(dataset)
        dataset.resize(start + len(rows), axis=0)
        dataset[start:] = rows


def as_text(tag: bytes | str) -> str:
    text = tag.decode("utf-8", errors="surrogateescape") if isinstance(tag, bytes) else str(tag)
    return text.partition("\0")[0]
