"""Changes several files of a folder at once, so that a reader gets one whole version.

A rename cannot replace a folder that holds files. So a writer puts the new entries into the
subfolder `unfinished-save`, and commits by renaming a manifest into it. Then it moves them into
place. While the manifest exists, readers take the entries that it names from that subfolder, if
they are still there. Whoever comes next finishes or discards a save that was cut off.
"""

import contextlib
import errno
import fcntl
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from sprint_bridge.util.atomic import remove, sync, write_file, written_aside
from sprint_bridge.util.errors import DataError

Identity: TypeAlias = tuple[int, int, int] | None

_UNFINISHED = "unfinished-save"
_MANIFEST = "manifest.json"
_NEW = "new"
_LOCK = ".save.lock"


class VersionChangedError(DataError):
    """A writer has replaced files while they were being read."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} was changed while it was being read. Try again.")


def identity(path: Path) -> Identity:
    """It changes when the file is written or replaced, but not when it is renamed."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Version:
    """Where the files of a folder's current version are. It needs no lock and no right to write.

    Read them, and then call `check`.
    """

    folder: Path
    pending: dict[str, Path]  # the entries that a committed save has yet to move or remove
    identities: dict[str, Identity]

    @classmethod
    def of(cls, folder: Path, names: Iterable[str]) -> "Version":
        """`names` are the files whose change `check` can notice."""
        new = folder / _UNFINISHED / _NEW
        written, removed = _read_manifest(folder) or ([], [])
        waiting = [name for name in written if (new / name).exists()]
        version = cls(folder, {name: new / name for name in waiting + removed}, {})
        version.identities.update({name: identity(version.path(name)) for name in names})
        return version

    def path(self, name: str) -> Path:
        entry, _, rest = name.partition("/")
        return self.pending[entry] / rest if entry in self.pending else self.folder / name

    def is_same(self, other: "Version", names: Iterable[str]) -> bool:
        return all(self.identities[name] == other.identities[name] for name in names)

    def check(self, names: Iterable[str] | None = None) -> None:
        """Raises unless these files, by default all, are as and where they were."""
        names = list(self.identities if names is None else names)
        now = Version.of(self.folder, names)
        if not self.is_same(now, names) or any(self.path(n) != now.path(n) for n in names):
            raise VersionChangedError(self.folder)


@dataclass
class Draft:
    """The next version: the entries in `folder` replace their namesakes, and `removed` go."""

    folder: Path
    removed: set[str] = field(default_factory=set)


@contextlib.contextmanager
def next_version(folder: Path) -> Iterator[Draft]:
    """Waits for other writers, and commits the draft if the block succeeds. Other files stay."""
    if not folder.exists():
        with written_aside(folder, replaces_folder=False) as aside:
            aside.mkdir()
            yield Draft(aside)
            _sync_all(aside)
        return
    with _locked(folder, fcntl.LOCK_EX):
        _settle(folder)
        draft = Draft(folder / _UNFINISHED / _NEW)
        try:
            draft.folder.mkdir(parents=True)
            yield draft
            written = sorted(os.listdir(draft.folder))
            _sync_all(draft.folder)
            manifest = {"written": written, "removed": sorted(draft.removed - set(written))}
            write_file(folder / _UNFINISHED / _MANIFEST, json.dumps(manifest).encode())
        finally:
            _settle(folder)


def finish_save(folder: Path) -> None:
    """Tidies up after a writer that was killed, if the folder can be written to."""
    if (folder / _UNFINISHED).exists():
        with contextlib.suppress(OSError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            _settle(folder)


def entries(folder: Path) -> list[Path]:
    """Lists a folder without what a running save has put there."""
    return [path for path in folder.iterdir() if path.name not in (_UNFINISHED, _LOCK)]


def preserve(source: Path, target: Path) -> None:
    """Keeps a file or folder that is about to be replaced, if possible without taking room."""
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
        for path in source.iterdir():
            preserve(path, target / path.name)
    elif source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(source.resolve(), target)
        except OSError:  # Not every file system has hard links.
            shutil.copy2(source, target)


@contextlib.contextmanager
def _locked(folder: Path, operation: int) -> Iterator[None]:
    """The lock's file is removed after use, so a waiter must see that it holds the current one."""
    path = folder / _LOCK
    while True:
        with path.open("ab") as lock:
            fcntl.flock(lock, operation)
            if (found := identity(path)) and found[0] == os.fstat(lock.fileno()).st_ino:
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return


def _read_manifest(folder: Path) -> tuple[list[str], list[str]] | None:
    path = folder / _UNFINISHED / _MANIFEST
    try:
        stored = json.loads(path.read_bytes())
        written, removed = list(stored["written"]), list(stored["removed"])
        # A folder may come from anyone, and must not reach outside itself.
        if any(name in ("", ".", "..") or "/" in name for name in written + removed):
            raise ValueError("it names a file of another folder")
        if path.parent.is_symlink() or path.with_name(_NEW).is_symlink():
            raise ValueError("its folder is a link")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError, KeyError) as error:
        raise DataError(f"{path} is damaged ({error}). Copy or make {folder} again.") from error
    return written, removed


def _settle(folder: Path) -> None:
    """Finishes a save that is committed, and discards any other. It can be cut off at any point."""
    unfinished = folder / _UNFINISHED
    if manifest := _read_manifest(folder):
        written, removed = manifest
        for name in written:
            if (source := unfinished / _NEW / name).exists():
                _move(source, folder / name)
        for name in removed:
            remove(folder / name)
        with contextlib.suppress(OSError):  # Some network file systems cannot sync a folder.
            sync(folder)
        (unfinished / _MANIFEST).unlink()
    remove(unfinished)


def _move(source: Path, target: Path) -> None:
    while True:
        try:
            if source.is_dir() or target.is_dir():
                remove(target)
            source.replace(target)
            return
        except OSError as error:
            # A reader may be writing a cache into the old subfolder.
            is_raced = error.errno in (errno.ENOTEMPTY, errno.ENOENT) and source.exists()
            if not is_raced:
                raise


def _sync_all(folder: Path) -> None:
    for path in (*folder.rglob("*"), folder):
        with contextlib.suppress(OSError) if path.is_dir() else contextlib.nullcontext():
            sync(path)
