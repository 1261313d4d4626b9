"""A model's log posteriors to words, at the frame rate and with the prior that a search needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.audio.front_end import FRAMES_PER_SECOND
from sprint_bridge.data.frame_rate import at_input_rate
from sprint_bridge.scoring.model import AcousticModel
from sprint_bridge.search.beam import BeamSearch, WordSpan
from sprint_bridge.search.scales import Beam, Scales


@dataclass(frozen=True)
class Word:
    """A word with its times in seconds."""

    text: str
    start: float
    end: float


class Decoder:
    """Joins a model and a search. Tuning and `Recogniser` both decode through it.

    Args:
        separator: the class that a ready CTC model puts between words.
    """

    def __init__(
        self, model: AcousticModel, search: BeamSearch, separator: int | None = None
    ) -> None:
        assert model.log_prior is not None  # A system has its file.
        self._log_prior = model.log_prior
        self._search = search
        self._blank = model.blank
        self._separator = separator
        self._frame_step = 1 if model.blank is None else model.frame_step

    def decode(
        self, log_posteriors: Array, frames: int, scales: Scales, beam: Beam, n_best: int = 1
    ) -> list[Sequence[Word]]:
        """Takes [T', C] for so many frames of features. Returns at least one list of words."""
        costs = scales.prior * self._log_prior - log_posteriors
        if self._blank is None:
            # An HMM's states need their 10 ms, however seldom the network gives an output.
            costs = at_input_rate(costs, frames)
        if self._separator is not None:
            # Most such models put none after the last word, which would then never end.
            last = np.full(costs.shape[1], np.inf, costs.dtype)
            last[self._blank] = last[self._separator] = 0
            costs = np.vstack([costs, last])
        return [
            [self._word(span, costs) for span in found.words]
            for found in self._search.search(costs, scales, beam, n_best)
        ]

    def _word(self, span: WordSpan, costs: Array) -> Word:
        end = span.end_frame
        if self._separator is not None:  # It may come late in the pause.
            best = costs[span.start_frame : end].argmin(axis=1)
            letters = np.flatnonzero((best != self._blank) & (best != self._separator))
            end = span.start_frame + int(letters[-1]) + 1 if len(letters) else end
        seconds = self._frame_step / FRAMES_PER_SECOND
        return Word(span.word, span.start_frame * seconds, end * seconds)
