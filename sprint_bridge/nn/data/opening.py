"""Opens the dataset that a config describes, and reads through one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from sprint_bridge.nn.config.datasets import (
    CacheSource,
    ChildSource,
    DatasetSpec,
    HdfSource,
    Source,
)
from sprint_bridge.nn.data.dataset import Dataset, SelectedDataset
from sprint_bridge.nn.data.joined import JoinedDataset
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.stored import CacheDataset, HdfDataset
from sprint_bridge.util.errors import ConfigError, DataError
from sprint_bridge.util.log import Progress


def opened(
    spec: DatasetSpec, open_child: Callable[[ChildSource], Dataset] | None = None
) -> Dataset:
    """`open_child` opens what RASR extracts. Without it, the data must be stored."""

    def dataset_of(source: Source) -> Dataset:
        if isinstance(source, HdfSource):
            return HdfDataset(source)
        if isinstance(source, CacheSource):
            return CacheDataset(source)
        if not isinstance(source, ChildSource):
            return JoinedDataset(source, {n: dataset_of(one) for n, one in source.members.items()})
        if open_child is None:
            raise ConfigError("`ExternSprintDataset` cannot be used here. Give stored data.")
        return open_child(source)

    return SelectedDataset(dataset_of(spec.source), spec.segment_list, spec.epoch_part)


def segments_of(dataset: Dataset, title: str) -> Iterator[Segment]:
    """Yields it in its own order, and shows progress."""
    total = 0
    count = 0

    def choose(names: Sequence[str], _: object) -> range:
        nonlocal total
        total = len(names)
        return range(total)

    with closing(Progress(title)) as progress:
        for place, segment in dataset.read(choose):
            yield segment
            count += 1
            progress.show(place + 1, total)
    if not count:
        raise DataError("The data has no segments. Check --data.")
