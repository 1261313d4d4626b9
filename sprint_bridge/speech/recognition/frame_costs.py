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
from sprint_bridge.speech.search.scales import ALIGNING_PRIOR_SCALE
from sprint_bridge.util.arrays import Array

_MAIN_SHARE = 0.5  # in telling what is said


@dataclass(frozen=True)
class FrameCosts:
    """Costs [T, C] that tell what is said, others that tell when, and spectral changes [T]."""

    recognition_costs: Array
    boundary_costs: Array
    change: Array


class FrameScorer:
    """The main model knows best what is said, and the aligning model when.

    Args:
        monophones: for each class of the main model, the aligning model's.
        separator: a class of a ready CTC model that is no sound, and so counts as a blank.
    """

    def __init__(
        self,
        main: AcousticModel,
        aligning: AcousticModel | None,
        monophones: Sequence[int],
        separator: int | None,
    ) -> None:
        self._main = main
        self._aligning = aligning
        self._monophones = list(monophones)
        self._separator = separator
        if aligning:
            _ = aligning.scorer, aligning.log_prior  # Its file may be gone by the first call.

    def costs(self, chunk: Chunk) -> FrameCosts | None:
        """Returns None if there is no sound."""
        features = _features(self._main, chunk)
        bands = _features(self._aligning, chunk) if self._aligning else features
        if not (features.any() and bands.any()):
            return None
        main = _costs(self._main, features)
        if (blank := self._main.blank) is not None:
            if self._separator is not None:
                main[:, blank] = np.minimum(main[:, blank], main[:, self._separator])
            return FrameCosts(main, main, np.zeros(len(main)))
        main = at_rate(main, len(bands))
        when = _costs(self._aligning, bands)[:, self._monophones] if self._aligning else main
        what = _MAIN_SHARE * main + (1 - _MAIN_SHARE) * when
        return FrameCosts(what, when, spectral_change(bands))


def _features(model: AcousticModel, chunk: Chunk) -> Array:
    assert model.front_end
    return model.front_end.features(
        resampled(chunk.samples, chunk.rate, model.front_end.sample_rate)
    )


def _costs(model: AcousticModel, features: Array) -> Array:
    assert model.log_prior is not None
    scale = ALIGNING_PRIOR_SCALE if model.blank is None else 0
    return np.asarray(
        scale * model.log_prior - model.scorer.log_posteriors(Segment(None, features))
    )
