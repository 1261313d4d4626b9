"""Turns the ways to name data into datasets."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.dataset import Dataset
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.stored import MemoryDataset
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.rasr.children.datasets import open_dataset
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import log

# Paths, a dataset dictionary, or a list of arrays [T, D], (features, labels) pairs or segments.
Data: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Any] | Dataset


def open_data(data: Data, name: str = "data", settings: Settings | None = None) -> Dataset:
    if isinstance(data, Dataset):
        return data
    if not isinstance(data, str | os.PathLike | Mapping):
        if isinstance(data, np.ndarray) and data.ndim == 2:
            data = [data]
        if not any(isinstance(item, str | os.PathLike) for item in data):
            return MemoryDataset([_as_segment(item) for item in data])
    return open_dataset((settings or Settings(None)).dataset(data, name))


def chosen_data(model: AcousticModel, data: Data | None, defaults: Sequence[str]) -> Dataset:
    """Opens `data`, or else the first of the config's datasets that `defaults` names."""
    if data is not None or "train" not in defaults:
        model.settings.refuse_idle("partition_epoch", "on this data", neutral=1)
    if data is not None:
        return open_data(data, "data", model.settings)
    for name in defaults:
        if spec := model.settings.named_set(name):
            # As in RETURNN, the prior comes from the training set's first epoch.
            part = ", one part by `partition_epoch`" if spec.epoch_part else ""
            log.info("Reading the config's `%s`%s.", name, part)
            return open_dataset(spec).of_epoch(1 if name == "train" else max(model.epoch, 1))
    names = " or ".join(f"`{name}`" for name in defaults)
    raise ConfigError(f"There is no data. Set {names} in the config, or give --data.")


def _as_segment(item: Any) -> Segment:
    if isinstance(item, Segment):
        return item
    if isinstance(item, tuple) and len(item) == 2:
        return Segment(None, np.asarray(item[0]), {"classes": np.asarray(item[1])})
    return Segment(None, np.asarray(item))
