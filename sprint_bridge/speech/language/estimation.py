"""Language models from a user's sentences, or from training transcripts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from sprint_bridge.nn.data.markers import without_markers
from sprint_bridge.speech.language.arpa import NgramModel, unigram_model
from sprint_bridge.speech.language.kneser_ney import best_order, kneser_ney
from sprint_bridge.speech.language.lexicon import Lexicon
from sprint_bridge.speech.language.tokens import own_tokens, warn_of_unsayable
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.text import read_text

Sentences: TypeAlias = Sequence[Sequence[str]]
Tokens: TypeAlias = Mapping[str, tuple[str, ...]]

_USUAL_ORDER = 3


def read_lines(path: Path) -> list[str]:
    text = read_text(path, "text for the language model")
    if "\\1-grams:" in text:
        raise DataError(f"{path} is no text with one sentence a line. An ARPA file goes to --lm.")
    if not text.strip():
        raise DataError(f"The text for the language model, {path}, is empty.")
    return text.split("\n")


def model_of_text(
    lines: Sequence[str], lexicon: Lexicon, order: int | None, held_out: Sentences = ()
) -> NgramModel:
    """It has only the words of the text. Without an order, `held_out` chooses one."""
    tokens = own_tokens(lexicon)
    spoken = list(filter(None, map(lexicon.normaliser().words, lines)))
    warn_of_unsayable(without_markers(word for word in chain(*spoken) if word not in tokens))
    sentences = _as_tokens(spoken, tokens)
    if order is None:
        order = best_order(sentences, _as_tokens(held_out, tokens)) if held_out else _USUAL_ORDER
    return kneser_ney(sentences, order)


def model_of_transcripts(
    transcripts: Sentences, tokens: Tokens, order: int | None, held_out: Sentences
) -> NgramModel:
    """It has all words of `tokens`. Those that the transcripts lack get a small share."""
    sentences = _as_tokens(transcripts, tokens)
    vocabulary = dict.fromkeys(chain(*tokens.values()))
    if order is None:
        order = best_order(sentences, _as_tokens(held_out, tokens), vocabulary)
    if order != 1:
        return kneser_ney(sentences, order, vocabulary)
    counts = Counter(chain(*sentences))
    # Words that the transcripts lack share the probability of those that they have once.
    unseen = (list(counts.values()).count(1) + 1) / max(len(vocabulary) - len(counts), 1)
    frequencies = {token: counts[token] or min(unseen, 1) for token in vocabulary}
    return unigram_model(frequencies, len(sentences))


def _as_tokens(sentences: Sentences, tokens: Tokens) -> list[list[str]]:
    return [[token for word in words for token in tokens.get(word, [word])] for words in sentences]
