"""Writes a RASR config that runs this installation."""

import os
from dataclasses import dataclass
from pathlib import Path

from sprint_bridge.config.options import parse_option_string
from sprint_bridge.errors import ConfigError, did_you_mean
from sprint_bridge.formats.atomic import write_file
from sprint_bridge.formats.cart import STATES_PER_PHONE
from sprint_bridge.formats.state_tying import type_and_classes
from sprint_bridge.graph.stages import NetworkStages
from sprint_bridge.language.lexicon import Lexicon, read_lexicon
from sprint_bridge.rasr.filterbank import filter_width
from sprint_bridge.rasr.templates import MODES, keys_of, render, variables_of
from sprint_bridge.scoring.loading import find_model
from sprint_bridge.scoring.model import AcousticModel
from sprint_bridge.scoring.naming import model_settings
from sprint_bridge.tasks.ctc_lexicon import ctc_lexicon
from sprint_bridge.tasks.inputs import new_output

_PATHS = (
    *("corpus", "lexicon", "features", "alignment", "lm", "prior", "onnx", "lattices"),
    *("state_tying", "tying_dump", "audio_dir"),
)
# Each option with its keys, in the classic search and in the newer one.
_KEYS = {
    "lm-scale": ("*.lm.scale",),
    "prior-scale": ("*.mixture-set.priori-scale", "*.priori-scale"),
    "transition-scale": ("*.acoustic-model.tdp.scale",),
    "beam": ("*.beam-pruning", "*.search-algorithm.score-threshold"),
}
_TYING = "*.acoustic-model.state-tying"


def rasr_config(
    mode: str,
    output: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | None = None,
    options: str = "",
    input_dim: int | None = None,
    classes: int | None = None,
    lm_scale: float | None = None,
    prior_scale: float | None = None,
    transition_scale: float | None = None,
    beam: float | None = None,
    sample_rate: int = 16000,
    force: bool = False,
    **paths: str | os.PathLike[str] | None,
) -> list[str]:
    """Writes the config with the files that it needs. Returns the variables left unset.

    Args:
        model: the config or checkpoint that RASR passes to the plugin, with `options`.
        input_dim, classes: the sizes, if neither `model` nor the state tying gives them.
        sample_rate: of the audio, for the mode `features`.
        paths: corpus, lexicon, features, alignment, lm, prior, onnx, lattices, state_tying,
            tying_dump and audio_dir.
    """
    if mode not in MODES:
        raise ConfigError(f"The mode {mode!r} is unknown.{did_you_mean(mode, MODES)}")
    if unknown := paths.keys() - set(_PATHS):
        raise ConfigError(f"`{min(unknown)}` is none of {', '.join(_PATHS)}.")
    named = {name: Path(os.path.abspath(path)) for name, path in paths.items() if path}
    values: dict[str, object] = {"TYING_DUMP": Path(output).absolute().with_name("state-tying.txt")}
    values |= {name.upper(): path for name, path in named.items()}
    if "*.mixture-set.pymod-config" in keys_of(mode) and "PRIOR" not in variables_of(mode):
        # The plugin applies the prior here.
        given = {"prior_scale": prior_scale, "prior_file": named.get("prior")}
        options += "".join(f",{key}:{value}" for key, value in given.items() if value is not None)
        prior_scale = None
    if options and model is None:
        raise ConfigError("--options, and the plugin's --prior and --prior-scale, need --model.")
    scales = dict(zip(_KEYS, (lm_scale, prior_scale, transition_scale, beam), strict=True))
    settings, files = _scale_settings(mode, scales), {}
    found = _Model.read(model, options) if model is not None else _Model()
    if "ctc" in mode:
        settings |= _ctc_prior(named, prior_scale)
        network = AcousticModel(model, options=options) if model else None
        if lexicon := ctc_lexicon(network, named.get("lexicon"), named.get("lm")):
            values["LEXICON"] = path = Path(output).absolute().with_suffix(".lexicon.xml")
            files[path] = lexicon
    elif "LEXICON" in variables_of(mode):
        tying, classes = _state_tying(mode, named, found, classes)
        settings |= tying
    values |= {"MODEL": found.options, "INPUT_DIM": input_dim or found.input_dim}
    values |= {"CLASSES": classes, "FILTER_WIDTH": filter_width(sample_rate)}
    rendered, unset = render(mode, Path(output), values, settings)
    files |= rendered
    new = {
        p: content for p, content in files.items() if not p.is_file() or p.read_bytes() != content
    }
    for path in (Path(output), *new):
        new_output(path, force)
    for path, content in new.items():
        write_file(path, content)
    return unset


@dataclass(frozen=True)
class _Model:
    """RASR's `pymod-config` for a model, and its sizes as far as they are known."""

    options: str = ""
    input_dim: int | None = None
    classes: int | None = None

    @classmethod
    def read(cls, model: str | os.PathLike[str], options: str) -> "_Model":
        settings, name = model_settings(model, None, None, options), os.path.abspath(model)
        if "," in name:
            raise ConfigError(f"{name} has a comma, which RASR's `pymod-config` cannot hold.")
        key = "load" if settings.loading.load == os.fspath(model) else "configfile"
        text = ",".join(f"{k}:{v}" for k, v in {key: name, **parse_option_string(options)}.items())
        if key == "load":
            graph = find_model(settings).graph
        elif settings.network.is_given and "data" in settings.network.streams:
            graph = NetworkStages(settings.network).graph(1)
        else:
            return cls(text)
        classes = graph.streams["classes"].dim if "classes" in graph.streams else None
        return cls(text, graph.feature_dim, classes)


def _scale_settings(mode: str, scales: dict[str, float | None]) -> dict[str, object]:
    settings: dict[str, object] = {}
    for option, value in scales.items():
        if value is not None:
            if not (keys := keys_of(mode).intersection(_KEYS[option])):
                raise ConfigError(f"The mode {mode} has no use for --{option}. Leave it out.")
            settings |= dict.fromkeys(keys, f"{value:g}")
    return settings


def _ctc_prior(named: dict[str, Path], scale: float | None) -> dict[str, object]:
    if scale and "prior" not in named:
        raise ConfigError(
            "--prior-scale needs --prior, which `sprint-bridge priors` writes as XML."
        )
    return {"*.prior-file": named["prior"]} if "prior" in named else {}


def _state_tying(
    mode: str, named: dict[str, Path], model: _Model, stated: int | None
) -> tuple[dict[str, object], int | None]:
    """Returns the tying's settings, and the number of classes on which all sources agree."""
    settings: dict[str, object] = {}
    needs_classes = not {"CLASSES", "MIXTURES"}.isdisjoint(variables_of(mode))
    if path := named.get("state_tying"):
        kind, classes = type_and_classes(path)
        settings = {f"{_TYING}.type": kind, f"{_TYING}.file": path}
        source, remedy = f"The state tying {path}", "Give the one that the model was trained with."
    elif needs_classes and not stated and (path := named.get("lexicon")) and path.is_file():
        classes, source = _monophone_classes(read_lexicon(path)), f"The monophone tying of {path}"
        remedy = "Give the model's --state-tying, or --classes if you will set the tying yourself."
    else:
        return settings, stated or model.classes
    if (expected := stated or model.classes or classes) != classes:
        raise ConfigError(f"{source} has {classes} classes, but the model has {expected}. {remedy}")
    return settings, classes


def _monophone_classes(lexicon: Lexicon) -> int:
    """Silence has one state."""
    has_silence = "silence" in lexicon.special_phonemes
    return STATES_PER_PHONE * len(lexicon.inventory) - (STATES_PER_PHONE - 1 if has_silence else 0)
