"""Writes a RASR config that runs this installation."""

import os
from collections.abc import Mapping
from pathlib import Path

from sprint_bridge.config.options import parse_option_string
from sprint_bridge.config.settings import Settings
from sprint_bridge.errors import ConfigError, did_you_mean
from sprint_bridge.formats.atomic import write_file
from sprint_bridge.graph.stages import NetworkStages
from sprint_bridge.rasr.templates import MODES, render
from sprint_bridge.scoring.loading import find_model
from sprint_bridge.tasks.inputs import model_settings, new_output

_PATHS = ("corpus", "lexicon", "features", "alignment", "lm", "prior", "onnx", "lattices")


def rasr_config(
    mode: str,
    output: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | None = None,
    options: str = "",
    input_dim: int | None = None,
    classes: int | None = None,
    force: bool = False,
    **paths: str | os.PathLike[str] | None,
) -> list[str]:
    """Writes the config with its flow files and mixture set. Returns the variables left unset.

    Args:
        model: the config or checkpoint that RASR passes to the plugin, with `options`.
        input_dim, classes: the sizes, if `model` does not give them.
        paths: corpus, lexicon, features, alignment, lm, prior, onnx and lattices.
    """
    if mode not in MODES:
        raise ConfigError(f"The mode {mode!r} is unknown.{did_you_mean(mode, MODES)}")
    if unknown := paths.keys() - set(_PATHS):
        raise ConfigError(f"`{min(unknown)}` is none of {', '.join(_PATHS)}.")
    values: dict[str, object] = {name.upper(): os.path.abspath(p) for name, p in paths.items() if p}
    if model is not None:
        settings, name = model_settings(model, None, None, options), os.path.abspath(model)
        if "," in name:
            raise ConfigError(f"{name} has a comma, which RASR's `pymod-config` cannot hold.")
        key = "load" if settings.loading.load == os.fspath(model) else "configfile"
        pairs = {key: name, **parse_option_string(options)}
        values |= {"MODEL": ",".join(f"{k}:{v}" for k, v in pairs.items()), **_sizes(settings, key)}
    values |= {key: size for key, size in (("INPUT_DIM", input_dim), ("CLASSES", classes)) if size}
    files, unset = render(mode, Path(output), values)
    new = {
        p: content for p, content in files.items() if not p.is_file() or p.read_bytes() != content
    }
    for path in (Path(output), *new):
        new_output(path, force)
    for path, content in new.items():
        write_file(path, content)
    return unset


def _sizes(settings: Settings, key: str) -> Mapping[str, int]:
    if key == "load":
        graph = find_model(settings).graph
    elif settings.network.is_given and "data" in settings.network.streams:
        graph = NetworkStages(settings.network).graph(1)
    else:
        return {}
    sizes = {"INPUT_DIM": graph.input_dim // graph.frontend.window}
    return sizes | ({"CLASSES": graph.streams["classes"].dim} if "classes" in graph.streams else {})
