"""RASR's newer search through its Python module, with no process started for each segment.

A process can make one search in its whole life, and cannot import librasr if NumPy has loaded an
older C++ library before. In both cases the search runs in one lasting child instead.
"""

import contextlib
import importlib
import importlib.util
import os
import socket
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.errors import BridgeError, DataError
from sprint_bridge.formats.rasr_config import literal
from sprint_bridge.log import log
from sprint_bridge.rasr.channel import Channel
from sprint_bridge.rasr.search_files import CONFIG, Found, search_files

_CHILD = f"import librasr, sys; from {__name__} import serve; serve(*sys.argv[1:])"
_lock = threading.Lock()
_searches: list["LibrasrSearch"] = []  # never more than one


def open_librasr(folder: Path) -> "LibrasrSearch | LibrasrChild | None":
    """Returns nothing if there is no librasr that works."""
    if importlib.util.find_spec("librasr") is None:
        return None
    with _lock:
        if not _searches:
            with contextlib.suppress(ImportError):
                _searches.append(LibrasrSearch(folder))
        if _searches and _searches[0].identity == _identity(folder):
            return _searches[0]
    try:
        return LibrasrChild(folder)
    except BridgeError as error:
        log.warning("%s Searching in flf-tool instead.", error)
        return None


class LibrasrSearch:
    """The search in this process. Recognisers of the same files share it."""

    name = "librasr"

    def __init__(self, folder: Path) -> None:
        librasr, self.identity = importlib.import_module("librasr"), _identity(folder)
        with tempfile.TemporaryDirectory() as scratch:
            # The folder's own name may be syntax to RASR.
            (link := Path(scratch, "system")).symlink_to(folder.absolute())
            config = librasr.Configuration()
            config.set_from_file(str(link / CONFIG))
            for key, name in search_files(folder).items():
                config.set(f"*.{key}", literal("TMPDIR", link / name))
            for channel in ("log", "warning"):
                config.set(f"*.{channel}.channel", "nil")
            # RASR's XML declaration would otherwise start the program's own output.
            config.set("*.channels.stdout.file", os.devnull)
            config.set("*.channels.stderr.put-declaration", "false")
            config.set("*.channels.stderr.add-sprint-tags", "false")
            librasr.init_logging(config)
            self._search = librasr.SearchAlgorithm(config)

    def search(self, batch: Sequence[Array], paths: int) -> Iterator[Found]:
        for scores in batch:
            # librasr ignores strides, and goes on reading the memory that it was given.
            own = np.array(scores, np.float32, order="C")
            with _lock:
                best = self._search.recognize_segment(own)
                others = self._search.get_current_n_best_list(paths) if paths else []
            texts = [" ".join(item.lemma for item in path) for path in others]
            yield Found([(item.lemma, item.end_time) for item in best], texts)


class LibrasrChild:
    """A `LibrasrSearch` in a child, which ends when its socket is closed."""

    name = "librasr in a child"

    def __init__(self, folder: Path) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _CHILD, str(folder), str(theirs.fileno())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._channel, self._lock = Channel(ours), threading.Lock()
        self._end = weakref.finalize(self, _end, self._channel, self._process)
        with self._exchange():
            self._channel.receive()

    def search(self, batch: Sequence[Array], paths: int) -> Iterator[Found]:
        for scores in batch:
            with self._exchange():
                self._channel.send(scores=scores, paths=paths)
                answer = self._channel.receive()
            yield Found([(lemma, end) for lemma, end in answer["traceback"]], answer["n_best"])

    @contextlib.contextmanager
    def _exchange(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (EOFError, OSError, DataError):
                self._end()
                raise BridgeError("The child with librasr has ended; see `doctor`.") from None
            except KeyboardInterrupt:
                self._end()  # Its answer would otherwise be taken for the next segment's.
                raise


def serve(folder: str, descriptor: str) -> None:
    """The child's program."""
    channel, search = Channel(socket.socket(fileno=int(descriptor))), LibrasrSearch(Path(folder))
    with contextlib.suppress(EOFError, ConnectionError):
        channel.send(ready=True)
        while request := channel.receive():
            (found,) = search.search([request["scores"]], request["paths"])
            channel.send(**vars(found))


def _end(channel: Channel, process: "subprocess.Popen[bytes]") -> None:
    channel.close()
    process.kill()
    process.wait()


def _identity(folder: Path) -> list[tuple[int, int, int]]:
    states = [(folder / name).stat() for name in (CONFIG, *search_files(folder).values())]
    return [(state.st_dev, state.st_ino, state.st_mtime_ns) for state in states]
