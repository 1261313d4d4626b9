"""Training without RASR as the host."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sprint_bridge.config.datasets import ChildSource
from sprint_bridge.config.settings import ConfigSource, Settings
from sprint_bridge.data.buffer import Arrival, Cursor, EpochEnd
from sprint_bridge.data.dataset import Dataset
from sprint_bridge.data.ordering import is_held_out
from sprint_bridge.errors import ConfigError
from sprint_bridge.formats.learning_rates import History
from sprint_bridge.log import log_running_copy
from sprint_bridge.plugin.run import Supplier, TrainingRun
from sprint_bridge.plugin.schedule import EpochOrder, Schedule
from sprint_bridge.rasr.datasets import open_dataset
from sprint_bridge.tasks.inputs import Data, Overrides, as_overrides, open_data


def train(
    config: ConfigSource,
    *,
    data: Data | None = None,
    dev: Data | None = None,
    options: Overrides = None,
) -> History:
    """Trains the epochs that are left, and returns each epoch's learning rate and scores.

    >>> train({"network": ..., "num_inputs": 20, "num_outputs": 58}, data=[(features, labels)])

    Args:
        config: a config file or dictionary.
        data, dev: replace the config's `train` and `dev`.
        options: overrides, as a dictionary or as `key:value,key:value`.
    """
    settings = Settings(config, as_overrides(options))
    settings.start_logging()
    log_running_copy()
    spec = settings.training_set() if data is None else None
    if data is not None:
        dataset = open_data(data, "train", settings)
    elif spec is not None:
        dataset = open_dataset(spec)
    else:
        raise ConfigError(
            "There is no data to train on. Set `train` in the config, or give --data."
        )
    supplier = Supplier(
        is_rasr=spec is not None and isinstance(spec.source, ChildSource),
        evaluation_sets={} if dev is None else {"dev": open_data(dev, "dev", settings)},
    )
    run = TrainingRun(settings, supplier)
    with run.aborting_on_error():
        order = settings.order_of(data) if isinstance(data, Mapping) else settings.order
        schedule = replace(run.schedule, order=dataset.training_order(order))
        for epoch in schedule.epochs:
            _feed_epoch(run, schedule, dataset, epoch)
    run.drain()
    return run.history


def _feed_epoch(run: TrainingRun, schedule: Schedule, dataset: Dataset, epoch: int) -> None:
    order = EpochOrder([], [])
    done = schedule.cursor.done if epoch == schedule.epochs.start else 0

    def choose(names: Sequence[str], lengths: Sequence[float] | None) -> list[int]:
        nonlocal order
        if epoch == schedule.epochs.start:
            schedule.check_resumed(names, lengths)
        order = schedule.epoch(epoch, names, lengths)
        return order.indices[done:]

    # Closing ends a RASR child at once if training fails.
    with contextlib.closing(dataset.read(choose, schedule.order.seed(epoch))) as segments:
        for rank, segment in segments:
            held_out = is_held_out(segment.name or "", schedule.dev_fraction)
            run.put(Arrival(segment, order.cursor(done + rank + 1, period=1), held_out))
    run.put(EpochEnd(Cursor(period=1)))
