"""Brings a network dictionary into one flat form, for one epoch. Needs no TensorFlow."""

import ast
import copy
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from sprint_bridge.config.network import Pretrain
from sprint_bridge.config.python_config import SOURCE, WrapEpochValue, user_code
from sprint_bridge.errors import ConfigError

Layers: TypeAlias = dict[str, dict[str, Any]]

REFERENCES = ("key_shift", "size_base", "reuse_params", "base", "weights")
FROM_TRANSFORM = "replaces_function"
_MAX_STAGES = 1000


def sources_of(layer: Mapping[str, Any]) -> list[str]:
    sources = layer.get("from", "data")
    return [str(s) for s in sources] if isinstance(sources, list | tuple) else [str(sources)]


def for_epoch(value: Any, epoch: int) -> Any:
    """Copies a dictionary, with each function of the epoch replaced by its value."""
    if isinstance(value, WrapEpochValue):
        with user_code("A function of the epoch"):
            return for_epoch(value.func(epoch=epoch), epoch)
    if isinstance(value, Mapping):
        return {key: for_epoch(item, epoch) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [for_epoch(item, epoch) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def scheduled(value: Any, epoch: int) -> Any:
    """Reads a function of the epoch, or a list or dictionary whose last entry persists."""
    if callable(value):
        with user_code("A function of the epoch"):
            return float(value(epoch))
    if isinstance(value, Mapping) and value:
        by_epoch = {int(key): item for key, item in value.items()}
        return by_epoch[max((e for e in by_epoch if e <= epoch), default=min(by_epoch))]
    return value[min(epoch, len(value)) - 1] if isinstance(value, list) and value else value


def flattened(
    network: Mapping[str, Any], prefix: str = "", outer: Callable[[str], str] = str
) -> Layers:
    """Replaces each subnetwork `L` by layers `L/inner`, as RETURNN names their variables."""

    def absolute(name: str) -> str:
        if name.startswith("base:"):
            return outer(name.removeprefix("base:"))
        return name if name.startswith("data:") and name not in network else prefix + name

    layers: Layers = {}
    for name, given in network.items():
        if not isinstance(given, Mapping) or not isinstance(given.get("class"), str):
            raise ConfigError(f"Layer `{prefix}{name}` must be a dictionary with a `class`.")
        layer = {**given, "from": [absolute(source) for source in sources_of(given)]}
        layer |= {k: absolute(layer[k]) for k in REFERENCES if isinstance(layer.get(k), str)}
        if isinstance(options := layer.get("loss_opts"), Mapping) and "align_layer" in options:
            layer["loss_opts"] = {**options, "align_layer": absolute(options["align_layer"])}
        if layer["class"] == "subnetwork":
            inner_prefix = f"{prefix}{name}/"
            inner = dict(layer.pop("subnetwork", {}))
            sources = [f"base:{source}" for source in sources_of(given)]
            inner |= {f"data:{i}": {"class": "copy", "from": s} for i, s in enumerate(sources)}
            dropout = {k: layer.pop(k) for k in ("dropout", "dropout_noise_shape") if k in layer}
            joined = sources if layer.pop("concat_sources", True) else sources[:1]
            inner["data"] = {"class": "copy", "from": joined, **dropout}
            inherited = {key: layer.pop(key) for key in ("trainable", "L2") if key in layer}
            for inner_name, inner_layer in flattened(inner, inner_prefix, absolute).items():
                layers[inner_name] = inherited | inner_layer
            layer |= {"class": "copy", "from": [f"{inner_prefix}output"]}
        layers[f"{prefix}{name}"] = layer
    return layers


def with_specaugment(layer: dict[str, Any], namespace: Mapping[str, Any]) -> dict[str, Any]:
    """Replaces an `eval` layer that calls the config's `transform` by our SpecAugment."""
    code = layer.get("eval") if layer["class"] == "eval" else None
    called = (
        re.search(r"typed_(?:value\(|dict\[)['\"](\w+)", code) if isinstance(code, str) else None
    )
    name = called[1] if called else getattr(code, "__name__", "")
    if name != "transform" and "specaug" not in name.lower():
        return layer
    kept = {key: value for key, value in layer.items() if key not in ("eval", "eval_locals")}
    clip = _clipping(name, namespace.get(SOURCE, ""))
    return kept | {"class": "specaugment", "clip": clip, FROM_TRANSFORM: name}


def _clipping(function: str, source: str) -> list[float] | None:
    """Finds what the function does to the features outside training too. Some configs clip."""
    body = [
        statement
        for node in ast.parse(source).body
        if isinstance(node, ast.FunctionDef) and node.name == function
        for statement in node.body
    ]
    returned = next((s.value for s in body if isinstance(s, ast.Return)), None)
    names = {node.id for node in ast.walk(returned or ast.Pass()) if isinstance(node, ast.Name)}
    clip = None
    for statement in body:
        if not isinstance(statement, ast.Assign | ast.AugAssign):
            continue
        target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
        text = ast.unparse(statement)
        harmless = re.search(r"cond_on_train|= (source\(|[\w.]+\.placeholder$)", text)
        if ast.unparse(target) not in names or harmless:
            continue
        if not (bounds := re.search(r"= [\w.]*clip_by_value\(\w+, ([-\d.]+), ([-\d.]+)\)$", text)):
            raise ConfigError(
                f"Line {statement.lineno} of the config changes the features in `{function}` "
                "outside training too. Put that step into an `eval` layer of its own."
            )
        clip = [float(bounds[1]), float(bounds[2])]
    return clip


def pretrain_epochs(network: Layers, pretrain: Pretrain) -> list[Layers]:
    """Returns the network of each pretrain epoch."""
    if callable(pretrain.algorithm):
        stages = _custom_stages(network, pretrain.algorithm)
    else:
        levels = _levels_from_output if pretrain.algorithm == "from_output" else _levels_from_input
        if "output" not in network:
            raise ConfigError("`pretrain` needs a layer named `output`.")
        stages = [_topped(network, level) for level in levels(network)] + [network]
    epochs = []
    for index, stage in enumerate(stages):
        default = pretrain.repetitions[min(index, len(pretrain.repetitions) - 1)]
        if index == len(stages) - 1 and pretrain.final_repetitions is not None:
            default = pretrain.final_repetitions
        count: Any = stage.get("#repetitions", default)
        epochs += [{name: layer for name, layer in stage.items() if name != "#repetitions"}] * count
    return epochs


def _custom_stages(network: Layers, construct: Callable[..., Any]) -> list[Layers]:
    stages: list[Layers] = []
    with user_code("The pretrain construction function"):
        while stage := construct(idx=len(stages), net_dict=copy.deepcopy(network)):
            stages.append(stage)
            if len(stages) > _MAX_STAGES:
                raise ConfigError(f"`pretrain` has over {_MAX_STAGES} stages; end it with None.")
    return stages


def _levels_from_output(network: Layers) -> list[list[str]]:
    levels: list[list[str]] = []
    level = sources_of(network["output"])
    for _ in network:
        below = sorted({s for name in level for s in sources_of(network.get(name, {}))})
        if "data" not in below:
            levels.insert(0, below)
        level = below
    return levels


def _levels_from_input(network: Layers) -> list[list[str]]:
    levels: list[list[str]] = []
    reached = {"data"}
    while not reached.issuperset(sources_of(network["output"])):
        ready = (name for name, layer in network.items() if reached.issuperset(sources_of(layer)))
        if not (level := [name for name in ready if name not in reached]):
            break
        levels.append(level)
        reached.update(level)
    return levels[:-1]


def _topped(network: Layers, level: list[str]) -> Layers:
    """Puts the output on `level`, and leaves out the layers that are above that."""
    kept, pending = {"output"}, list(level)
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
    return stage | {"output": {**network["output"], "from": level}}
