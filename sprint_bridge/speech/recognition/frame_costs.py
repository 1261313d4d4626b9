"""What each frame of audio costs in each class, for aligning."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sprint_bridge.nn.data.frame_rate import at_rate
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.speech.audio.chunks import Chunk
from sprint_bridge.speech.audio.files import resampled
from sprint_bridge.speech.search.boundaries import spectral_change
from sprint_bridge.speech.search.topology import HmmTopology, Topology
from sprint_bridge.speech.system.system import System
from sprint_bridge.util.arrays import Array

_MAIN_SHARE = 0.5  # of the recognition costs


@dataclass(frozen=True)
class FrameCosts:
    """Costs [T, C] for finding the words, others for their boundaries, and spectral changes.

    The latter two have a row every 10 ms if an HMM places the boundaries.
    """

    recognition_costs: Array
    boundary_costs: Array
    change: Array


class FrameScorer:
    """The main model decides which words were spoken. The aligning model places their bounds.

    Args:
        monophones: for each class of a hybrid's main model, the aligning model's.
    """

    def __init__(self, system: System, monophones: Sequence[int]) -> None:
        self._main = system.model
        self._aligning = system.models.aligning
        self._topology = system.topology
        self._monophones = list(monophones)
        self._separator = system.description.separator

    def costs(self, chunk: Chunk) -> FrameCosts | None:
        """Returns None if there is no sound."""
        features = _features(self._main, chunk)
        log_mels = _features(self._aligning, chunk) if self._aligning else features
        if not (features.any() and log_mels.any()):
            return None
        main = _costs(self._main, features, self._topology)
        if self._separator is not None:  # It is no sound, and so counts as a blank.
            blank = self._main.blank
            main[:, blank] = np.minimum(main[:, blank], main[:, self._separator])
        if self._topology.has_blank and not self._aligning:
            return FrameCosts(main, main, np.zeros(len(main)))
        if self._topology.has_blank and self._aligning:
            rows = np.minimum(np.arange(len(main) * self._main.frame_step), len(log_mels) - 1)
            boundary_costs = _costs(self._aligning, log_mels, HmmTopology)
            return FrameCosts(main, boundary_costs[rows], spectral_change(log_mels)[rows])
        boundary_costs = main = at_rate(main, len(log_mels))
        if self._aligning:
            boundary_costs = _costs(self._aligning, log_mels, HmmTopology)[:, self._monophones]
        recognition_costs = _MAIN_SHARE * main + (1 - _MAIN_SHARE) * boundary_costs
        return FrameCosts(recognition_costs, boundary_costs, spectral_change(log_mels))


def _costs(model: AcousticModel, features: Array, topology: type[Topology]) -> Array:
    assert model.log_prior is not None
    scores = model.scorer.log_posteriors(Segment(None, features))
    return np.asarray(topology.aligning_prior_scale * model.log_prior - scores)


def _features(model: AcousticModel, chunk: Chunk) -> Array:
    assert model.front_end
    return model.front_end.features(
        resampled(chunk.samples, chunk.rate, model.front_end.sample_rate)
    )
