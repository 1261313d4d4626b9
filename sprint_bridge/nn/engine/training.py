"""Feeds a dataset's epochs to a training session, where no RASR is the host."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

from sprint_bridge.nn.config.data import Order
from sprint_bridge.nn.config.datasets import DatasetSpec, PoolSettings
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.dataset import Dataset
from sprint_bridge.nn.data.opening import opened
from sprint_bridge.nn.engine.criterion import CriterionPool
from sprint_bridge.nn.engine.session import TrainingSession
from sprint_bridge.nn.engine.source import DataSource
from sprint_bridge.nn.io.learning_rates import History


def train_on(
    dataset: Dataset,
    settings: Settings,
    source: DataSource,
    order: Order,
    open_dataset: Callable[[DatasetSpec], Dataset] = opened,
    open_pool: Callable[[PoolSettings], CriterionPool] | None = None,
) -> History:
    """The last two are for the datasets and the criteria that RASR children supply."""
    session = TrainingSession(settings, source, open_dataset, open_pool)
    try:
        schedule = replace(session.schedule, order=dataset.training_order(order))
        for epoch in schedule.epochs:
            # Closing ends a RASR child at once if training fails.
            with contextlib.closing(schedule.read(dataset, epoch)) as items:
                for item in items:
                    session.put(item)
        session.close()
    except BaseException:
        session.abort()
        raise
    return session.history
