"""Notices that a file is no longer the one whose index a reader holds."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sprint_bridge.util.errors import DataError


@dataclass(frozen=True, slots=True)
class FileStamp:
    """A file's identity, taken before its index is read."""

    path: Path
    inode: int
    size: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> "FileStamp":
        # The device is left out, as it changes when an automounter mounts a folder again.
        status = os.stat(path)
        return cls(path, status.st_ino, status.st_size, status.st_mtime_ns)

    @contextlib.contextmanager
    def unchanged(self) -> Iterator[None]:
        """Surrounds a read. A change explains its failure, and voids its result."""
        self._check()
        try:
            yield
        finally:
            self._check()

    def _check(self) -> None:
        if FileStamp.of(self.path) != self:
            raise DataError(
                f"{self.path} has changed since this job opened it. Once it is completely "
                "written, run the same command again."
            )
