"""Tells the speech that a short list of words covers from other speech, which gets no words."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sprint_bridge.nn.data.transcript_graph import transcript_graph
from sprint_bridge.speech.search.beam import Hypothesis, Search, WordSpan
from sprint_bridge.speech.search.scales import Beam, Scales
from sprint_bridge.speech.search.term_network import Sounds
from sprint_bridge.util.arrays import Array

Grouping: TypeAlias = Callable[[Sequence[WordSpan]], list[list[WordSpan]]]

_MIN_PAUSE_SECONDS = 0.5  # between two stretches of speech that are judged apart
_MAX_COST = 1000.0  # stands for an infinite one

_MAX_MEAN_MISFIT = 0.17  # of a stretch's speech
_WINDOW_SECONDS = 0.2


@dataclass(frozen=True)
class MisfitLimits:
    """One wrong word hardly moves the mean misfit of a sentence, so its parts have limits too.

    Args:
        window: for any fifth of a second. It finds a word that was said but is not in the list.
        word: finds a word of the list that was not said.
        spare_frames: count as fitting in each word, since short words are often swallowed.
    """

    window: float
    word: float
    spare_frames: int


# They were chosen on TIMIT; the first two also on AN4 and LibriSpeech, and in noise.
HMM_LIMITS = MisfitLimits(0.65, 0.47, 4)
CTC_LIMITS = MisfitLimits(0.25, 0.47, 1)  # Most of its frames are blanks, which always fit.
BUILT_CTC_LIMITS = MisfitLimits(0.28, 0.6, 1)  # From little audio, it is often sure and wrong.


def cost_range(costs: Array) -> tuple[Array, Array]:
    """Maps [T, C] to each frame's best cost [T], and how much more an average class costs [T]."""
    best = costs.min(axis=1)
    return best, np.maximum(np.minimum(costs, _MAX_COST).mean(axis=1) - best, 1e-6)


@dataclass(frozen=True)
class Rejection:
    """Keeps the words of each stretch of speech, from pause to pause, that they fit as a whole.

    A frame's misfit is 0 if the words give it its best class, and 1 for an average class. So it
    depends little on how sharp a model's scores are, which noise and the kind of model change.
    """

    sounds: Sounds
    log_prior: Array
    frame_seconds: float
    limits: MisfitLimits

    def accepted(
        self, found: Sequence[Hypothesis], costs: Array, scales: Scales, grouped: Grouping
    ) -> list[Hypothesis]:
        """`grouped` joins the words that stand or fall together, and may leave some out."""
        # The prior favours any rare class over silence, so it has no say in where the pauses are.
        likeliest = (costs - scales.prior * self.log_prior).argmin(axis=1)
        is_heard = ~np.isin(likeliest, self.sounds.pauses)
        distinct: dict[tuple[str, ...], Hypothesis] = {}
        for one in found:
            words = self._fitting(grouped(one.words), costs, is_heard)
            starts = {word.start_frame for word in words}
            pairs = zip(one.words, one.margins, strict=False)
            margins = [margin for word, margin in pairs if word.start_frame in starts]
            distinct.setdefault(tuple(w.word for w in words), Hypothesis(words, one.cost, margins))
        return list(distinct.values())

    def _fitting(
        self, groups: list[list[WordSpan]], costs: Array, is_heard: Array
    ) -> list[WordSpan]:
        if not groups:
            return []
        labels = self._aligned(itertools.chain(*groups), costs)
        is_said = ~np.isin(labels, self.sounds.pauses)
        is_speech = is_said | is_heard
        pausing = costs[:, self.sounds.pauses].min(axis=1)
        taken = np.where(is_said, costs[np.arange(len(costs)), labels], pausing)
        best, spread = cost_range(costs)
        misfits = is_speech * (np.minimum(taken, _MAX_COST) - best) / spread

        def said(start: int, end: int) -> Array:
            frames = start + np.flatnonzero(is_said[start:end])
            return frames if len(frames) else np.array([start])

        is_busy = is_speech.copy()
        is_wrong = np.zeros(len(costs), bool)
        firsts = []
        for group in groups:
            words = [said(word.start_frame, word.end_frame) for word in group]
            is_busy[words[0][0] : words[-1][-1] + 1] = True  # A phrase may have pauses within.
            is_wrong[words[0][0]] = not all(self._word_fits(misfits[frames]) for frames in words)
            firsts.append(words[0][0])
        is_accepted = np.zeros(len(costs), bool)
        for at in self._stretches(is_busy):
            is_accepted[at] = not is_wrong[at].any() and self._fits(misfits[at], is_speech[at])
        return list(itertools.chain(*itertools.compress(groups, is_accepted[firsts])))

    def _aligned(self, words: Iterable[WordSpan], costs: Array) -> Array:
        """Returns each frame's class [T], which the search does not keep."""
        sounds = self.sounds
        labels = np.full(len(costs), sounds.pause)
        for word in words:
            frames = slice(word.start_frame, word.end_frame)
            graph = transcript_graph([sounds.words[word.word]], sounds.pause, sounds.is_ctc)
            path = graph.path(np.minimum(costs[frames], _MAX_COST), transition_scale=1)
            labels[frames] = graph.automaton.edges[2, path]
        return labels

    def _stretches(self, is_busy: Array) -> list[slice]:
        busy = np.flatnonzero(is_busy)
        gaps = np.flatnonzero(np.diff(busy) * self.frame_seconds > _MIN_PAUSE_SECONDS)
        return [slice(frames[0], frames[-1] + 1) for frames in np.split(busy, gaps + 1)]

    def _word_fits(self, misfits: Array) -> bool:
        return bool(misfits.sum() <= self.limits.word * (len(misfits) + self.limits.spare_frames))

    def _fits(self, misfits: Array, is_speech: Array) -> bool:
        window = max(round(_WINDOW_SECONDS / self.frame_seconds), 1)
        worst = np.convolve(misfits, np.ones(window)).max() / window
        fits_everywhere = worst <= self.limits.window
        return bool(fits_everywhere and misfits.sum() <= _MAX_MEAN_MISFIT * is_speech.sum())


@dataclass(frozen=True)
class RejectingSearch:
    """For a language model of commands, which would find some of its words in any speech."""

    inner: Search
    rejection: Rejection

    def search(
        self, costs: Array, scales: Scales, beam: Beam, n_best: int = 1, max_margin: float = 0
    ) -> list[Hypothesis]:
        found = self.inner.search(costs, scales, beam, n_best, max_margin)
        return self.rejection.accepted(found, costs, scales, lambda words: [[w] for w in words])
