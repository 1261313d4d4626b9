"""Which segments this worker trains on in each epoch that is left."""

from collections.abc import Sequence
from dataclasses import dataclass

from sprint_bridge.config.data import Order
from sprint_bridge.config.settings import Settings
from sprint_bridge.data.buffer import Cursor
from sprint_bridge.data.ordering import epoch_order, is_held_out, worker_share
from sprint_bridge.engine.membership import Membership, find_membership
from sprint_bridge.engine.plan import Plan
from sprint_bridge.errors import ConfigError


@dataclass(frozen=True)
class Schedule:
    epochs: range
    cursor: Cursor  # in the first of them
    order: Order
    dev_fraction: float
    membership: Membership

    @classmethod
    def of(cls, settings: Settings, plan: Plan) -> "Schedule":
        epochs = range(plan.epoch, settings.loading.last_epoch + 1)
        membership = find_membership(settings.device)
        return cls(epochs, plan.cursor, settings.order, settings.data.dev_fraction, membership)

    @property
    def is_empty(self) -> bool:
        return not self.epochs

    def indices(
        self, epoch: int, names: Sequence[str], lengths: Sequence[float] | None
    ) -> list[int]:
        """Returns the epoch's segments in order, with those that are held out at the end."""
        if self.order.needs_lengths and lengths is None:
            raise ConfigError(
                f"The order `{self.order.kind}` needs lengths. Set `python-segment-order-with-"
                "segment-info = true` in RASR's config (and `use-data-source = true` if segments "
                "have no end times), or change `batching`."
            )
        held = [index for index, name in enumerate(names) if is_held_out(name, self.dev_fraction)]
        kept = sorted(set(range(len(names))).difference(held))
        if len(kept) < self.order.partitions * self.membership.count:
            raise ConfigError(
                f"{len(kept)} segments are too few for {self.membership.count} workers and "
                f"`partition_epoch` {self.order.partitions}. Check the corpus and `dev_fraction`."
            )
        kept_lengths = None if lengths is None else [lengths[index] for index in kept]
        ordered = [kept[index] for index in epoch_order(self.order, epoch, len(kept), kept_lengths)]
        worker = (self.membership.index, self.membership.count)
        indices = worker_share(ordered, lengths, *worker) + worker_share(held, lengths, *worker)
        if epoch == self.epochs.start and self.cursor.total not in (None, len(indices)):
            raise ConfigError(
                f"Epoch {epoch} was interrupted with {self.cursor.total} segments, but has "
                f"{len(indices)} now. Undo the change, or remove the model's .resume.h5 file."
            )
        return indices
