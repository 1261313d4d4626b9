"""RETURNN's HDF layouts: all sequences joined in `inputs`, with lengths and tags beside it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.errors import DataError
from sprint_bridge.limits import MAX_SEGMENT_FRAMES

_CHUNK_BYTES = 2**18


class HdfReader:
    """Reads one sequence at a time from a dataset dump or from forward output, old or new."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._file: Any = None
        try:
            file = self._open()
            self._keys = sorted(file["targets/data"]) if "targets/data" in file else []
            self.tags = [_text(tag) for tag in file["seqTags"][()]]
            lengths = np.asarray(file["seqLengths"][()], np.int64)
            lengths = lengths[:, None] if lengths.ndim == 1 else lengths
            if lengths.shape[1] == 1:  # The old layout has one length for all keys.
                lengths = np.repeat(lengths, 1 + len(self._keys), axis=1)
            self.lengths: Array = lengths[:, 0]
            self._starts = np.concatenate([np.zeros_like(lengths[:1]), np.cumsum(lengths, axis=0)])
            self._check(lengths)
        except (OSError, KeyError, ValueError, IndexError) as error:
            cause = error if Path(path).exists() else "it does not exist"
            raise DataError(f"Cannot read {path} as a RETURNN HDF file: {cause}.") from error
        finally:
            self.close()

    def read(self, index: int) -> tuple[Array, dict[str, Array], Array | None]:
        """Returns inputs [T, D], targets by key, and frame times [T, 2] if the file has them."""
        start, end = self._starts[index], self._starts[index + 1]
        try:
            file = self._open()
            targets = {
                key: file["targets/data"][key][start[column] : end[column]]
                for column, key in enumerate(self._keys, 1)
            }
            framewise = "times" in file and len(file["times"]) == len(file["inputs"])
            times = file["times"][start[0] : end[0]] if framewise else None
            return file["inputs"][start[0] : end[0]], targets, times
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

    def _check(self, lengths: Array) -> None:
        if len(lengths) != len(self.tags):
            raise ValueError(f"it has {len(self.tags)} tags but {len(lengths)} lengths")
        if lengths.size and not 0 <= lengths.min() <= lengths.max() <= MAX_SEGMENT_FRAMES:
            raise ValueError(f"a length is negative or over the limit of {MAX_SEGMENT_FRAMES}")
        for column, name in enumerate(["inputs", *(f"targets/data/{k}" for k in self._keys)]):
            if (stated := lengths[:, column].sum()) > (held := len(self._file[name])):
                raise ValueError(f"its lengths add up to {stated}, but {name} holds {held}")


class HdfWriter:
    """Streams sequences into the layout of RETURNN's forward output."""

    def __init__(self, path: Path, labels: Sequence[str] = (), compress: bool = False) -> None:
        self._file = h5py.File(path, "w", locking=False)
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

    def finish(self) -> None:
        file, dimension = self._file, self._file["inputs"].shape[1]
        file["seqLengths"] = np.array([[length, 0] for length in self._lengths], np.int32)
        file.create_dataset("seqTags", data=self._tags, dtype=h5py.string_dtype())
        if "times" in file and len(file["times"]) != len(file["inputs"]):
            del file["times"]
        file.attrs.update(inputPattSize=dimension, numLabels=dimension, numDims=1)
        file.attrs.update(numSeqs=len(self._tags), numTimesteps=sum(self._lengths))

    def close(self) -> None:
        self._file.close()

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


def _text(tag: bytes | str) -> str:
    text = tag.decode("utf-8", errors="surrogateescape") if isinstance(tag, bytes) else str(tag)
    return text.partition("\0")[0]
