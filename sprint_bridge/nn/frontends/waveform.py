"""The front end of networks that read the samples themselves, such as wav2vec 2.0."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sprint_bridge.nn.frontends.front_end import FrontEnd
from sprint_bridge.util.arrays import Array


@dataclass(frozen=True)
class Waveform(FrontEnd):
    """The samples of each 10 ms as one frame; if `normalised`, with mean 0 and variance 1."""

    kind: ClassVar[str] = "waveform"

    normalised: bool = True

    @property
    def dimension(self) -> int:
        return self.frame_samples

    def features(self, samples: Array) -> Array:
        if self.normalised and len(samples):
            deviation = np.sqrt(samples.var(dtype=np.float64) + 1e-7)
            samples = (samples - float(samples.mean(dtype=np.float64))) / float(deviation)
        # Rounded to the nearest frame, wav2vec 2.0 has as many outputs as on the exact samples.
        size = self.frame_samples
        frames = np.zeros(((len(samples) + size // 2) // size, size), np.float32)
        frames.reshape(-1)[: len(samples)] = samples[: frames.size]
        return frames
