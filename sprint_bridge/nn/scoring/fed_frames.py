"""The frames that RASR feeds to a scorer: features, or samples for the model's own front end."""

import numpy as np

from sprint_bridge.nn.data.frame_rate import at_input_rate
from sprint_bridge.nn.scoring.loading import ModelSource
from sprint_bridge.util.arrays import FULL_SCALE, Array
from sprint_bridge.util.errors import ConfigError


class FedFrames:
    """Frames of `size` values. One of samples lasts 10 ms, or for CTC as long as an output."""

    def __init__(self, model: ModelSource, size: int) -> None:
        self._front_end = None
        if model.settings.scorer.takes_samples:
            self._front_end = model.graph.front_end
            if self._front_end is None:
                raise ConfigError(f"`rasr_input` is samples, but {model} has no `front_end`.")
            self._step, rest = divmod(size, self._front_end.frame_samples)
            if rest or (self._step > 1 and model.graph.blank is None):
                raise ConfigError(
                    f"RASR sends frames of {size} samples, but {model} takes "
                    f"{self._front_end.frame_samples} in 10 ms. Check the audio's sample rate."
                )

    def features(self, frames: Array) -> Array:
        """Maps [T, size] to what the network takes."""
        if self._front_end is None:
            return frames
        return self._front_end.features(frames.ravel() / FULL_SCALE)

    def one_row_each(self, outputs: Array, frames: int, feature_frames: int) -> Array:
        """Maps the network's [T', C] to [frames, C]."""
        if self._front_end is None:
            return at_input_rate(outputs, frames)
        rows = at_input_rate(outputs, feature_frames) if self._step == 1 else outputs
        # A front end's last window starts a frame or two before the samples end.
        return np.pad(rows[:frames], [(0, max(frames - len(rows), 0)), (0, 0)], "edge")
