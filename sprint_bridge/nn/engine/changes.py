"""Finds what has changed between a checkpoint and the run that goes on from it, and what differs
between workers."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.engine.start_point import StartPoint
from sprint_bridge.nn.graph.graph import as_plain
from sprint_bridge.nn.graph.stages import NetworkStages
from sprint_bridge.util.errors import ConfigError, some_of
from sprint_bridge.util.log import log

_NOT_COMPARED = ("sprint_opts", "function")


def check_unchanged(settings: Settings, start: StartPoint, stages: NetworkStages) -> None:
    """Refuses a change in mid-epoch, and warns of one between epochs."""
    if not (start.continues and start.checkpoint and start.checkpoint.description):
        return
    graph = stages.graph(start.checkpoint.position.epoch)
    changes = _network_changes(start.checkpoint.description, graph.describe())
    if "order_options" in start.state:
        changes += _option_changes(start.state["order_options"], settings.order_options)
        if changes:
            raise changed_in_mid_epoch(start.epoch, "; ".join(changes))
    elif changes:
        log.warning("Since %s was saved, %s.", start.path, "; ".join(changes))


def describe_run(settings: Settings, start: StartPoint, stages: NetworkStages) -> bytes:
    """Returns what a worker tells the others, for `check_same_run`."""
    described = {f"`{key}`": value for key, value in settings.common_to_workers().items()}
    described["`network`"] = stages.graph(start.epoch).describe()
    described["the checkpoint to start from"] = start.checkpoint and vars(start.checkpoint.position)
    return json.dumps(_comparable(as_plain(described))).encode()


def check_same_run(descriptions: Sequence[bytes]) -> None:
    """Refuses to sum the gradients of different runs, such as those of a sweep."""
    first, *others = map(json.loads, descriptions)
    for index, other in enumerate(others, 1):
        if different := sorted(key for key in first if first[key] != other.get(key)):
            raise ConfigError(
                f"Worker {index} differs from worker 0 in {', '.join(different)}. Give all workers "
                "one config and one `model`, or set `distributed = False` to keep them apart."
            )


def changed_in_mid_epoch(epoch: int, change: str) -> ConfigError:
    return ConfigError(
        f"Epoch {epoch} was interrupted, and since then {change}. Undo the change until the "
        "epoch has ended, or remove the model's .resume.h5 file to go back to the last saved epoch."
    )


def _network_changes(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    changes = _option_changes(then["frontend"], now["frontend"])
    layers_then = _comparable(then["layers"])
    layers_now = _comparable(now["layers"])
    names = layers_then | layers_now
    if changed := [name for name in names if layers_then.get(name) != layers_now.get(name)]:
        changes.append(f"`network` has changed in {some_of(changed)}")
    if then["behavior_version"] != now["behavior_version"]:
        changes.append("`behavior_version` has changed")
    return changes


def _option_changes(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    options = {"needs_transform": "segment_transform"}
    return [
        f"`{options.get(key, key)}` has changed from {then[key]} to {now[key]}"
        for key in then
        if key in now and then[key] != now[key]
    ]


def _comparable(options: Any) -> Any:
    """Leaves out how RASR is started, whose paths differ between machines, and the code that
    augments, which a checkpoint only names."""
    if not isinstance(options, Mapping):
        return options
    return {key: _comparable(value) for key, value in options.items() if key not in _NOT_COMPARED}
