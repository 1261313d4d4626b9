"""Descriptions of stored datasets and of RASR children. Reading one opens nothing."""

import contextlib
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from sprint_bridge.nn.config.data import Order
from sprint_bridge.nn.config.options import Options
from sprint_bridge.nn.config.python_config import user_code
from sprint_bridge.util.text import file_name

ORDER_KEYS = (
    *("seq_ordering", "partition_epoch", "partitionEpoch"),
    *("random_seed_offset", "fixed_random_seed", "repeat_epoch"),
)


@dataclass(frozen=True)
class HdfSource:
    """HDF files. With an `input_stream`, they have the layout of a `NextGenHDFDataset`."""

    files: tuple[str, ...]
    input_stddev: float = 1.0
    input_stream: str = ""


@dataclass(frozen=True)
class CacheSource:
    """RASR's feature cache, and the files that give its segments targets."""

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
    first_arguments: tuple[str, ...] = ()  # before ours, for a wrapper that starts RASR

    @classmethod
    def read(cls, options: Options, executable_key: str) -> "ChildCommand":
        given = options.get(executable_key)
        words = given if isinstance(given, list | tuple) else [options.text(executable_key)]
        if not words or not words[0]:
            raise options.wrong(executable_key, "the path of a RASR tool")
        executable, *first_arguments = (file_name(str(word)) for word in words)
        return cls(
            executable=executable,
            arguments=_arguments(options.get("sprintConfigStr", ""), options),
            timeout_seconds=options.number("timeout_seconds", cls.timeout_seconds, 0.1, 1e6),
            max_restarts=options.integer("max_restarts", cls.max_restarts, 0),
            first_arguments=tuple(first_arguments),
        )


@dataclass(frozen=True)
class ChildSource:
    """A RASR child that extracts the segments: an `ExternSprintDataset`."""

    command: ChildCommand
    input_stddev: float | None = None


@dataclass(frozen=True)
class JoinedSource:
    """A `MetaDataset`. `data_map` maps each stream to a member and that member's stream."""

    members: Mapping[str, "Source"]
    data_map: Mapping[str, tuple[str, str]]
    leader: str  # the member whose segments there are
    list_path: str = ""  # a file that names them instead
    idle_keys: tuple[str, ...] = ()  # order keys of datasets that do not give the order


Source: TypeAlias = HdfSource | CacheSource | ChildSource | JoinedSource


@dataclass(frozen=True)
class DatasetSpec:
    """Where segments come from, and which of them count."""

    source: Source
    segment_list: str = ""
    epoch_part: Order | None = None  # if it has its own `partition_epoch`

    def parted_by(self, order: Order) -> "DatasetSpec":
        if order.partitions == 1:
            return self
        is_child = isinstance(self.source, ChildSource)
        return replace(self, epoch_part=order.left_to_rasr() if is_child else order)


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
            command=ChildCommand.read(options, "sprintExecPath"),
            instances=options.integer("numInstances", 1, 1),
            min_control_version=options.integer("minPythonControlVersion", 2),
        )
        options.section("sprintControlConfig").refuse_unread(harmless=("verbose",))
        # A child always takes its segments from us, which is all that this option switches on.
        options.refuse_unread(harmless=("usePythonSegmentOrder",))
        return settings


def is_cache(path: str) -> bool:
    """Tells RASR's archives from HDF by their first bytes, or by name if there are none."""
    if os.path.isfile(path) and not path.endswith(".bundle"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return file.read(6) == b"SP_ARC"
    return os.path.isdir(path) or path.endswith((".bundle", ".cache"))


def _arguments(value: Any, options: Options) -> tuple[str, ...]:
    """Splits as a shell would and runs nothing. As in RETURNN, a word `$NAME` is that variable."""
    if callable(value):
        with user_code("The function in `sprintConfigStr`"):
            value = value()
    words: list[str] = []
    for word in value if isinstance(value, list | tuple) else _split(str(value), options):
        if callable(word):
            words += _arguments(word, options)
        elif variable := re.fullmatch(r"\$(\w+)", str(word)):
            words += _split(os.environ.get(variable[1], ""), options)
        else:
            words.append(file_name(str(word)))
    return tuple(words)


def _split(line: str, options: Options) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError as error:
        raise options.wrong("sprintConfigStr", f"a command line ({error})") from error
