"""Arrays that stay in their file until they are needed, so that a scorer holds one at a time."""

import functools
import os
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from sprint_bridge.util.arrays import Array, Weights
from sprint_bridge.util.errors import DataError

# Smaller arrays are simply kept.
_MIN_LAZY_BYTES = 2**16


@dataclass(frozen=True)
class LazyArray:
    """An array's shape, and a function that gives its values each time that it is called."""

    shape: tuple[int, ...]
    read: Callable[[], Array]

    def __reduce__(self) -> Any:
        return in_memory, (self.read(),)  # An open file cannot go to another process.


LazyWeights: TypeAlias = dict[str, LazyArray]


def in_memory(array: Array) -> LazyArray:
    return LazyArray(array.shape, lambda: array)


def as_lazy(weights: Weights) -> LazyWeights:
    return {name: in_memory(array) for name, array in weights.items()}


def read_all(weights: Mapping[str, LazyArray]) -> Weights:
    return {name: array.read() for name, array in weights.items()}


class OpenFile:
    """A file that stays open as long as its lazy arrays exist, so it may be removed meanwhile."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.content = path.open("rb")
        weakref.finalize(self, self.content.close)
        self._modified = self._modification_time()

    def lazy(self, array: Array, offset: int | None) -> LazyArray:
        """Takes an array that was read and verified, and where its bytes are, if in one piece."""
        if offset is None or array.nbytes < _MIN_LAZY_BYTES:
            return in_memory(array)
        return LazyArray(
            array.shape, functools.partial(self._read, offset, array.shape, array.dtype)
        )

    def _read(self, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        array = np.empty(shape, dtype)
        missing = array.data.cast("B")
        try:
            while missing and (count := os.preadv(self.content.fileno(), [missing], offset)):
                missing = missing[count:]
                offset += count
            if missing or self._modification_time() != self._modified:
                raise DataError(f"The checkpoint {self._path} changed while it was in use.")
        except OSError as error:
            raise DataError(
                f"Cannot read the checkpoint {self._path}: {error.strerror}."
            ) from error
        return array

    def _modification_time(self) -> int:
        return os.fstat(self.content.fileno()).st_mtime_ns
