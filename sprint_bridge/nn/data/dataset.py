"""What every dataset offers, and the choice of its segments by list and by epoch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TypeAlias

from typing_extensions import override

from sprint_bridge.nn.config.data import Order
from sprint_bridge.nn.data.ordering import epoch_order
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.util.errors import DataError, some_of
from sprint_bridge.util.log import log
from sprint_bridge.util.text import content_lines, read_text

# Gets all names and, if known, numbers proportional to their lengths; returns indices to read.
Choice: TypeAlias = Callable[[Sequence[str], Sequence[float] | None], Sequence[int]]
Reading: TypeAlias = Generator[tuple[int, Segment], None, None]


def everything(names: Sequence[str], lengths: Sequence[float] | None) -> Sequence[int]:
    return range(len(names))


def read_segment_list(path: str) -> list[str]:
    return [line for _, line in content_lines(read_text(path, "segment list"))]


class Dataset(ABC):
    """Named segments, which are read one at a time in the order that the caller chooses."""

    @abstractmethod
    def read(self, choose: Choice = everything, seed: int = 1) -> Reading:
        """Yields the chosen segments, each with its place in the choice. Some may be left out.

        `seed` is `Order.seed` of the epoch, for a source that shuffles by itself.
        """

    def training_order(self, configured: Order) -> Order:
        """Returns the order that training should apply to the names that `read` offers."""
        return configured

    def of_epoch(self, epoch: int) -> "Dataset":
        """Returns what is scored after `epoch` if this is a dev set."""
        return self


class SelectedDataset(Dataset):
    """Applies a dataset's `seq_list_filter_file`, and a dev set's `partition_epoch`."""

    def __init__(self, dataset: Dataset, list_path: str, epoch_part: Order | None) -> None:
        self._dataset = dataset
        self._path = list_path
        self._epoch_part = epoch_part
        self._listed = frozenset(read_segment_list(list_path)) if list_path else None
        self._has_compared = False

    @override
    def read(self, choose: Choice = everything, seed: int = 1) -> Reading:
        if (listed := self._listed) is None:
            yield from self._dataset.read(choose, seed)
            return
        places: list[int] = []

        def choose_listed(names: Sequence[str], lengths: Sequence[float] | None) -> list[int]:
            self._compare(listed, names)
            # As in RETURNN, the list applies after ordering and partitioning. The others are
            # offered without a name, so that a resumed epoch notices a changed list.
            chosen = choose([name if name in listed else "" for name in names], lengths)
            places.extend(place for place, index in enumerate(chosen) if names[index] in listed)
            return [chosen[place] for place in places]

        with closing(self._dataset.read(choose_listed, seed)) as segments:
            yield from ((places[place], segment) for place, segment in segments)

    @override
    def training_order(self, configured: Order) -> Order:
        return self._dataset.training_order(configured)

    @override
    def of_epoch(self, epoch: int) -> Dataset:
        return self if self._epoch_part is None else _EpochPart(self, self._epoch_part, epoch)

    def _compare(self, listed: frozenset[str], names: Sequence[str]) -> None:
        if self._has_compared:
            return
        absent = sorted(listed.difference(names))
        if len(absent) == len(listed):
            raise DataError(
                f"The segment list {self._path} names none of the dataset's segments. It has "
                f"{some_of(absent, 2) or 'no line'}; the dataset has {some_of(names, 2) or 'none'}."
            )
        if absent:
            log.info("%s also lists %s, which the dataset lacks.", self._path, some_of(absent, 3))
        self._has_compared = True


@dataclass(frozen=True)
class _EpochPart(Dataset):
    """The partition of a dataset that belongs to one epoch."""

    dataset: Dataset
    order: Order
    epoch: int

    @override
    def read(self, choose: Choice = everything, seed: int = 1) -> Reading:
        def choose_in_part(names: Sequence[str], lengths: Sequence[float] | None) -> list[int]:
            part = epoch_order(self.order, self.epoch, len(names), lengths or [0] * len(names))
            part_lengths = None if lengths is None else [lengths[index] for index in part]
            return [part[i] for i in choose([names[index] for index in part], part_lengths)]

        return self.dataset.read(choose_in_part, self.order.seed(self.epoch))
