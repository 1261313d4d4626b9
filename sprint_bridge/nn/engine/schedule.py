"""Which segments this worker trains on in each epoch that is left."""

import contextlib
import itertools
import zlib
from collections.abc import Generator, Sequence
from dataclasses import dataclass

from sprint_bridge.nn.config.data import Order
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.buffer import Arrival, Cursor, EpochEnd, Item
from sprint_bridge.nn.data.dataset import Dataset
from sprint_bridge.nn.data.ordering import epoch_order, is_held_out, worker_share
from sprint_bridge.nn.engine.changes import changed_in_mid_epoch
from sprint_bridge.nn.engine.start_point import StartPoint
from sprint_bridge.nn.engine.worker_rank import WorkerRank, find_worker_rank
from sprint_bridge.util.errors import ConfigError


@dataclass(frozen=True)
class EpochOrder:
    """One worker's segments of an epoch, as indices into the corpus."""

    indices: list[int]
    checksums: list[int]  # by how many are done: of all names, and of the lengths of those done

    def cursor(self, done: int, yields_before_epoch: int = 0, period: int = 0) -> Cursor:
        return Cursor(done, len(self.indices), yields_before_epoch, period, self.checksums[done])


@dataclass(frozen=True)
class Schedule:
    """Orders the epochs that are left, for RASR's segment order and for stored datasets."""

    epochs: range
    cursor: Cursor  # in the first of them
    order: Order
    dev_fraction: float
    rank: WorkerRank
    needs_dev_scores: bool = False  # for the learning rate

    @classmethod
    def of(cls, settings: Settings, start: StartPoint) -> "Schedule":
        return cls(
            epochs=range(start.epoch, settings.loading.last_epoch + 1),
            cursor=start.cursor,
            order=settings.order,
            dev_fraction=settings.data.dev_fraction,
            rank=find_worker_rank(settings.device),
            needs_dev_scores=settings.rates.control != "constant",
        )

    @property
    def is_empty(self) -> bool:
        return not self.epochs

    def epoch(
        self, epoch: int, names: Sequence[str], lengths: Sequence[float] | None
    ) -> EpochOrder:
        """Returns the epoch's segments in order, with those that are held out at the end."""
        if self.order.needs_lengths and lengths is None:
            raise ConfigError(
                f"The order `{self.order.kind}` needs lengths. Set `python-segment-order-with-"
                "segment-info = true` in RASR's config (and `use-data-source = true` if segments "
                "have no end times), or change `batching`."
            )
        held = [index for index, name in enumerate(names) if is_held_out(name, self.dev_fraction)]
        if self.dev_fraction and self.needs_dev_scores and not held:
            raise ConfigError(
                f"`dev_fraction` holds out none of the {len(names)} segments, so it cannot steer "
                "the learning rate. Raise it."
            )
        kept = sorted(set(range(len(names))).difference(held))
        if len(kept) < self.order.partitions * self.rank.count:
            raise ConfigError(
                f"{len(kept)} segments are too few for {self.rank.count} workers and "
                f"`partition_epoch` {self.order.partitions}. Check the corpus and `dev_fraction`."
            )
        kept_lengths = None if lengths is None else [lengths[index] for index in kept]
        ordered = [kept[index] for index in epoch_order(self.order, epoch, len(kept), kept_lengths)]
        worker = (self.rank.index, self.rank.count)
        indices = worker_share(ordered, lengths, *worker) + worker_share(held, lengths, *worker)
        of_names = add_to_checksum(0, "\n".join(names[index] for index in indices))
        known = (None if lengths is None else float(lengths[index]) for index in indices)
        checksums = itertools.accumulate(known, add_to_checksum, initial=of_names)
        return EpochOrder(indices, list(checksums))

    def read(self, dataset: Dataset, epoch: int) -> Generator[Item, None, None]:
        """Yields what is left of an epoch of stored data, and then its end."""
        is_first = epoch == self.epochs.start
        order = EpochOrder([], [])
        done = self.cursor.done if is_first else 0

        def choose(names: Sequence[str], lengths: Sequence[float] | None) -> list[int]:
            nonlocal order
            if is_first:
                self.check_resumed(names, lengths)
            order = self.epoch(epoch, names, lengths)
            return order.indices[done:]

        with contextlib.closing(dataset.read(choose, self.order.seed(epoch))) as segments:
            for place, segment in segments:
                held_out = is_held_out(segment.name or "", self.dev_fraction)
                yield Arrival(segment, order.cursor(done + place + 1, period=1), held_out)
        yield EpochEnd(Cursor(period=1))

    def check_resumed(self, names: Sequence[str], lengths: Sequence[float] | None) -> None:
        """Refuses to go on in an epoch that had other segments when it was interrupted."""
        if self.is_empty or self.cursor.total is None:
            return
        order = self.epoch(self.epochs.start, names, lengths)
        if len(order.indices) != self.cursor.total:
            change = f"its {self.cursor.total} segments have become {len(order.indices)}"
            raise changed_in_mid_epoch(self.epochs.start, change)
        self.check_checksum(order.checksums[self.cursor.done])

    def check_checksum(self, checksum: int) -> None:
        if self.cursor.checksum not in (None, checksum):
            change = "the names, lengths or order of its segments have changed"
            raise changed_in_mid_epoch(self.epochs.start, change)


def add_to_checksum(checksum: int, value: object) -> int:
    return zlib.crc32(f"{value}\n".encode(errors="surrogateescape"), checksum)
