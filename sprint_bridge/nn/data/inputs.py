"""Turns the ways to name data into datasets, and guards outputs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.dataset import Dataset
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.stored import MemoryDataset
from sprint_bridge.rasr.children.datasets import open_dataset
from sprint_bridge.util.errors import ConfigError, DataError
from sprint_bridge.util.extras import require_extra
from sprint_bridge.util.log import Progress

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


def all_segments(data: Data, title: str) -> Iterator[Segment]:
    """Yields the data in its own order, and shows progress."""
    total = 0
    count = 0

    def choose(names: Sequence[str], _: object) -> range:
        nonlocal total
        total = len(names)
        return range(total)

    with closing(Progress(title)) as progress:
        for place, segment in open_data(data).read(choose):
            yield segment
            count += 1
            progress.show(place + 1, total)
    if not count:
        raise DataError("The data has no segments. Check --data.")


def new_output(path: str | os.PathLike[str], force: bool) -> Path:
    output = Path(path)
    if output.is_dir() and not (output / "saved_model.pb").exists():
        raise ConfigError(f"{output} is a folder. Name a file.")
    if output.exists() and not force:
        raise ConfigError(f"{output} exists. Give --force to replace it.")
    return output


def new_picture(path: str | os.PathLike[str], force: bool) -> Path:
    require_extra("plot", "--plot")
    if Path(path).suffix.lower() not in (".png", ""):
        raise ConfigError(f"A picture is written as PNG, so {path} must end in .png.")
    return new_output(path, force)


def _as_segment(item: Any) -> Segment:
    if isinstance(item, Segment):
        return item
    if isinstance(item, tuple) and len(item) == 2:
        return Segment(None, np.asarray(item[0]), {"classes": np.asarray(item[1])})
    return Segment(None, np.asarray(item))
