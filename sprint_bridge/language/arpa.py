"""Back-off n-gram models, and their ARPA files."""

import codecs
import ctypes
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.errors import DataError
from sprint_bridge.formats.atomic import written_aside
from sprint_bridge.kernels.library import address, check_status
from sprint_bridge.kernels.search import MALFORMED, Ngrams, search_library
from sprint_bridge.limits import MAX_TEXT_BYTES
from sprint_bridge.log import log
from sprint_bridge.text import decode, read_blocks

SENTENCE_BEGIN = "<s>"
SENTENCE_END = "</s>"
LOG_ZERO = -99.0
_COMMON_RANK = 1000
_MOST_ADDED = 0.05  # of the probability


def ngram_type(order: int) -> np.dtype[Any]:
    """Returns the type of a row. Its logarithms are to base 10."""
    return np.dtype([("tokens", "i4", (order,)), ("log_probability", "f4"), ("log_backoff", "f4")])


@dataclass(frozen=True, eq=False)
class NgramModel:
    """`tokens` starts with `<s>` and `</s>`. `ngrams[n - 1]` has rows of `ngram_type(n)`."""

    tokens: list[str]
    ngrams: list[Array]

    @property
    def words(self) -> list[str]:
        return self.tokens[2:]

    @property
    def order(self) -> int:
        return len(self.ngrams)

    def native(self) -> Ngrams:
        """Returns a view for the native library, which is valid while this model lives."""
        text = "\n".join([*self.tokens, ""]).encode()
        view = Ngrams(order=self.order, vocabulary=text, vocabulary_bytes=len(text))
        for index, rows in enumerate(self.ngrams):
            view.counts[index] = len(rows)
            view.rows[index] = address(rows, [len(rows)], ngram_type(index + 1))
        return view


def read_arpa(path: Path) -> NgramModel:
    native = search_library()
    reader = native.sb_open_arpa()
    try:
        for block in _blocks(path):
            if (status := native.sb_read_arpa(reader, block, len(block))) == MALFORMED:
                where = f"line {reader.contents.line} of the language model {path}"
                raise DataError(f"In {where}, {reader.contents.problem.decode(errors='replace')}.")
            check_status(status)
        found = reader.contents.model
        ngrams = []
        for index, count in enumerate(found.counts[: found.order]):
            row = ngram_type(index + 1)
            ngrams.append(np.empty(count, row))
            ctypes.memmove(ngrams[-1].ctypes.data, found.rows[index], count * row.itemsize)
            # Files are often filtered without a new header, and `\end\` shows that this is whole.
            if count < (announced := reader.contents.announced[index]):
                log.warning(
                    "%s announces %d %d-grams, and has %d.", path, announced, index + 1, count
                )
        vocabulary = decode(found.vocabulary, f"language model {path}")
        return NgramModel(vocabulary.split("\n")[:-1], ngrams)
    finally:
        native.sb_close_arpa(reader)


def write_arpa(path: Path, model: NgramModel) -> None:
    """Writes the plain UTF-8 form that RASR needs."""
    try:
        with written_aside(path) as aside, aside.open("wb") as file:
            if error := search_library().sb_write_arpa(model.native(), file.fileno()):
                raise OSError(error, os.strerror(error))
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror}.") from error


def unigram_model(counts: Mapping[str, float], sentences: int) -> NgramModel:
    """Returns the model of the words' relative frequencies."""
    counts = {SENTENCE_BEGIN: 0, SENTENCE_END: sentences, **counts}
    total = sum(counts.values())
    logs = [math.log10(count / total) if count else LOG_ZERO for count in counts.values()]
    rows = [([token], value, 0) for token, value in enumerate(logs)]
    return NgramModel(list(counts), [np.array(rows, ngram_type(1))])


def with_words(model: NgramModel, words: Iterable[str]) -> NgramModel:
    """Adds unigrams that are as likely as a fairly common word, unless they are many."""
    known = set(model.tokens)
    new = [word for word in dict.fromkeys(words) if word not in known]
    if not new:
        return model
    unigrams = model.ngrams[0]
    ranked = np.sort(unigrams["log_probability"][1:])[::-1]
    value = min(ranked[min(len(ranked) // 2, _COMMON_RANK)], math.log10(_MOST_ADDED / len(new)))
    rows = [([token], value, 0) for token in range(len(known), len(known) + len(new))]
    unigrams = np.concatenate([unigrams, np.array(rows, ngram_type(1))])
    return NgramModel(model.tokens + new, [unigrams, *model.ngrams[1:]])


def _blocks(path: Path) -> Iterator[bytes]:
    """Yields the file in an encoding that extends ASCII, and then an empty block."""
    blocks = read_blocks(path, "language model", MAX_TEXT_BYTES)
    first = next(blocks, b"")
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        first = decode(b"".join([first, *blocks]), f"language model {path}").encode()
    yield first
    yield from blocks
    yield b""
