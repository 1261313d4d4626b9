"""Descriptions of stored datasets and of RASR children. Reading one opens nothing."""

import contextlib
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from sprint_bridge.config.options import Options, Text
from sprint_bridge.config.python_config import user_code
from sprint_bridge.errors import ConfigError, did_you_mean
from sprint_bridge.text import file_name

_CLASSES = ("HDFDataset", "RasrCacheDataset", "SprintCacheDataset", "ExternSprintDataset")
_HARMLESS = ("name", "use_cache_manager", "cache_byte_size", "estimated_num_seqs")
ORDER_KEYS = ("seq_ordering", "partition_epoch", "partitionEpoch")


@dataclass(frozen=True)
class HdfSource:
    files: tuple[str, ...]
    input_stddev: float = 1.0


@dataclass(frozen=True)
class CacheSource:
    features: str
    alignment: str = ""
    state_tying: str = ""
    allophones: str = ""
    corpus: str = ""
    input_stddev: float | None = None  # None leaves it to the model


@dataclass(frozen=True)
class ChildCommand:
    """How to start RASR as a child, and how long to bear with it."""

    executable: str
    arguments: tuple[str, ...]
    timeout_seconds: float = 600.0
    max_restarts: int = 3

    @classmethod
    def read(cls, options: Options, executable_key: str) -> "ChildCommand":
        if not options.has(executable_key):
            raise options.wrong(executable_key, "the path of a RASR tool")
        return cls(
            options.text(executable_key),
            _arguments(options.get("sprintConfigStr", ""), options),
            options.number("timeout_seconds", cls.timeout_seconds, 0.1, 1e6),
            options.integer("max_restarts", cls.max_restarts, 0),
        )


@dataclass(frozen=True)
class ChildSource:
    command: ChildCommand
    input_stddev: float | None = None


Source: TypeAlias = HdfSource | CacheSource | ChildSource


@dataclass(frozen=True)
class DatasetSpec:
    source: Source
    segment_list: str = ""


@dataclass(frozen=True)
class PoolSettings:
    """RETURNN's `sprint_opts`: the children that compute criteria or export automata."""

    command: ChildCommand
    instances: int
    min_control_version: int

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> "PoolSettings":
        options = Options(values, "`sprint_opts`")
        settings = cls(
            ChildCommand.read(options, "sprintExecPath"),
            options.integer("numInstances", 1, 1),
            options.integer("minPythonControlVersion", 2),
        )
        options.section("sprintControlConfig").refuse_unread(harmless=("verbose",))
        # A child always takes its segments from us, which is all that this option switches on.
        options.refuse_unread(harmless=("usePythonSegmentOrder",))
        return settings


def dataset_options(value: Any, name: str, config: Options) -> Options:
    """Returns the dictionary form of any way to give a dataset."""
    if callable(value):
        with user_code(f"The function in `{name}`"):
            value = value()
    if isinstance(value, str) and value.startswith("sprint:"):
        value = {
            "class": "ExternSprintDataset",
            "sprintTrainerExecPath": config.get("sprint_trainer_exec_path"),
            "sprintConfigStr": value.removeprefix("sprint:"),
        }
    elif not isinstance(value, Mapping):
        if isinstance(value, str) and not os.path.exists(value):
            value = Text(value)
        files = [file_name(str(file)) for file in Options({name: value}, config.origin).items(name)]
        value = {"class": "HDFDataset", "files": files}
        if len(files) == 1 and is_cache(files[0]):
            value = {"class": "RasrCacheDataset", "features": files[0]}
    # Recipes repeat these from the top level, where they hold for every dataset.
    repeated = [key for key in ("window", "context_window") if value.get(key) == config.get(key, 1)]
    return Options({k: v for k, v in value.items() if k not in repeated}, f"the dataset `{name}`")


def read_dataset(options: Options) -> DatasetSpec:
    kind = options.text("class")
    stddev = options.number("input_stddev", 0.0, 1e-30) or None
    source: Source
    if kind == "HDFDataset":
        source = HdfSource(tuple(file_name(str(f)) for f in options.items("files")), stddev or 1.0)
    elif kind == "RasrCacheDataset":
        keys = ("features", "alignment", "state_tying", "allophones", "corpus")
        source = CacheSource(input_stddev=stddev, **{key: options.text(key) for key in keys})
    elif kind == "SprintCacheDataset":
        streams = options.section("data")
        classes = streams.section("classes")
        labeling = classes.section("allophone_labeling")
        source = CacheSource(
            streams.section("data").text("filename"),
            classes.text("filename"),
            labeling.text("state_tying_file"),
            labeling.text("allophone_file"),
            input_stddev=stddev,
        )
        streams.refuse_unread()
    elif kind == "ExternSprintDataset":
        source = ChildSource(ChildCommand.read(options, "sprintTrainerExecPath"), stddev)
    else:
        raise ConfigError(
            f"{options.wrong('class', 'one of ' + ', '.join(_CLASSES))}"
            + did_you_mean(kind, _CLASSES)
        )
    spec = DatasetSpec(source, options.text("seq_list_filter_file"))
    options.refuse_unread(_HARMLESS + ORDER_KEYS)
    return spec


def is_cache(path: str) -> bool:
    """Tells RASR's archives from HDF by their first bytes, or by name if there are none."""
    if os.path.isfile(path) and not path.endswith(".bundle"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return file.read(6) == b"SP_ARC"
    return os.path.isdir(path) or path.endswith((".bundle", ".cache"))


def _arguments(value: Any, options: Options) -> tuple[str, ...]:
    """Splits as a shell would, but expands and runs nothing."""
    if callable(value):
        with user_code("The function in `sprintConfigStr`"):
            value = value()
    if isinstance(value, list | tuple):
        return tuple(
            word
            for item in value
            for word in (_arguments(item, options) if callable(item) else [file_name(str(item))])
        )
    try:
        return tuple(shlex.split(file_name(str(value))))
    except ValueError as error:
        raise options.wrong("sprintConfigStr", f"a command line ({error})") from error
