"""A model's log posteriors to words, at the frame rate and with the prior that a search needs."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sprint_bridge.nn.frontends.front_end import FRAMES_PER_SECOND
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.speech.search.beam import Search, WordSpan
from sprint_bridge.speech.search.confidence import Evidence, word_evidence
from sprint_bridge.speech.search.scales import Beam, Scales
from sprint_bridge.speech.search.topology import Topology
from sprint_bridge.util.arrays import Array

_MARGIN_SHARE = 0.5  # of the beam's threshold, beyond which a word has no rival


@dataclass(frozen=True)
class FoundWord:
    """A word with its times in seconds, and what its confidence follows from."""

    text: str
    start: float
    end: float
    evidence: Evidence


@dataclass(frozen=True)
class Sentence:
    """Words, and the cost of their best path."""

    words: list[FoundWord]
    cost: float


class Decoder:
    """Joins a model and a search. Tuning and `Recogniser` both decode through it.

    Args:
        separator: the class that a pretrained CTC model puts between words.
        columns: for each class of the search, the model's, if they differ.
        gives_letters: whether the search's words are letters, which are yet to be joined.
    """

    def __init__(
        self,
        model: AcousticModel,
        search: Search,
        topology: type[Topology],
        scales: Scales,
        beam: Beam,
        separator: int | None = None,
        columns: Sequence[int] | None = None,
        gives_letters: bool = False,
    ) -> None:
        self.gives_letters = gives_letters
        assert model.log_prior is not None  # A system has its file.
        self._log_prior = model.log_prior
        self._search = search
        self._scales = scales
        self._beam = beam
        self._blank = model.blank
        self._separator = separator
        self._frame_step = topology.frame_step(model)
        self._topology = topology
        self._columns = slice(None) if columns is None else list(columns)

    def decode(
        self, log_posteriors: Array, frames: int, n_best: int = 1, with_margins: bool = True
    ) -> list[Sentence]:
        """Takes [T', C] for so many frames of features. Returns at least one, the best first."""
        scales, beam = self._scales, self._beam
        log_posteriors = self._topology.at_search_rate(log_posteriors, frames)
        costs = (scales.prior * self._log_prior - log_posteriors)[:, self._columns]
        if self._separator is not None:
            # Most such models put none after the last word, which would then never end.
            last = np.full(costs.shape[1], np.inf, costs.dtype)
            last[self._blank] = last[self._separator] = 0
            costs = np.vstack([costs, last])
        max_margin = _MARGIN_SHARE * beam.threshold
        sentences = []
        for found in self._search.search(costs, scales, beam, n_best, max_margin * with_margins):
            pairs = zip(found.words, found.margins or itertools.repeat(0.0), strict=False)
            words = [
                self._word(span, margin / max_margin, log_posteriors) for span, margin in pairs
            ]
            sentences.append(Sentence(words, found.cost))
        return sentences

    def _word(self, span: WordSpan, margin: float, log_posteriors: Array) -> FoundWord:
        rows = log_posteriors[span.start_frame : span.end_frame]
        if self._separator is not None:  # It may come late in the pause.
            best = rows.argmax(axis=1)
            letters = np.flatnonzero((best != self._blank) & (best != self._separator))
            rows = rows[: letters[-1] + 1] if len(letters) else rows
        seconds = self._frame_step / FRAMES_PER_SECOND
        start = span.start_frame * seconds
        evidence = word_evidence(margin, rows, len(rows) * seconds)
        return FoundWord(span.word, start, start + len(rows) * seconds, evidence)
