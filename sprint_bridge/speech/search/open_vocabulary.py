"""A search that can leave the lexicon, spell an OOV word, and rejoin the word n-grams."""

import array
import itertools
import math
import unicodedata
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

import numpy as np

from sprint_bridge.nn.data.markers import without_markers
from sprint_bridge.speech.language.arpa import NgramModel
from sprint_bridge.speech.language.kneser_ney import kneser_ney
from sprint_bridge.speech.language.lexicon import Lexicon
from sprint_bridge.speech.language.native import Entries
from sprint_bridge.speech.language.ngram_tree import BEGIN, END
from sprint_bridge.speech.language.spelling import folded
from sprint_bridge.speech.search.beam import Hypothesis, Search, WordSpan
from sprint_bridge.speech.search.network import SearchNetwork, compile_entries
from sprint_bridge.speech.search.scales import Beam, Scales
from sprint_bridge.speech.search.system_words import WORD_END
from sprint_bridge.speech.search.term_network import MARK
from sprint_bridge.util.arrays import Array

_ORDER = 5
_MAX_EXAMPLES = 10_000  # words, as the model is estimated whenever a system is opened
_MIN_SPELT_SHARE = 0.8


def is_spelt_by_letters(lexicon: Lexicon) -> bool:
    """Whether the labels of a CTC search's lexicon, as text, mostly give its words."""
    words = _examples(lexicon)
    spelt = sum(folded(word) == _as_text(lexicon.words[word][0]) for word in words)
    return bool(words) and spelt >= _MIN_SPELT_SHARE * len(words)


class OovSpeller:
    """A letter n-gram, estimated from the words of a CTC search's lexicon, each counted once."""

    def __init__(self, lexicon: Lexicon) -> None:
        examples = _examples(lexicon)
        self._lexicon = lexicon
        spellings = (lexicon.words[word][0] for word in examples)
        self._model = kneser_ney(filter(_is_marked_at_its_end, spellings), _ORDER)
        self._in_capitals = "".join(examples).isupper()
        self._known = {
            spoken: word
            for word in reversed(without_markers(lexicon.words))
            for spoken in lexicon.words[word]
        }

    def network(self, beside: SearchNetwork, scales: Scales, oov_cost: float) -> SearchNetwork:
        """Returns an extra network. `oov_cost` is -log p(OOV), before the LM scale."""
        inventory = self._lexicon.inventory
        blank = inventory.index(self._lexicon.special_phonemes["blank"])
        letters = self._model.words
        entries = array.array("i", [-1, 1, 0, blank])
        for number, letter in enumerate(letters):
            word, token = len(beside.words) + number, END + 1 + number
            entries.extend([word, 1, 1, inventory.index(letter), token])
        words = [*beside.words, *(MARK + letter for letter in letters)]
        given = Entries(
            entries=entries.tobytes(),
            bytes=len(entries) * entries.itemsize,
            words=len(words),
            classes=len(inventory),
            blank=blank,
        )
        model = NgramModel(self._model.tokens, list(self._scaled_ngrams(scales, oov_cost)))
        return SearchNetwork(compile_entries(given, model, "\n".join(words).encode()))

    def written(self, letters: Sequence[str]) -> str:
        """A word of the lexicon keeps its capitals and silent signs."""
        text = _as_text(letters)
        return self._known.get(tuple(letters), text.upper() if self._in_capitals else text)

    def _scaled_ngrams(self, scales: Scales, oov_cost: float) -> Iterator[Array]:
        """Nothing follows a word's last letter, so that it leads back to the main network."""
        is_last = np.char.endswith(self._model.tokens, WORD_END)
        # The search takes each letter for a word, but only the first is to pay the penalty.
        refund = scales.word_penalty / math.log(10)
        entrance = -scales.lm * oov_cost / math.log(10) - refund
        for order, ngrams in enumerate(self._model.ngrams, 1):
            rows = ngrams[(ngrams["tokens"][:, -1] != END) | (order == 1)]
            tokens = rows["tokens"]
            rows["log_probability"] = scales.lm * rows["log_probability"] + refund
            rows["log_backoff"] *= scales.lm * ~is_last[tokens[:, -1]]
            if order <= 2:
                column = "log_backoff" if order == 1 else "log_probability"
                rows[column] += entrance * (tokens[:, 0] == BEGIN)
            yield rows


class OpenVocabularySearch:
    """Joins the letters that `inner` finds in the speller's network to words."""

    def __init__(self, inner: Search, speller: OovSpeller) -> None:
        self._inner = inner
        self._speller = speller

    def search(
        self, costs: Array, scales: Scales, beam: Beam, n_best: int = 1, max_margin: float = 0
    ) -> list[Hypothesis]:
        distinct: dict[tuple[str, ...], Hypothesis] = {}
        for found in map(self._joined, self._inner.search(costs, scales, beam, n_best, max_margin)):
            distinct.setdefault(tuple(span.word for span in found.words), found)
        return list(distinct.values())

    def _joined(self, found: Hypothesis) -> Hypothesis:
        """A word is as sure as its least sure letter."""
        ends = [
            end
            for end, span in enumerate(found.words, 1)
            if not span.word.startswith(MARK)
            or span.word.endswith(WORD_END)
            or end == len(found.words)
        ]
        result = Hypothesis([], found.cost)
        for start, end in itertools.pairwise([0, *ends]):
            spans = found.words[start:end]
            word = spans[0].word
            if word.startswith(MARK):
                word = self._speller.written([span.word.removeprefix(MARK) for span in spans])
            result.words.append(WordSpan(word, spans[0].start_frame, spans[-1].end_frame))
            if found.margins:
                result.margins.append(min(found.margins[start:end]))
        return result


def _examples(lexicon: Lexicon) -> list[str]:
    words = [word for word in without_markers(lexicon.words) if not any(map(str.isdigit, word))]
    return words[:: len(words) // _MAX_EXAMPLES + 1]


def _is_marked_at_its_end(symbols: Sequence[str]) -> bool:
    return [symbol.endswith(WORD_END) for symbol in symbols] == [False] * len(symbols[1:]) + [True]


def _as_text(symbols: Sequence[str]) -> str:
    letters = (unquote(symbol.removesuffix(WORD_END)) for symbol in symbols)
    return unicodedata.normalize("NFC", "".join(letters))
