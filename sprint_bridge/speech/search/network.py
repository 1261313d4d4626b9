"""The prefix tree and language model in the form that the search reads, and its file."""

import array
import contextlib
import ctypes
import json
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import google_crc32c
import numpy as np

from sprint_bridge.nn.kernels.library import check_status
from sprint_bridge.speech.language.arpa import NgramModel, read_arpa
from sprint_bridge.speech.language.lexicon import Lexicon, read_lexicon
from sprint_bridge.speech.language.native import Callback, Entries, NetworkHeader, search_library
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.log import log

NETWORK_FILE = "search.network"
STAMP_FILE = "search.stamp"
_BLOCK_BYTES = 2**20


class SearchNetwork:
    """A compiled network, which is followed by its words, one a line. Raises ValueError if not."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.address = np.frombuffer(content, np.uint8).ctypes.data
        if not search_library().sb_is_network(self.address, len(content)):
            raise ValueError("It is no network of this release.")
        header = NetworkHeader.from_buffer_copy(content)
        self.classes: int = header.classes
        self.words = content[header.bytes :].decode().split("\n")
        if len(self.words) != header.words:
            raise ValueError("It lacks words.")

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    @cached_property
    def unigram_costs(self) -> Array:
        """What each word costs without a history, [words]; infinite if it is never a result."""
        costs = np.full(len(self.words), np.inf, np.float32)
        search_library().sb_unigram_costs(self.address, costs.ctypes.data)
        return costs


def compile_network(
    load_lexicon: Callable[[], Lexicon],
    load_model: Callable[[], NgramModel],
    lexicon_name: object,
    lm_name: object,
) -> bytes:
    """As in RASR, a word is never recognised if the language model lacks one of its tokens.

    It loads its sources itself, so that it can free them before the peak of memory.
    """
    lexicon = load_lexicon()
    model = load_model()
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
        raise DataError(f"The inventory of the lexicon {lexicon_name} lacks {error}.") from error
    if not entries:
        raise DataError(f"The language model {lm_name} has no word of the lexicon {lexicon_name}.")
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
    del lexicon, numbers
    return compile_entries(given, model, words)


def compile_entries(given: Entries, model: NgramModel, words: bytes) -> bytes:
    """Returns what `SearchNetwork` takes. It empties the model's list of n-grams."""
    compiled = ctypes.c_void_p()
    try:
        release = Callback(model.ngrams.clear)
        size = search_library().sb_compile_network(given, model.native(), compiled, release)
        check_status(min(size, 0))
        return b"".join([(ctypes.c_char * size).from_address(compiled.value or 0), words])
    finally:
        search_library().sb_free_network(compiled)


def stored_network(
    lexicon_path: Path, lm_path: Path, folder: Path, may_write: bool = True
) -> SearchNetwork:
    """Reads the network in the folder, or makes it again if it or one of its sources has changed.

    It is not mapped, as its file may be overwritten in place. The stamp has the checksums of the
    sources and of the network. A source is only read to compare them if its inode or times
    differ, as after a copy. In a read-only folder nothing is stored.
    """
    sources = [lexicon_path, lm_path]
    stored: dict[str, int] = {}
    stamp: dict[str, int] = {}
    with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
        stored = dict(json.loads((folder / STAMP_FILE).read_bytes()))
    with contextlib.suppress(OSError, ValueError):  # The readers say what is wrong with a source.
        stamp = _stamp(sources, stored)
        checksums = list(stored.values())
        if list(stamp.values()) == checksums[:-1]:
            content = (folder / NETWORK_FILE).read_bytes()
            if google_crc32c.value(content) == checksums[-1]:
                network = SearchNetwork(content)
                if may_write and not stamp.keys() <= stored.keys():
                    with contextlib.suppress(DataError):
                        _write_stamp(folder, stamp, checksums[-1])
                return network
            del content
    loaders = partial(read_lexicon, lexicon_path), partial(read_arpa, lm_path)
    network = SearchNetwork(compile_network(*loaders, lexicon_path, lm_path))
    try:
        if may_write and list(map(_identity, sources)) == list(stamp):
            _store(network, stamp, folder)
    except (DataError, OSError) as error:
        log.debug("The search network stays in memory. %s", error)
    return network


def store_network(network: SearchNetwork, lexicon_path: Path, lm_path: Path, folder: Path) -> None:
    """Takes a network that was compiled from files with the same content as these."""
    _store(network, _stamp([lexicon_path, lm_path], {}), folder)


def _store(network: SearchNetwork, stamp: dict[str, int], folder: Path) -> None:
    write_file(folder / NETWORK_FILE, network.content)
    _write_stamp(folder, stamp, google_crc32c.value(network.content))


def _write_stamp(folder: Path, sources: dict[str, int], checksum: int) -> None:
    write_file(folder / STAMP_FILE, json.dumps(sources | {NETWORK_FILE: checksum}).encode())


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
