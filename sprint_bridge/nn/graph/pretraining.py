"""The networks of RETURNN's layer-wise pretraining, one for each of its epochs."""

import copy
from collections.abc import Callable
from typing import Any

from sprint_bridge.nn.config.network import Pretrain
from sprint_bridge.nn.config.options import Options
from sprint_bridge.nn.config.python_config import user_code
from sprint_bridge.nn.graph.rewriting import Layers, sources_of
from sprint_bridge.util.errors import ConfigError

_MAX_STAGES = 1000
_REPETITION_KEYS = ("#repetition", "#repetitions")


def pretrain_epochs(network: Layers, pretrain: Pretrain) -> list[Layers]:
    """Returns the network of each pretrain epoch. The whole network is the last stage."""
    stages = [*_early_stages(network, pretrain.algorithm), network]
    counts = pretrain.repetitions_by_stage(len(stages))
    epochs = []
    for stage, count in zip(stages, counts, strict=True):
        options = Options(stage, "a stage of `pretrain`")
        for key in _REPETITION_KEYS:
            count = options.integer(key, count, 0)
        epochs += [{k: v for k, v in stage.items() if k not in _REPETITION_KEYS}] * count
    return epochs


def _early_stages(network: Layers, algorithm: str | Callable[..., Any]) -> list[Layers]:
    if callable(algorithm):
        return _custom_stages(network, algorithm)
    if algorithm == "no_network_modifications":
        return []
    if "output" not in network:
        raise ConfigError("`pretrain` needs a layer named `output`.")
    layers = {name: layer for name, layer in network.items() if not name.startswith("#")}
    find_groups = _groups_from_output if algorithm == "from_output" else _groups_from_input
    stages: list[Layers] = []
    for group in find_groups(layers):
        stage = _topped(layers, group)
        before = stages[-1] if stages else {}
        added = [layer for name, layer in stage.items() if name not in before and name != "output"]
        # A group that adds nothing to train is no stage of its own.
        if any(layer.get("trainable", True) and not layer.get("loss") for layer in added):
            stages.append(stage)
    return stages


def _custom_stages(network: Layers, construct: Callable[..., Any]) -> list[Layers]:
    stages: list[Layers] = []
    with user_code("The pretrain construction function"):
        while stage := construct(idx=len(stages), net_dict=copy.deepcopy(network)):
            stages.append(stage)
            if len(stages) > _MAX_STAGES:
                raise ConfigError(f"`pretrain` has over {_MAX_STAGES} stages; end it with None.")
    return stages


def _groups_from_output(network: Layers) -> list[list[str]]:
    groups: list[list[str]] = []
    group = sources_of(network["output"])
    for _ in network:
        below = sorted({s for name in group for s in sources_of(network.get(name, {}))})
        if "data" not in below:
            groups.insert(0, below)
        group = below
    return groups


def _groups_from_input(network: Layers) -> list[list[str]]:
    groups: list[list[str]] = []
    reached = {"data"}
    while not reached.issuperset(sources_of(network["output"])):
        ready = (name for name, layer in network.items() if reached.issuperset(sources_of(layer)))
        if not (group := [name for name in ready if name not in reached]):
            break
        groups.append(group)
        reached.update(group)
    return groups[:-1]


def _topped(network: Layers, group: list[str]) -> Layers:
    """Puts the output on `group`, and leaves out the layers that are above that."""
    kept = {"output"}
    pending = list(group)
    while pending:
        if (name := pending.pop()) in network and name not in kept:
            kept.add(name)
            pending += sources_of(network[name])
    for _ in network:  # Loss layers on top of what is kept stay.
        kept |= {
            name
            for name, layer in network.items()
            if (needs := set(sources_of(layer))) <= kept | {"data"}
            and ("output" in needs or layer.get("loss"))
        }
    stage = {name: layer for name, layer in network.items() if name in kept}
    return stage | {"output": {**network["output"], "from": group}}
