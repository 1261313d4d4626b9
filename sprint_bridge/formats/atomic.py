"""Writing aside and renaming, so that a file is either whole or absent."""

import contextlib
import errno
import glob
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from sprint_bridge.errors import DataError
from sprint_bridge.log import log

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_ENDING = ".partial"


@contextlib.contextmanager
def written_aside(path: Path) -> Iterator[Path]:
    """Yields a name beside `path`. What is written there becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{path.name}.{os.getpid()}{_ENDING}")
    try:
        yield aside
        _sync(aside)
        if aside.is_dir():
            _remove(path)
        os.replace(aside, path)
        with contextlib.suppress(OSError):  # Some network file systems cannot sync a folder.
            _sync(path.parent)
    finally:
        _remove(aside)


def write_file(path: Path, content: bytes | memoryview, retry_seconds: float = 0.0) -> None:
    """Writes a whole file. On a full disk it tries again for `retry_seconds`."""
    deadline = time.monotonic() + retry_seconds
    while True:
        try:
            with written_aside(path) as aside:
                aside.write_bytes(content)
            return
        except OSError as error:
            left = deadline - time.monotonic()
            full = error.errno in _NO_ROOM
            if not full or left <= 0:
                advice = " Free some space; earlier files are whole." if full else ""
                raise DataError(f"Cannot write {path}: {error.strerror}.{advice}") from error
            log.warning("No room for %s; trying again for %.0f more seconds.", path, left)
            time.sleep(min(left, 30.0, retry_seconds / 4))


def remove_leftovers(prefix: Path) -> None:
    """Removes what killed writers left of the files whose names start with `prefix` and a dot."""
    for aside in prefix.parent.glob(f".{glob.escape(prefix.name)}.*{_ENDING}"):
        _remove(aside)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
