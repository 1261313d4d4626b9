"""A model's log posteriors to words, at the frame rate and with the prior that a search needs."""

from collections.abc import Sequence
from dataclasses import dataclass

from sprint_bridge.arrays import Array
from sprint_bridge.audio.front_end import FRAMES_PER_SECOND
from sprint_bridge.data.frame_rate import at_input_rate
from sprint_bridge.scoring.model import AcousticModel
from sprint_bridge.search.beam import BeamSearch
from sprint_bridge.search.scales import Beam, Scales


@dataclass(frozen=True)
class Word:
    """A word with its times in seconds."""

    text: str
    start: float
    end: float


class Decoder:
    """Joins a model and a search. Tuning and `Recogniser` both decode through it."""

    def __init__(self, model: AcousticModel, search: BeamSearch) -> None:
        assert model.log_prior is not None  # A system has its file.
        self._log_prior = model.log_prior
        self._search = search
        # An HMM's states need their 10 ms, however seldom the network gives an output.
        self._frame_step = 1 if model.blank is None else model.frame_step

    def decode(
        self, log_posteriors: Array, frames: int, scales: Scales, beam: Beam, n_best: int = 1
    ) -> list[Sequence[Word]]:
        """Takes [T', C] for so many frames of features. Returns at least one list of words."""
        costs = scales.prior * self._log_prior - log_posteriors
        if self._frame_step == 1:
            costs = at_input_rate(costs, frames)
        seconds = self._frame_step / FRAMES_PER_SECOND
        return [
            [Word(s.word, s.start_frame * seconds, s.end_frame * seconds) for s in found.words]
            for found in self._search.search(costs, scales, beam, n_best)
        ]
