"""Datasets that are read one segment at a time: HDF files, RASR caches, and arrays."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from typing_extensions import override

from sprint_bridge.nn.config.datasets import CacheSource, HdfSource
from sprint_bridge.nn.data.dataset import Choice, Dataset, Reading, everything
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.targets import soft_targets
from sprint_bridge.nn.io import flow_cache
from sprint_bridge.nn.io.archive import Archive
from sprint_bridge.nn.io.bliss import CorpusSegment, read_corpus
from sprint_bridge.nn.io.hdf import HdfReader, SequenceFile
from sprint_bridge.nn.io.state_tying import read_allophones, read_state_tying, tied_classes
from sprint_bridge.nn.io.stream_hdf import StreamHdfReader
from sprint_bridge.util.arrays import Array

_NO_FEATURES = np.zeros((0, 0), np.float32)


def as_target(values: Array, is_per_segment: bool) -> Array:
    """Turns labels [T, 1] into [T], and a per-segment stream's [1] or [1, K] into [] or [K]."""
    if values.shape[1:] == (1,) and values.dtype.kind in "iu":
        values = values[:, 0]
    return values[0, ...] if is_per_segment and len(values) == 1 else values


class MemoryDataset(Dataset):
    """Segments that a program hands to the API."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self._segments = [
            segment if segment.name else segment.replace(name=f"seq-{index}")
            for index, segment in enumerate(segments)
        ]

    @override
    def read(self, choose: Choice = everything, seed: int = 1) -> Reading:
        segments = self._segments
        chosen = choose([s.name or "" for s in segments], [s.frames for s in segments])
        yield from enumerate(segments[index] for index in chosen)


class HdfDataset(Dataset):
    """RETURNN's `HDFDataset` and `NextGenHDFDataset`."""

    def __init__(self, source: HdfSource) -> None:
        self._stddev = source.input_stddev
        self._files: list[SequenceFile] = [
            StreamHdfReader(path, source.input_stream) if source.input_stream else HdfReader(path)
            for path in source.files
        ]
        keys = {key for file in self._files for key in file.lengths}
        framewise = {k for file in self._files for k, n in file.lengths.items() if np.any(n != 1)}
        # Where the features are single frames too, nothing tells a segment's label from a frame's.
        self._per_segment = keys - framewise if framewise or "data" not in keys else set()

    @override
    def read(self, choose: Choice = everything, seed: int = 1) -> Reading:
        places = [(file, index) for file in self._files for index in range(len(file.tags))]
        names = [name for file in self._files for name in file.tags]
        lengths = [length for file in self._files for length in _input_lengths(file)]
        current = None
        try:
            for place, chosen in enumerate(choose(names, lengths)):
                file, index = places[chosen]
                if current not in (None, file):
                    current.close()  # One open file at a time, however many there are.
                current = file
                yield place, self._segment(file, index)
        finally:
            if current is not None:
                current.close()

    def _segment(self, file: SequenceFile, index: int) -> Segment:
        streams, times = file.read(index)
        missing = {} if "data" in streams else {"data": f"the `inputs` of {file.path}"}
        features = streams.pop("data", _NO_FEATURES)
        targets = {key: as_target(v, key in self._per_segment) for key, v in streams.items()}
        return Segment(
            file.tags[index],
            features,
            targets,
            times=times,
            input_stddev=self._stddev,
            missing=missing,
            class_counts={key: (count, file.path) for key, count in file.class_counts.items()},
        )


def _input_lengths(file: SequenceFile) -> list[int]:
    """A file without inputs goes by its first target."""
    return list(file.lengths.get("data", next(iter(file.lengths.values()))).tolist())


class AlignmentCache:
    """The classes of each frame, from RASR's alignments and the state tying."""

    def __init__(self, source: CacheSource) -> None:
        self._alignments = Archive(source.alignment)
        self._tying = read_state_tying(source.state_tying) if source.state_tying else None
        self._allophones = read_allophones(source.allophones) if source.allophones else None
        self._class_counts = {}
        if self._tying:
            count = max(self._tying.values()) + 1
            self._class_counts["classes"] = (count, f"the state tying {source.state_tying}")

    def aligned(self, segment: Segment) -> Segment:
        """Returns the segment with its alignment as its targets, or notes that there is none."""
        if segment.name is not None and segment.name in self._alignments:
            targets = self._targets(segment.name)
            return segment.replace(targets=targets, class_counts=self._class_counts)
        source = f"the alignment cache {self._alignments.path}"
        return segment.replace(missing={**segment.missing, "classes": source})

    def _targets(self, name: str) -> dict[str, Array]:
        alignment = flow_cache.read_alignment(self._alignments, name)
        where = self._alignments.where(name)
        classes = tied_classes(alignment, self._tying, self._allophones, where)
        if alignment.is_hard:
            return {"classes": classes}
        return soft_targets(alignment.frames, classes, alignment.weights.astype(np.float32))


class CacheDataset(Dataset):
    """RASR's caches. The segments are those of the corpus if there is one, else of the features."""

    def __init__(self, source: CacheSource) -> None:
        self._source = source
        self._features = Archive(source.features)
        self._alignments = AlignmentCache(source) if source.alignment else None

    @cached_property
    def corpus(self) -> dict[str, CorpusSegment]:
        segments = read_corpus(self._source.corpus) if self._source.corpus else []
        return {segment.name: segment for segment in segments}

    @override
    def read(self, choose: Choice = everything, seed: int = 1) -> Reading:
        names = self.names()
        sizes = [self._features.size(name) if name in self._features else 0 for name in names]
        yield from enumerate(self.segment(names[index]) for index in choose(names, sizes))

    def names(self) -> list[str]:
        return list(self.corpus) or flow_cache.segment_names(self._features)

    def segment(self, name: str) -> Segment:
        features = _NO_FEATURES
        times = None
        missing = {}
        if name in self._features:
            features, times = flow_cache.read_features(self._features, name)
        else:
            missing["data"] = f"the feature cache {self._source.features}"
        texts = {}
        if described := self.corpus.get(name):
            texts = {
                "orth": described.orthography,
                "speaker_name": described.speaker,
                "speaker_gender": described.gender,
            }
        segment = Segment(
            name,
            features,
            texts={key: text for key, text in texts.items() if text is not None},
            times=times,
            input_stddev=self._source.input_stddev,
            missing=missing,
        )
        return self._alignments.aligned(segment) if self._alignments else segment
