"""Writing aside and renaming, so that a file is either whole or absent.

A writer works on `.NAME.ID.partial` and holds a lock on `.NAME.ID.lock`. The kernel releases the
lock however the writer ends, which tells a leftover from a file that is still being written.
"""

import contextlib
import errno
import fcntl
import hashlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from sprint_bridge.util.errors import DataError
from sprint_bridge.util.log import log

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_MAX_STEM_BYTES = 120  # Encrypted home folders allow names of only 143.
_LEFTOVER = re.compile(r"\.(.+)\.[0-9a-f]+\.(partial|lock)", re.S)
_FILES_LISTED_PER_WRITE = 100


@dataclass
class _Listing:
    """A folder's unfinished files by their stem, and for how many more writes that list serves."""

    unfinished: dict[str, list[str]]
    writes_left: int


_listings: dict[Path, _Listing] = {}


@contextlib.contextmanager
def written_aside(path: Path, replaces_folder: bool = True) -> Iterator[Path]:
    """Yields a name beside `path`. What is written there becomes `path` if the block succeeds."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise DataError(f"{path} is a device or a pipe, which cannot be replaced. Name a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_leftovers(path)
    aside = path.with_name(
        f".{shortened(path.name, _MAX_STEM_BYTES)}.{secrets.token_hex(4)}.partial"
    )
    with aside.with_suffix(".lock").open("xb") as lock:
        try:
            with contextlib.suppress(OSError):  # Without locks, nobody removes leftovers either.
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield aside
            sync(aside)
            if replaces_folder and aside.is_dir():
                remove(path)
            os.replace(aside, path)
            with contextlib.suppress(OSError):  # Some network file systems cannot sync a folder.
                sync(path.parent)
        except OSError as error:
            if error.errno in (*_NO_ROOM, errno.EFBIG):  # A failed write names no file.
                error.filename = error.filename or str(path)
            raise
        finally:
            remove(aside)
            remove(aside.with_suffix(".lock"))


def write_file(path: Path, content: bytes | memoryview, retry_seconds: float = 0.0) -> None:
    """Writes a whole file. On a full disk it tries again for `retry_seconds`."""
    write_files({path: content}, retry_seconds)


def write_files(contents: Mapping[Path, bytes | memoryview], retry_seconds: float = 0.0) -> None:
    """Writes files that belong together. The last exists only while all are of one writing."""
    *others, path = contents
    deadline = time.monotonic() + retry_seconds
    while True:
        try:
            with contextlib.ExitStack() as renames:
                for name, content in reversed(list(contents.items())):
                    renames.enter_context(written_aside(name)).write_bytes(content)
                if others:
                    path.unlink(missing_ok=True)
            return
        except OSError as error:
            left = deadline - time.monotonic()
            full = error.errno in _NO_ROOM
            if not full or left <= 0:
                advice = " Free some space; earlier files are whole." if full else ""
                raise DataError(f"Cannot write {path}: {error.strerror}.{advice}") from error
            log.warning("No room for %s; trying again for %.0f more seconds.", path, left)
            time.sleep(min(left, 30.0, retry_seconds / 4))


def remove_leftovers(path: Path) -> None:
    """Removes what killed writers of `path` have left."""
    for name in _unfinished_in(path.parent).get(shortened(path.name, _MAX_STEM_BYTES), []):
        leftover = path.with_name(name)
        if _writer_is_gone(leftover.with_suffix(".lock")):
            with contextlib.suppress(OSError):  # It may be another user's.
                remove(leftover)


def is_vacant(folder: Path, inner: str) -> bool:
    """Says whether a folder is absent or empty, once killed writers of `inner` are cleared away."""
    if folder.is_dir():
        remove_leftovers(folder / inner)
        return not any(folder.iterdir())
    return not folder.exists()


def shortened(name: str, max_bytes: int) -> str:
    """Ends a name that is too long with its hash, so that names stay distinct."""
    if len(encoded := os.fsencode(name)) <= max_bytes:
        return name
    ending = f"~{hashlib.sha256(encoded).hexdigest()[:8]}"
    return encoded[: max_bytes - len(ending)].decode(errors="ignore") + ending


def _unfinished_in(folder: Path) -> dict[str, list[str]]:
    """The larger a folder, the more rarely it is listed. Else filling it would be quadratic."""
    folder = folder.absolute()
    if (listing := _listings.pop(folder, None)) is None:
        names = []
        with contextlib.suppress(OSError):
            names = os.listdir(folder)
        listing = _Listing({}, len(names) // _FILES_LISTED_PER_WRITE)
        for found in filter(None, map(_LEFTOVER.fullmatch, names)):
            listing.unfinished.setdefault(found[1], []).append(found[0])
    if listing.writes_left:
        listing.writes_left -= 1
        _listings[folder] = listing
    return listing.unfinished


def _writer_is_gone(lock_path: Path) -> bool:
    try:
        with lock_path.open("r+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
