"""Brings a network dictionary into one flat form, for one epoch. Needs no TensorFlow."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from sprint_bridge.config.python_config import WrapEpochValue, user_code
from sprint_bridge.errors import ConfigError

Layers: TypeAlias = dict[str, dict[str, Any]]

REFERENCES = ("key_shift", "size_base", "reuse_params", "base", "weights")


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
