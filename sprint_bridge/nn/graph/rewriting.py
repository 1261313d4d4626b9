"""Brings a network dictionary into one flat form, for one epoch. Needs no TensorFlow."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from sprint_bridge.nn.config.python_config import user_code
from sprint_bridge.nn.config.returnn_names import Dim, WrapEpochValue
from sprint_bridge.util.errors import ConfigError

Layers: TypeAlias = dict[str, dict[str, Any]]

REFERENCES = ("key_shift", "size_base", "reuse_params")
LAYER_TARGET = "layer:"


def sources_of(layer: Mapping[str, Any]) -> list[str]:
    sources = layer.get("from", "data")
    return [str(s) for s in sources] if isinstance(sources, list | tuple) else [str(sources)]


def reading(layers: Layers, source: str, instead_of: str = "data") -> Layers:
    """Returns the layers with one of their sources replaced by another."""
    return {
        name: layer | {"from": [source if one == instead_of else one for one in sources_of(layer)]}
        for name, layer in layers.items()
    }


def target_layer(layer: Mapping[str, Any]) -> str | None:
    """Returns the layer that computes this one's target, if the data does not hold it."""
    target = str(layer.get("target"))
    return target.removeprefix(LAYER_TARGET) if target.startswith(LAYER_TARGET) else None


def for_epoch(value: Any, epoch: int) -> Any:
    """Copies a dictionary, with each function of the epoch replaced by its value, and
    RETURNN's tag for time by that axis's name."""
    if isinstance(value, WrapEpochValue):
        with user_code("A function of the epoch"):
            return for_epoch(value.func(epoch=epoch), epoch)
    if isinstance(value, Dim) and value.dimension is None:
        return "T"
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
        if given["class"] == "generic_attention":  # It names its two sources by options.
            others = {key: value for key, value in given.items() if key not in ("weights", "base")}
            given = others | {"from": [given.get("weights"), given.get("base")]}
        layer = {**given, "from": [absolute(source) for source in sources_of(given)]}
        layer |= {k: absolute(layer[k]) for k in REFERENCES if isinstance(layer.get(k), str)}
        if isinstance(options := layer.get("loss_opts"), Mapping) and "align_layer" in options:
            layer["loss_opts"] = {**options, "align_layer": absolute(options["align_layer"])}
        if target := target_layer(layer):
            layer["target"] = LAYER_TARGET + absolute(target)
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


def with_registered_streams(layers: Layers) -> Layers:
    """Lets sources and targets name the layer behind a `register_as_extern_data` directly."""
    option = "register_as_extern_data"
    computed = {layer[option]: name for name, layer in layers.items() if layer.get(option)}
    result: Layers = {}
    for name, given in layers.items():
        others = {f"data:{key}": layer for key, layer in computed.items() if layer != name}
        result[name] = layer = {key: value for key, value in given.items() if key != option}
        layer["from"] = [others.get(source, source) for source in sources_of(layer)]
        if isinstance(layer.get("target"), str) and layer["target"] in computed:
            layer["target"] = LAYER_TARGET + computed[layer["target"]]
    return result
