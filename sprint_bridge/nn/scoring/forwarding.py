"""A model's outputs on some data, streamed into a file."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from sprint_bridge.nn.data.dataset import Dataset
from sprint_bridge.nn.data.frame_rate import at_input_rate
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.io.archive import new_archive
from sprint_bridge.nn.io.flow_cache import max_frames_in_entry, write_features
from sprint_bridge.nn.io.hdf import HdfWriter
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.nn.scoring.scored_data import ScoredData
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.atomic import written_aside


def write_outputs(
    model: AcousticModel, data: Dataset, path: Path, compress: bool, repeat: bool | None
) -> None:
    """See `api.forward`."""
    scored = ScoredData(model, data, "Forwarding")
    # RASR's parts are called NAME.cache.1, but NAME.cache.hdf is HDF.
    is_cache = ".cache" in path.suffixes and path.suffix not in (".hdf", ".hdf5", ".h5")
    as_log = is_cache and model.scorer.gives_posteriors
    max_frames = max_frames_in_entry(model.classes) if is_cache else math.inf
    if repeat is None:
        repeat = is_cache and model.needs_input_rate
    outputs = scored.outputs(as_log, max_frames / model.frame_step if repeat else max_frames)
    if repeat:
        outputs = ((segment, at_input_rate(values, segment.frames)) for segment, values in outputs)
    results = _timed(outputs)
    if is_cache:
        with new_archive(path, compress) as cache:
            for result in results:
                write_features(cache, *result)
        return
    with written_aside(path) as aside, closing(HdfWriter(aside, model.labels, compress)) as writer:
        for result in results:
            writer.add(*result)
        writer.finish()


def _timed(results: Iterable[tuple[Segment, Array]]) -> Iterator[tuple[str, Array, Array | None]]:
    """Gives each output frame the time span of the input frames that it stands for."""
    for segment, values in results:
        times = segment.times
        if times is not None and len(values) != len(times):
            cuts = np.arange(len(values) + 1) * len(times) // max(len(values), 1)
            times = np.stack([times[cuts[:-1], 0], times[cuts[1:] - 1, 1]], axis=1)
        yield segment.name or "", values, times
