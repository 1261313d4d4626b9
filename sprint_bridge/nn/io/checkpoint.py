"""Our checkpoint: one HDF5 file that can be read without TensorFlow. See docs/formats.md."""

import errno
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import h5py
import numpy as np

from sprint_bridge.nn.io.hdf_image import checksum, hdf_image
from sprint_bridge.nn.io.lazy import LazyArray, LazyWeights, OpenFile, as_lazy, in_memory, read_all
from sprint_bridge.nn.io.learning_rates import EpochRecord, History
from sprint_bridge.nn.io.quantised import is_worth_quantising, quantised, restored
from sprint_bridge.util.arrays import Array, Weights
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import ConfigError, DataError

FORMAT_VERSION = 2
_VERSION_WITHOUT_SCALES = 1  # so that older releases open all that they can read
_FORMAT_NAME = "sprint_bridge"


@dataclass(frozen=True)
class Position:
    """How far training has come."""

    epoch: int
    finished: bool = True
    step: int = 0  # batches since the start of training

    @property
    def next_epoch(self) -> int:
        """The epoch in which training goes on."""
        return self.epoch + 1 if self.finished else self.epoch


@dataclass
class Checkpoint:
    """A model, and all that training needs to go on with it."""

    description: dict[str, Any] | None  # None for RETURNN's, which hold weights alone
    weights: Weights
    position: Position
    log_prior: Array | None = None
    optimizer: Weights = field(default_factory=dict)
    history: History = field(default_factory=dict)
    workers: list[bytes] = field(default_factory=list)  # each worker's place in the data
    unread: LazyWeights = field(default_factory=dict)  # for `weights`, if it was opened `lazily`

    @property
    def lazy_weights(self) -> LazyWeights:
        """All weights, however it was opened."""
        return as_lazy(self.weights) | self.unread


def write_checkpoint(
    path: Path, checkpoint: Checkpoint, retry_seconds: float = 0.0, *, in_int8: bool = False
) -> None:
    """`in_int8` rounds the large matrices to a quarter of their size."""
    weights = dict(checkpoint.weights)
    scales = {}
    for name, array in checkpoint.weights.items():
        if in_int8 and is_worth_quantising(array):
            weights[name], scales[name] = quantised(array)
    header = {
        "description": checkpoint.description,
        "position": vars(checkpoint.position),
        "history": {epoch: vars(record) for epoch, record in checkpoint.history.items()},
    }
    arrays = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        **{f"weights/{quote(name, safe='')}": a for name, a in weights.items()},
        **{f"scales/{quote(name, safe='')}": a for name, a in scales.items()},
        **{f"optimizer/{quote(name, safe='')}": a for name, a in checkpoint.optimizer.items()},
        **{f"workers/{i}": np.frombuffer(b, np.uint8) for i, b in enumerate(checkpoint.workers)},
    }
    if checkpoint.log_prior is not None:
        arrays["log_prior"] = checkpoint.log_prior
    # Equal weights must give equal bytes, or a build would repeat the stages that read them.
    arrays = {name: arrays[name] for name in sorted(arrays)}
    version = FORMAT_VERSION if scales else _VERSION_WITHOUT_SCALES
    # Built in memory, because the HDF5 library does not recover from a full disk.
    image = hdf_image({"format": _FORMAT_NAME, "format_version": version}, arrays)
    write_file(path, image, retry_seconds)


def read_checkpoint(path: Path, training_state: bool = True, lazily: bool = False) -> Checkpoint:
    """Reads and verifies a checkpoint. Scoring leaves out the large `training_state`."""
    try:
        # Read through Python, whose errors tell a file system's failure from the file's damage.
        source = OpenFile(path)
        with h5py.File(source.content, "r") as file:
            _check_format(file, path)
            header = json.loads(_verified(file["header"]).tobytes())
            weights = _weights(file, source if lazily else None)
            checkpoint = Checkpoint(
                description=header["description"],
                weights={} if lazily else read_all(weights),
                position=Position(**header["position"]),
                log_prior=_verified(file["log_prior"]) if "log_prior" in file else None,
                history={int(e): EpochRecord(**record) for e, record in header["history"].items()},
                unread=weights if lazily else {},
            )
            if training_state:
                checkpoint.optimizer = _group(file, "optimizer")
                workers = _group(file, "workers")
                checkpoint.workers = [workers[str(i)].tobytes() for i in range(len(workers))]
            return checkpoint
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        if isinstance(error, OSError) and is_access_failure(error):
            raise DataError(f"Cannot read the checkpoint {path}: {error.strerror}.") from error
        raise DataError(f"The checkpoint {path} is damaged or no checkpoint: {error}.") from error


def is_access_failure(error: BaseException | None) -> bool:
    """Whether the system refused or failed to read a file, which may well be whole."""
    # EINVAL answers a seek to an absurd place, which a damaged file asks for.
    return isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)


def refuse_theano_model(path: Path) -> None:
    """Raises if `path` is an HDF5 model of RETURNN's Theano engine."""
    if path.is_file() and h5py.is_hdf5(path):
        with h5py.File(path, "r", locking=False) as file:
            _refuse_theano_layout(file, path)


def _refuse_theano_layout(file: Any, path: Path) -> None:
    if "format" not in file.attrs and {"json", "n_in", "update_step"} & set(file.attrs):
        raise ConfigError(
            f"{path} is a model of RETURNN's Theano engine, whose layers and weight layouts "
            "differ from the TensorFlow engine's. Only TensorFlow checkpoints load; train it anew."
        )


def _check_format(file: Any, path: Path) -> None:
    _refuse_theano_layout(file, path)
    if file.attrs.get("format") not in (_FORMAT_NAME, _FORMAT_NAME.encode()):
        raise ValueError("it is an HDF5 file of another kind")
    if (version := int(file.attrs["format_version"])) > FORMAT_VERSION:
        # Not a DataError: falling back to an older epoch would overwrite newer work.
        raise ConfigError(
            f"The checkpoint {path} has format version {version}, but this release reads up to "
            f"version {FORMAT_VERSION}. Upgrade sprint_bridge."
        )


def _verified(dataset: Any) -> Array:
    array = np.asarray(dataset[()])
    if checksum(array) != dataset.attrs["crc32"]:
        raise ValueError(f"the checksum of {unquote(dataset.name)} is wrong")
    return array


def _weights(file: Any, source: OpenFile | None) -> LazyWeights:
    """With a `source`, the large ones stay in it."""

    def checked(name: str, dataset: Any) -> LazyArray:
        array = _verified(dataset)
        stored = source.lazy(array, dataset.id.get_offset()) if source else in_memory(array)
        return restored(stored, scales[name]) if array.dtype == np.int8 else stored

    scales = _group(file, "scales")
    return {name: checked(name, dataset) for name, dataset in _datasets(file, "weights")}


def _datasets(file: Any, name: str) -> Iterator[tuple[str, Any]]:
    group = file[name] if name in file else {}  # noqa: SIM401 - h5py's get() hides damage
    return ((unquote(key), group[key]) for key in group)


def _group(file: Any, name: str) -> Weights:
    return {key: _verified(dataset) for key, dataset in _datasets(file, name)}
