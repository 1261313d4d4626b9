"""Searches in which some names and terms are likelier than the system has them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sprint_bridge.nn.io.system_files import SPACE
from sprint_bridge.speech.search.beam import BeamSearch, Hypothesis, WordSpan
from sprint_bridge.speech.search.network import SearchNetwork
from sprint_bridge.speech.search.scales import Beam, Scales
from sprint_bridge.speech.search.term_network import MARK, Sounds, Term, TermNetworkBuilder
from sprint_bridge.util.arrays import Array

_COMMON_RANK = 1000  # of a fairly common word
# Little else sounds like a long term, and G2P gets more of its phones wrong.
_BOOST_PER_PHONE = 0.5  # in nats
_MIN_BOOST = 2.5
_MIN_COST = 1.0
_MAX_FULL_BOOST_TERMS = 200  # The more there are, the less likely is each.

# For a model that spells freely, in nats:
_BONUS_PER_LETTER = 2.0
_FREE_LETTERS = 2  # Too much sounds like a word that is no longer.
_MAX_BONUS = 16.0
_BEAM_SIZE_FACTOR = 5


def hot_word_search(
    networks: Sequence[SearchNetwork],
    terms: Sequence[Term],
    sounds: Sounds,
    lm_scale: float,
    states_per_phone: int,
) -> BeamSearch:
    """Gives each term one probability after any words, unless the model's own is higher.

    `networks` are the system's, and any extra one that it is searched with.
    """
    network = networks[0]
    unigrams = network.unigram_costs
    listed = unigrams[np.isfinite(unigrams)]
    rank = min(len(listed) // 2, _COMMON_RANK)
    common = float(np.partition(listed, rank)[rank]) if len(listed) else 0.0
    crowding = math.log(max(len(terms) / _MAX_FULL_BOOST_TERMS, 1))
    builder = TermNetworkBuilder(sounds, beside=networks[-1])
    for term in terms:
        number = network.numbers.get(term[0]) if len(term) == 1 else None
        usual = common if number is None else min(common, float(unigrams[number]))
        phones = sum(min(map(len, sounds.words[word])) for word in term) / states_per_phone
        boost = max(_BOOST_PER_PHONE * phones, _MIN_BOOST) - crowding
        cost = lm_scale * max(usual - boost, _MIN_COST)
        builder.add_term(term, [cost] + [0] * (len(term) - 1))
    return BeamSearch(*networks, builder.compiled(sounds.pauses))


class SpellingSearch:
    """Spells freely, but takes a hot word for letters that come close to it.

    Args:
        letters: the words of the system's own search.
    """

    def __init__(self, letters: Sounds, terms: Sequence[Term], sounds: Sounds) -> None:
        words = {word + MARK: spoken for word, spoken in sounds.words.items()}
        builder = TermNetworkBuilder(replace(sounds, words=words))
        # No separator ends a word in a script without spaces, which may then start anywhere.
        self._spaced = {word for word, spoken in words.items() if spoken[0][-1] == sounds.separator}
        builder.add_letters(letters.words, SPACE if len(self._spaced) == len(words) else None)
        for term in terms:
            marked = tuple(word + MARK for word in term)
            lengths = (min(map(len, words[word])) - (word in self._spaced) for word in marked)
            bonuses = [_bonus(length) for length in itertools.accumulate(lengths, initial=0)]
            builder.add_term(marked, (-np.diff(bonuses)).tolist())
        self._search = BeamSearch(builder.compiled([sounds.pause]))

    def search(
        self, costs: Array, scales: Scales, beam: Beam, n_best: int = 1, max_margin: float = 0
    ) -> list[Hypothesis]:
        # The look-ahead pays a bonus at a word's first letter, which must not prune all others.
        wide = Beam(beam.threshold + _MAX_BONUS, _BEAM_SIZE_FACTOR * beam.size)
        found = self._search.search(costs, replace(scales, lm=1), wide, n_best, max_margin)
        return list(map(self._as_letters, found))

    def _as_letters(self, found: Hypothesis) -> Hypothesis:
        """A hot word becomes one long letter. Its separator must then follow as another."""
        result = Hypothesis([], found.cost)
        for span, margin in itertools.zip_longest(found.words, found.margins):
            spans = [replace(span, word=span.word.removesuffix(MARK))]
            if span.word in self._spaced:
                spans.append(WordSpan(SPACE, span.end_frame, span.end_frame))
            result.words.extend(spans)
            result.margins.extend([margin] * len(spans) if found.margins else [])
        return result


def _bonus(letters: int) -> float:
    return min(_BONUS_PER_LETTER * max(letters - _FREE_LETTERS, 0), _MAX_BONUS)
