"""The search for a list of phrases, before, between and after which there may be other speech."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sprint_bridge.speech.search.beam import BeamSearch, Hypothesis, WordSpan
from sprint_bridge.speech.search.rejection import Rejection, cost_range
from sprint_bridge.speech.search.scales import Beam, Scales
from sprint_bridge.speech.search.term_network import MARK, Term, TermNetworkBuilder
from sprint_bridge.util.arrays import Array

# What a frame of other speech costs, as the misfit of `Rejection`. That has the last word, so
# this only keeps a path alive that is ready for the next phrase.
_OTHER_MISFIT = 0.3
_MIN_BEAM = Beam(threshold=30, size=2000)


class PhraseSearch:
    """Finds whole phrases only. A marked word is the last of its phrase.

    Args:
        lm_scale: the system's, which says how much a phrase should cost in its model's scores.
    """

    def __init__(self, phrases: Sequence[Term], rejection: Rejection, lm_scale: float) -> None:
        sounds = rejection.sounds
        marked = {word + MARK: spoken for word, spoken in sounds.words.items()}
        words = {**sounds.words, **marked}
        builder = TermNetworkBuilder(replace(sounds, words=words, classes=sounds.classes + 1))
        builder.add_filler(sounds.classes)
        cost = lm_scale * math.log(len(phrases) + 1)
        for *first, last in phrases:
            builder.add_term((*first, last + MARK), [cost] + [0] * len(first))
        self._search = BeamSearch(builder.compiled(sounds.pauses))
        self._phrases = frozenset(phrases)
        self._rejection = rejection

    def search(
        self, costs: Array, scales: Scales, beam: Beam, n_best: int = 1, max_margin: float = 0
    ) -> list[Hypothesis]:
        best, spread = cost_range(costs)
        with_other = np.column_stack([costs, best + _OTHER_MISFIT * spread])
        # A phrase must outlast a word that is said badly, as it cannot be taken up again.
        wide = Beam(max(2 * beam.threshold, _MIN_BEAM.threshold), max(beam.size, _MIN_BEAM.size))
        found = self._search.search(with_other, Scales(lm=1), wide, n_best, max_margin)
        return self._rejection.accepted(found, costs, scales, self._whole_phrases)

    def _whole_phrases(self, words: Sequence[WordSpan]) -> list[list[WordSpan]]:
        """The last may be unfinished, if the audio ends within it."""
        groups: list[list[WordSpan]] = [[]]
        for word in words:
            groups[-1].append(replace(word, word=word.word.removesuffix(MARK)))
            groups += [[]] if word.word.endswith(MARK) else []
        return [group for group in groups if tuple(w.word for w in group) in self._phrases]
