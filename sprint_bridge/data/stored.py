"""Datasets that are read one segment at a time: HDF files, RASR caches, and arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
from typing_extensions import override

from sprint_bridge.arrays import Array
from sprint_bridge.config.datasets import CacheSource, HdfSource
from sprint_bridge.data.segment import Segment
from sprint_bridge.data.targets import soft_targets
from sprint_bridge.errors import DataError
from sprint_bridge.formats import flow_cache
from sprint_bridge.formats.archive import Archive
from sprint_bridge.formats.corpus import CorpusSegment, read_corpus
from sprint_bridge.formats.hdf import HdfReader
from sprint_bridge.formats.state_tying import read_allophones, read_state_tying, tied_classes
from sprint_bridge.text import content_lines, read_text

# Gets all names and, if known, numbers proportional to their lengths; returns indices to read.
Choice: TypeAlias = Callable[[Sequence[str], Sequence[float] | None], Sequence[int]]
Reading: TypeAlias = Generator[tuple[int, Segment], None, None]


def everything(names: Sequence[str], lengths: Sequence[float] | None) -> Sequence[int]:
    return range(len(names))


class Dataset(ABC):
    @abstractmethod
    def read(self, choose: Choice = everything) -> Reading:
        """Yields the chosen segments, each with its place in the choice. Some may be missing."""


class ListedDataset(Dataset):
    """The part of a dataset that a file of segment names lists."""

    def __init__(self, dataset: Dataset, list_path: str) -> None:
        self._dataset, self._path = dataset, list_path

    @override
    def read(self, choose: Choice = everything) -> Reading:
        listed = {line for _, line in content_lines(read_text(self._path, "segment list"))}

        def choose_listed(names: Sequence[str], lengths: Sequence[float] | None) -> list[int]:
            if missing := listed.difference(names):
                raise DataError(f"{self._path} lists {min(missing)!r}, which the dataset lacks.")
            kept = [index for index, name in enumerate(names) if name in listed]
            kept_lengths = None if lengths is None else [lengths[index] for index in kept]
            return [kept[i] for i in choose([names[index] for index in kept], kept_lengths)]

        return self._dataset.read(choose_listed)


class MemoryDataset(Dataset):
    def __init__(self, segments: Sequence[Segment]) -> None:
        self._segments = [
            segment if segment.name else segment.replace(name=f"seq-{index}")
            for index, segment in enumerate(segments)
        ]

    @override
    def read(self, choose: Choice = everything) -> Reading:
        segments = self._segments
        chosen = choose([s.name or "" for s in segments], [s.frames for s in segments])
        yield from enumerate(segments[index] for index in chosen)


class HdfDataset(Dataset):
    def __init__(self, source: HdfSource) -> None:
        self._stddev = source.input_stddev
        self._readers = [HdfReader(path) for path in source.files]

    @override
    def read(self, choose: Choice = everything) -> Reading:
        places = [(reader, i) for reader in self._readers for i in range(len(reader.tags))]
        names = [reader.tags[index] for reader, index in places]
        current = None
        try:
            for rank, chosen in enumerate(choose(names, [r.lengths[i] for r, i in places])):
                reader, index = places[chosen]
                if current not in (None, reader):
                    current.close()  # One open file at a time, however many there are.
                current = reader
                features, targets, times = reader.read(index)
                yield (
                    rank,
                    Segment(
                        names[chosen], features, targets, times=times, input_stddev=self._stddev
                    ),
                )
        finally:
            if current is not None:
                current.close()


class AlignmentCache:
    def __init__(self, source: CacheSource) -> None:
        self._alignments = Archive(source.alignment)
        self._tying = read_state_tying(source.state_tying) if source.state_tying else None
        self._allophones = read_allophones(source.allophones) if source.allophones else None

    def targets(self, name: str) -> dict[str, Array]:
        if name not in self._alignments:
            return {}
        alignment = flow_cache.read_alignment(self._alignments, name)
        where = self._alignments.where(name)
        classes = tied_classes(alignment, self._tying, self._allophones, where)
        if alignment.is_hard:
            return {"classes": classes}
        return soft_targets(alignment.frames, classes, alignment.weights.astype(np.float32))


class CacheDataset(Dataset):
    def __init__(self, source: CacheSource) -> None:
        self._source = source
        self._features = Archive(source.features)
        self._alignments = AlignmentCache(source) if source.alignment else None

    @cached_property
    def corpus(self) -> dict[str, CorpusSegment]:
        segments = read_corpus(self._source.corpus) if self._source.corpus else []
        return {segment.name: segment for segment in segments}

    @override
    def read(self, choose: Choice = everything) -> Reading:
        names = self.names()
        sizes = [self._features.size(name) if name in self._features else 0 for name in names]
        yield from enumerate(self.segment(names[index]) for index in choose(names, sizes))

    def names(self) -> list[str]:
        return list(self.corpus) or flow_cache.segment_names(self._features)

    def segment(self, name: str) -> Segment:
        features, times = flow_cache.read_features(self._features, name)
        texts = {}
        if described := self.corpus.get(name):
            texts = {
                "orth": described.orthography,
                "speaker_name": described.speaker,
                "speaker_gender": described.gender,
            }
        return Segment(
            name,
            features,
            self._alignments.targets(name) if self._alignments else {},
            texts={key: text for key, text in texts.items() if text is not None},
            times=times,
            input_stddev=self._source.input_stddev,
        )
