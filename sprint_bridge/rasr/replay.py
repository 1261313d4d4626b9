"""A host that makes RASR's calls in RASR's order, from RASR's own cache files."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sprint_bridge.nn.config.datasets import CacheSource
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.stored import CacheDataset
from sprint_bridge.util.arrays import Array

_CONTROL_VERSION = 5


class ReplayHost:
    """Stands in for RASR in the demo, where that is not installed."""

    def __init__(self, plugin: Any, source: CacheSource, classes: int) -> None:
        """`plugin` is the module that RASR would import."""
        self._plugin = plugin
        self._classes = classes
        self._dataset = CacheDataset(source)
        self._names = self._dataset.names()

    def train(self, config: str) -> None:
        """Acts as `python-trainer` with `target-alignment`, and with the Python segment order."""
        plugin = self._plugin
        corpus = self._names[0].partition("/")[0]
        order = plugin.getSegmentList(
            corpusName=corpus, segmentList=list(self._names), segmentsInfo=None, config=config
        )
        for index, segment in enumerate(map(self._dataset.segment, order)):
            if index == 0:
                sizes = {"inputDim": segment.features.shape[1], "outputDim": self._classes}
                defaults = {"allowDownsampling": 0, "cudaEnabled": 0, "cudaActiveGpu": -1}
                plugin.init(config=config, targetMode="target-alignment", **sizes, **defaults)
            plugin.feedInputAndTargetAlignment(
                features=segment.features.T,
                targetAlignment=segment.targets["classes"].astype(np.uint32),
                weights=None,
                segmentName=segment.name,
            )
        plugin.exit()

    def score(
        self, config: str, names: Sequence[str] | None = None
    ) -> Iterator[tuple[Segment, Array]]:
        """Acts as `python-feature-scorer`. Yields each segment with its costs [T, C]."""
        scorer = self._control_object("PythonFeatureScorer", config, None)
        frames = 0
        for index, segment in enumerate(map(self._dataset.segment, names or self._names)):
            if index == 0:
                scorer.init(input_dim=segment.features.shape[1], output_dim=self._classes)
                scorer.get_feature_buffer_size()
            scorer.reset(num_frames=frames)
            for time, feature in enumerate(segment.features):
                scorer.add_feature(feature=feature.copy(), time=time)
            frames = segment.frames
            scorer.compute(num_frames=frames)
            yield segment, np.array([scorer.get_scores(time=time) for time in range(frames)])
        scorer.exit()

    def _control_object(self, unit: str, config: str, callback: Any) -> Any:
        return self._plugin.init(
            name="Sprint.PythonControl",
            sprint_unit=unit,
            reference=None,
            callback=callback,
            version_number=_CONTROL_VERSION,
            config=config,
        )
