"""Back-off n-gram models, and their ARPA files."""

import codecs
import ctypes
import itertools
import math
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sprint_bridge.nn.kernels.library import address, check_status
from sprint_bridge.speech.language.native import MALFORMED, Arpa, Ngrams, search_library
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.atomic import written_aside
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.limits import MAX_ARPA_BYTES, MAX_LM_WORDS, MAX_NGRAMS
from sprint_bridge.util.log import log
from sprint_bridge.util.text import decode, read_blocks

SENTENCE_BEGIN = "<s>"
SENTENCE_END = "</s>"
LOG_ZERO = -99.0
_COMMON_RANK = 1000
_MAX_ADDED_PROBABILITY = 0.05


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


class _Reader:
    """The native reader. It owns the rows, and lives as long as an array of them does."""

    def __init__(self) -> None:
        self.pointer = search_library().sb_open_arpa()
        weakref.finalize(self, search_library().sb_close_arpa, self.pointer)

    def rows(self, order: int) -> Array:
        """They are not copied, as a large model's take gigabytes."""
        found = self.pointer.contents.model
        size = found.counts[order - 1] * ngram_type(order).itemsize
        if not size:
            return np.empty(0, ngram_type(order))
        memory: Any = (ctypes.c_char * size).from_address(found.rows[order - 1])
        memory.owner = self
        return np.frombuffer(memory, ngram_type(order))


def read_arpa(path: Path) -> NgramModel:
    reader = _Reader()
    for block in _blocks(path):
        status = search_library().sb_read_arpa(reader.pointer, block, len(block))
        if status == MALFORMED:
            where = f"line {reader.pointer.contents.line} of the language model {path}"
            problem = reader.pointer.contents.problem.decode(errors="replace")
            raise DataError(f"In {where}, {problem}.")
        check_status(status)
        _check_size(path, reader.pointer.contents)
    found = reader.pointer.contents
    ngrams = [reader.rows(order) for order in range(1, found.model.order + 1)]
    for order, (rows, announced) in enumerate(zip(ngrams, found.announced, strict=False), 1):
        # Files are often filtered without a new header, and `\end\` shows that this is whole.
        if len(rows) < announced:
            log.warning("%s announces %d %d-grams, and has %d.", path, announced, order, len(rows))
    vocabulary = decode(found.model.vocabulary, f"language model {path}")
    return _with_distinct_tokens(vocabulary.split("\n")[:-1], ngrams)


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
    """Makes words that it lacks as likely as a fairly common one, unless they are many."""
    numbers = {token: number for number, token in enumerate(model.tokens)}
    wanted = [word for word in dict.fromkeys(words) if word != SENTENCE_BEGIN]
    new = [word for word in wanted if word not in numbers]
    numbers |= {word: number for number, word in enumerate(new, len(model.tokens))}
    rows = np.array([([numbers[word]], LOG_ZERO, 0) for word in new], ngram_type(1))
    unigrams = np.concatenate([model.ngrams[0], rows])
    logs = unigrams["log_probability"]
    # A word may also be listed without any probability.
    if lacking := [numbers[word] for word in wanted if logs[numbers[word]] <= LOG_ZERO]:
        ranked = np.sort(logs[logs > LOG_ZERO])[::-1]
        common = ranked[min(len(ranked) // 2, _COMMON_RANK)] if len(ranked) else 0
        logs[lacking] = min(common, math.log10(_MAX_ADDED_PROBABILITY / len(lacking)))
    return NgramModel(model.tokens + new, [unigrams, *model.ngrams[1:]])


def _check_size(path: Path, found: Arpa) -> None:
    """The header shows at once what would not fit the memory."""
    for counts in (found.announced[:], found.model.counts[:]):
        if sum(counts) > MAX_NGRAMS or counts[0] > MAX_LM_WORDS:
            raise DataError(
                f"The language model {path} has more than the limit of {MAX_NGRAMS:,} n-grams or "
                f"of {MAX_LM_WORDS:,} words. Prune it, as SRILM's `ngram -prune` does."
            )


def _with_distinct_tokens(tokens: list[str], ngrams: list[Array]) -> NgramModel:
    """A word that the file has in two encodings becomes one, with the likelier unigram."""
    numbers = {token: number for number, token in enumerate(dict.fromkeys(tokens))}
    if len(numbers) < len(tokens):
        renumbered = np.array([numbers[token] for token in tokens], np.int32)
        for rows in ngrams:
            for column in rows["tokens"].T:
                column[:] = renumbered[column]
        likeliest_first = ngrams[0][np.argsort(-ngrams[0]["log_probability"], kind="stable")]
        ngrams[0] = likeliest_first[np.unique(likeliest_first["tokens"], return_index=True)[1]]
    return NgramModel(list(numbers), ngrams)


def _blocks(path: Path) -> Iterator[bytes]:
    """Yields the file in an encoding that extends ASCII, and then an empty block."""
    blocks = read_blocks(path, "language model", MAX_ARPA_BYTES)
    first = next(blocks, b"")
    blocks = itertools.chain([first], blocks)
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        blocks = map(str.encode, codecs.iterdecode(blocks, "utf-16", "replace"))
    yield from blocks
    yield b""
