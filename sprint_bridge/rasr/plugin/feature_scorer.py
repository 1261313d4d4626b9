"""The object behind RASR's `python-feature-scorer`."""

from typing import Any

import numpy as np

from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.frame_rate import at_input_rate
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.scoring.fed_frames import FedFrames
from sprint_bridge.nn.scoring.loading import find_model
from sprint_bridge.nn.scoring.scorer import Scorer, scaled_log_prior
from sprint_bridge.rasr.plugin.boundary import callback, one_message
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError, SegmentError
from sprint_bridge.util.limits import MAX_SEGMENT_FRAMES

_WHOLE_SEGMENTS = -1


class PythonFeatureScorer:
    """Collects a segment's frames, scores them at once, and hands out one row of costs a frame.

    A subclass, named `SprintInterfacePythonFeatureScorer` in the config, may override
    `get_features`, `get_posteriors` and `get_segment_name`. It passes its keywords on.
    """

    def __init__(self, settings: Settings, callback: Any = None, **_: Any) -> None:
        self.callback = callback
        self._settings = settings
        self.input_dim = 0
        self.output_dim = 0
        self._features: list[Array] = []
        self._costs: Array = np.zeros((0, 0), np.float32)

    @callback
    def init(self, input_dim: int, output_dim: int) -> None:
        self.input_dim = input_dim
        self.output_dim = output_dim
        takes_samples = self._settings.scorer.takes_samples
        # A subclass may make features of another dimension than RASR's.
        given = 0 if takes_samples or self._overrides("get_features") else input_dim
        model = find_model(self._settings, given, output_dim)
        self._fed = FedFrames(model, input_dim)
        self._scorer = Scorer(model)
        is_own = self._overrides("get_posteriors")
        self._scorer.check_dimensions(given, 0 if is_own else output_dim, "mixture set")
        if not is_own and self._scorer.computation.shapes[model.graph.output].time_axis is None:
            raise ConfigError(
                f"Layer `{model.graph.output}` gives one output for a whole segment, which "
                "no search can use. Change `forward_output_layer`, or use `sprint-bridge classify`."
            )
        self._prior = scaled_log_prior(model, output_dim)

    def get_feature_buffer_size(self) -> int:
        return _WHOLE_SEGMENTS

    def reset(self, num_frames: int = 0) -> None:
        self._features = []
        self._costs = np.zeros((0, 0), np.float32)

    def add_feature(self, feature: Array, time: int) -> None:
        if time >= MAX_SEGMENT_FRAMES:
            message = (
                f"A segment has over {MAX_SEGMENT_FRAMES} frames. Split it in the corpus file."
            )
            raise one_message(SegmentError(message))
        self._features.append(feature)

    @callback
    def compute(self, num_frames: int) -> None:
        if self._overrides("get_posteriors"):
            posteriors = np.asarray(self.get_posteriors(num_frames=num_frames), np.float32).T
            fits = posteriors.shape[1:] == (self.output_dim,) and 0 < len(posteriors) <= num_frames
            if not fits or not np.isfinite(posteriors).all():
                raise ConfigError(
                    f"`get_posteriors` gave shape {posteriors.T.shape}, but must give finite "
                    f"probabilities of shape ({self.output_dim}, {num_frames})."
                )
            costs = self._scorer.costs_of_posteriors(posteriors, self._prior)
            self._costs = at_input_rate(costs, num_frames)
            return
        segment = self._segment(num_frames)
        costs = self._scorer.costs(segment, self._prior)
        self._costs = self._fed.one_row_each(costs, num_frames, segment.frames)

    def get_scores(self, time: int) -> Array:
        """Returns the costs [C] of one frame. They stay available until `reset`."""
        row: Array = self._costs[time]
        return row

    def exit(self) -> None:
        self.reset()

    def get_features(self, num_frames: int | None = None) -> Array:
        """Returns (dimension, time)."""
        return self._fed.features(np.array(self._features[:num_frames], np.float32)).T

    def get_posteriors(self, num_frames: int | None = None) -> Array:
        """Returns probabilities (classes, time)."""
        return self._scorer.posteriors(self._segment(num_frames)).T

    def get_segment_name(self) -> str | None:
        """RASR sends no name. One given here reaches `segment_transform` and error messages."""
        return None

    def _segment(self, num_frames: int | None) -> Segment:
        return Segment(
            self.get_segment_name(), np.asarray(self.get_features(num_frames=num_frames)).T
        )

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(PythonFeatureScorer, method)
