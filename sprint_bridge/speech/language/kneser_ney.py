"""Interpolated Kneser-Ney models, and the order that suits a text."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from sprint_bridge.speech.language.arpa import (
    LOG_ZERO,
    SENTENCE_BEGIN,
    SENTENCE_END,
    NgramModel,
    ngram_type,
)
from sprint_bridge.speech.language.native import MAX_ORDER
from sprint_bridge.speech.language.ngram_tree import BEGIN, END, estimate_tree, joined
from sprint_bridge.util.errors import ConfigError, DataError

_BOUNDARIES = (SENTENCE_BEGIN, SENTENCE_END)
_TRIED_ORDERS = (1, 2, 3, 4)
_MIN_GAIN_SHARE = 0.01  # of perplexity, for which a higher order is worth its size


def kneser_ney(
    sentences: Iterable[Sequence[str]], order: int, vocabulary: Iterable[str] = ()
) -> NgramModel:
    """Returns the interpolated model. Tokens of `vocabulary` that the text lacks get a share."""
    if not 1 <= order <= MAX_ORDER:
        raise ConfigError(f"--lm-order is {order}, but must be between 1 and {MAX_ORDER}.")
    numbers = _numbered(vocabulary)
    text = joined(_as_numbers(sentences, numbers))
    if not (text > END).any():
        raise DataError("The text for the language model has no words.")
    tree = estimate_tree(text, len(numbers), order)
    ngrams = []
    tokens = np.zeros((1, 0), np.int32)
    first_context = 0
    for length, (start, end) in enumerate(itertools.pairwise(tree.starts), 1):
        contexts, last = np.divmod(tree.keys[start:end], tree.size)
        tokens = np.column_stack([tokens[contexts - first_context], last.astype(np.int32)])
        first_context = start
        rows = np.empty(end - start, ngram_type(length))
        rows["tokens"] = tokens
        rows["log_probability"] = tree.log_probabilities[start:end]
        rows["log_backoff"] = tree.log_backoffs[start:end]
        ngrams.append(rows)
    ngrams[0]["log_probability"][BEGIN] = LOG_ZERO
    return NgramModel(list(numbers), ngrams)


def best_order(
    sentences: Iterable[Sequence[str]],
    held_out: Iterable[Sequence[str]],
    vocabulary: Iterable[str] = (),
) -> int:
    """Returns the order with the least perplexity on the held-out tokens that the model knows."""
    numbers = _numbered(vocabulary)
    text = joined(_as_numbers(sentences, numbers))
    known = joined([numbers[t] for t in sentence if t in numbers] for sentence in held_out)
    perplexities = {}
    for order in _TRIED_ORDERS:
        tree = estimate_tree(text, len(numbers), order)
        positions = np.flatnonzero(known == BEGIN)
        states = tree.first_states(len(positions))
        total = 0.0
        while len(positions):
            positions = positions + 1
            scores, states = tree.advance(states, known[positions])
            total += float(scores.sum())
            states = states[known[positions] != END]
            positions = positions[known[positions] != END]
        perplexities[order] = 10 ** (-total / np.count_nonzero(known != BEGIN))
    enough = min(perplexities.values()) * (1 + _MIN_GAIN_SHARE)
    return next(order for order, perplexity in perplexities.items() if perplexity <= enough)


def _numbered(vocabulary: Iterable[str]) -> dict[str, int]:
    tokens = dict.fromkeys([*_BOUNDARIES, *vocabulary])
    return {token: number for number, token in enumerate(tokens)}


def _as_numbers(sentences: Iterable[Sequence[str]], numbers: dict[str, int]) -> Iterator[list[int]]:
    """Adds new tokens to `numbers`. A text may have marked its sentences' boundaries itself."""
    for sentence in sentences:
        yield [numbers.setdefault(t, len(numbers)) for t in sentence if t not in _BOUNDARIES]
