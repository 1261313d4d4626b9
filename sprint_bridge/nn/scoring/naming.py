"""Turns the ways to name a MODEL into settings."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from sprint_bridge.nn.config.options import Text, parse_option_string
from sprint_bridge.nn.config.settings import ConfigSource, Settings
from sprint_bridge.nn.io.checkpoint import refuse_theano_model
from sprint_bridge.nn.io.onnx_file import is_onnx
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import ensure_logging

Overrides: TypeAlias = str | Mapping[str, Any] | None


def as_overrides(options: Overrides) -> dict[str, Any]:
    return dict(parse_option_string(options) if isinstance(options, str) else options or {})


def model_settings(
    model: ConfigSource, epoch: int | None, config: ConfigSource | None, options: Overrides
) -> Settings:
    """`model` is a config, or a checkpoint, ONNX file or system that `config` may go with."""
    ensure_logging()
    overrides = as_overrides(options)
    if isinstance(model, Mapping) or not is_checkpoint(os.fspath(model)):
        if config is not None:
            raise ConfigError(f"{model} is no checkpoint, so there is no use for --config.")
        chosen = {} if epoch is None else {"epoch": epoch, "load": None}
        return Settings.for_task(model, overrides | chosen, "forward")
    if epoch is not None:
        raise ConfigError(f"{model} holds one epoch. Leave --epoch out, or give a config.")
    return Settings(config, overrides | {"load": Text(os.fspath(model)), "epoch": None}, "forward")


def is_checkpoint(name: str) -> bool:
    """Whether it is what the option `load` takes. A folder can only be meant as a system."""
    refuse_theano_model(Path(name))
    has_ending = name.endswith((".h5", ".index", ".meta")) or ".data-0" in name or is_onnx(name)
    if has_ending or os.path.isdir(name):
        return True
    return not os.path.isfile(name) and any(os.path.isfile(name + e) for e in (".h5", ".index"))
