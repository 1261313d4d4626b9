"""The prefix tree and language model in the form that the search reads, and its file."""

import array
import contextlib
import ctypes
import json
import mmap
from pathlib import Path

import google_crc32c
import numpy as np

from sprint_bridge.nn.kernels.library import check_status
from sprint_bridge.speech.language.arpa import read_arpa
from sprint_bridge.speech.language.lexicon import read_lexicon
from sprint_bridge.speech.language.native import Callback, Entries, Network, search_library
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.log import log

NETWORK_FILE = "search.network"
STAMP_FILE = "search.stamp"
_BLOCK_BYTES = 2**20


class SearchNetwork:
    """A compiled network, which is followed by its words, one a line. Raises ValueError if not."""

    def __init__(self, content: bytes | mmap.mmap) -> None:
        self.content: Array = np.frombuffer(content, np.uint8)
        if not search_library().sb_is_network(self.content.ctypes.data, len(content)):
            raise ValueError("It is no network of this release.")
        header = Network.from_buffer_copy(content)
        self.classes: int = header.classes
        self.words = content[header.bytes :].decode().split("\n")
        if len(self.words) != header.words:
            raise ValueError("It lacks words.")


def compile_network(lexicon_path: Path, lm_path: Path) -> bytes:
    """As in RASR, a word is never recognised if the language model lacks one of its tokens."""
    lexicon = read_lexicon(lexicon_path)
    model = read_arpa(lm_path)
    classes = {symbol: number for number, symbol in enumerate(lexicon.inventory)}
    numbers = {token: number for number, token in enumerate(model.tokens)}
    entries = array.array("i")
    try:
        for index, (word, pronunciations) in enumerate(lexicon.words.items()):
            tokens = [numbers.get(token, -1) for token in lexicon.tokens_of(word)]
            for spoken in pronunciations if -1 not in tokens else ():
                entries.extend(
                    [index if lexicon.is_printed(word) else -1, len(spoken), len(tokens)]
                )
                entries.extend([*map(classes.__getitem__, spoken), *tokens])
        pauses = {kind: classes[symbol] for kind, symbol in lexicon.special_phonemes.items()}
    except KeyError as error:
        raise DataError(f"The inventory of the lexicon {lexicon_path} lacks {error}.") from error
    if not entries:
        raise DataError(f"The language model {lm_path} has no word of the lexicon {lexicon_path}.")
    for pause in pauses.values():
        entries.extend([-1, 1, 0, pause])
    given = Entries(
        entries=entries.tobytes(),
        bytes=len(entries) * entries.itemsize,
        words=len(lexicon.words),
        classes=len(lexicon.inventory),
        blank=pauses.get("blank", -1),
    )
    words = "\n".join(lexicon.words).encode()
    del lexicon, numbers  # With a large model, this is the peak of memory.
    compiled = ctypes.c_void_p()
    try:
        release = Callback(model.ngrams.clear)
        size = search_library().sb_compile_network(given, model.native(), compiled, release)
        check_status(min(size, 0))
        return b"".join([(ctypes.c_char * size).from_address(compiled.value or 0), words])
    finally:
        search_library().sb_free_network(compiled)


def stored_network(lexicon_path: Path, lm_path: Path, folder: Path) -> SearchNetwork:
    """Maps the network in the folder, or makes it again if it or one of its sources has changed.

    The stamp has each file's checksum with its inode and times. Only a file where these differ, as
    after a copy, is read to compare the checksum. In a read-only folder nothing is stored.
    """
    paths = [lexicon_path, lm_path, folder / NETWORK_FILE]
    stored: dict[str, int] = {}
    with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
        stored = dict(json.loads((folder / STAMP_FILE).read_bytes()))
    with contextlib.suppress(OSError, ValueError), paths[-1].open("rb") as file:
        stamp = _stamp(paths, stored)
        if list(stamp.values()) == list(stored.values()):
            network = SearchNetwork(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            if stamp != stored:
                with contextlib.suppress(DataError):
                    write_file(folder / STAMP_FILE, json.dumps(stamp).encode())
            return network
    stamp = {}
    with contextlib.suppress(OSError):  # The readers say what is wrong with a source.
        stamp = _stamp(paths[:-1], {})
    content = compile_network(lexicon_path, lm_path)
    try:
        write_file(paths[-1], content)
        stamp[_identity(paths[-1])] = google_crc32c.value(content)
        write_file(folder / STAMP_FILE, json.dumps(stamp).encode())
    except (DataError, OSError) as error:
        log.debug("The search network stays in memory. %s", error)
    return SearchNetwork(content)


def _identity(path: Path) -> str:
    status = path.stat()
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _stamp(paths: list[Path], known: dict[str, int]) -> dict[str, int]:
    stamp = {}
    for path in paths:
        identity = _identity(path)
        # A small file can change twice within one tick of the file system's clock.
        if identity in known and path.stat().st_size > _BLOCK_BYTES:
            stamp[identity] = known[identity]
            continue
        stamp[identity] = 0
        with path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                stamp[identity] = google_crc32c.extend(stamp[identity], block)
    return stamp
