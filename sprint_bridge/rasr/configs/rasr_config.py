"""Writes a RASR config that runs this installation."""

import math
import os
from collections.abc import Mapping
from pathlib import Path

from sprint_bridge.nn.config.options import parse_option_string
from sprint_bridge.nn.frontends.log_mel import LogMel, mel
from sprint_bridge.nn.io.archive import bundle_members
from sprint_bridge.nn.io.onnx_file import is_onnx
from sprint_bridge.nn.io.rasr_config import BEAM_KEYS, SCALE_KEYS
from sprint_bridge.nn.io.system_files import is_system
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.nn.scoring.naming import is_checkpoint
from sprint_bridge.rasr.configs.ctc_lexicon import ctc_lexicon
from sprint_bridge.rasr.configs.extra_inputs import append_inputs, require_appended
from sprint_bridge.rasr.configs.librasr_config import (
    librasr_template,
    refuse_triphones,
    widened_threshold,
)
from sprint_bridge.rasr.configs.onnx_config import set_io_map
from sprint_bridge.rasr.configs.rasr_sizes import (
    ModelSizes,
    compare_export,
    set_sizes,
    set_state_tying,
)
from sprint_bridge.rasr.configs.system_config import (
    audio_reader,
    librasr_system_template,
    system_template,
)
from sprint_bridge.rasr.configs.templates import MODES, Template
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import ConfigError, did_you_mean
from sprint_bridge.util.outputs import new_output

_PYTHON_SCORER = "python-feature-scorer"
_SYSTEM_TEMPLATES = {"recognize": system_template, "librasr": librasr_system_template}
_PATHS = (
    *("corpus", "lexicon", "features", "alignment", "lm", "prior", "onnx", "lattices"),
    *("state_tying", "tying_dump", "audio_dir"),
)
_DECISIVE_PATHS = ("lattices", "prior", "onnx", "state_tying", "tying_dump")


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
    extra_inputs: Mapping[str, str | os.PathLike[str]] | None = None,
    trust_code: bool = False,
    force: bool = False,
    **paths: str | os.PathLike[str] | None,
) -> list[str]:
    """Writes the config with the files that it needs. Returns the variables left unset.

    Args:
        model: a config, a checkpoint, an ONNX file or a system, with its `options`.
        input_dim, classes: the sizes, if neither `model` nor the state tying gives them.
        sample_rate: of the audio, for the mode `features`.
        extra_inputs: for each input besides the features, a cache or an HDF file.
        paths: corpus, lexicon, features, alignment, lm, prior, onnx, lattices, state_tying,
            tying_dump and audio_dir.
    """
    if mode not in MODES:
        raise ConfigError(f"The mode {mode!r} is unknown.{did_you_mean(mode, MODES)}")
    if unknown := paths.keys() - set(_PATHS):
        raise ConfigError(f"`{min(unknown)}` is none of {', '.join(_PATHS)}.")
    target = Path(output).absolute()
    named = {name: _full(path) for name, path in paths.items() if path}
    template = Template(mode)
    plugin_options: dict[str, object] = {"trust_code": trust_code or None}
    scorer_type = template.config.get("mixture-set.feature-scorer-type")
    applies_prior = scorer_type == _PYTHON_SCORER or mode == "librasr"
    if applies_prior:
        plugin_options |= {"prior_scale": prior_scale, "prior_file": named.get("prior")}
        prior_scale = None
    options += "".join(f",{k}:{v}" for k, v in plugin_options.items() if v is not None)
    if options and model is None:
        raise ConfigError("--options, and the plugin's --prior and --prior-scale, need --model.")
    is_own_setup = not named.keys().isdisjoint(("features", "lexicon", "state_tying"))
    if mode == "librasr" and (model is None or extra_inputs):
        raise ConfigError(
            "The mode librasr needs --model, and takes no --extra-input: append those inputs to "
            "the frames that you pass."
        )
    extra = {key: _full(path) for key, path in sorted((extra_inputs or {}).items())}
    sizes = None
    if mode in _SYSTEM_TEMPLATES and model and is_system(model) and not is_own_setup:
        template = _SYSTEM_TEMPLATES[mode](AcousticModel(model, options=options), named, target)
        template.values["MODEL"] = _pymod_config(model, f"{options},rasr_input:samples")
    elif model:
        if mode == "librasr":
            template = librasr_template(AcousticModel(model, options=options))
        needs_outputs = not {"CLASSES", "MIXTURES"}.isdisjoint(template.variables)
        sizes = ModelSizes.of(model, options, template.trains, needs_outputs)
        if not applies_prior:
            sizes.settings.refuse_idle("prior_scale", f"in the mode {mode}; see --prior-scale")
        if sorted(sizes.settings.appended_inputs) == list(extra):
            extra = {key: extra[key] for key in sizes.settings.appended_inputs}
        order = f",appended_inputs:{' '.join(extra)}" if extra else ""
        template.values["MODEL"] = _pymod_config(model, options + order)
    if "lattices" in named and mode.startswith("recognize"):
        template.store_lattices()
    _refuse_idle(template, named, applies_prior)
    set_sizes(template, sizes, input_dim, classes)
    added_dim = 0
    if extra:
        added_dim = append_inputs(template, extra, sizes, target)
    elif sizes and template.feeds_plugin and not input_dim and mode != "librasr":
        added_dim = require_appended(sizes, named.get("features"))
    if isinstance(dim := template.values.get("INPUT_DIM"), int):
        template.values["INPUT_DIM"] = dim + added_dim
    if "ONNX" in template.variables:
        own = _full(model) if model and is_onnx(model) else None
        if (path := named.get("onnx", own)) and is_onnx(path) and path.is_file():
            named["onnx"] = path
            exported = AcousticModel(path, options=options if path == own else "")
            set_io_map(template, exported)
            compare_export(template, exported, model, options)
    template.values |= {name.upper(): path for name, path in named.items()}
    template.values.setdefault("TYING_DUMP", target.with_name("state-tying.txt"))
    # So many mel filters just fit, and RASR stretches them to cover the rest.
    width = 2 * float(mel(sample_rate / 2)) / (LogMel.bands + 1)
    template.values["FILTER_WIDTH"] = math.floor(10 * width) / 10
    _set(template, "--lm-scale", lm_scale, SCALE_KEYS["lm"])
    _set(template, "--prior-scale", prior_scale, SCALE_KEYS["prior"])
    _set(template, "--transition-scale", transition_scale, SCALE_KEYS["transition"])
    if mode == "librasr" and beam is None:
        beam = widened_threshold(template)
    _set(template, "--beam", beam, "beam-pruning", BEAM_KEYS["threshold"])
    if mode == "features" and {"corpus", "audio_dir"} <= named.keys():
        remedy = "if only its rate differs, give that as --sample-rate"
        reader = audio_reader(named["corpus"], str(named["audio_dir"]), sample_rate, remedy)
        template.config.set("*.AUDIO_TYPE", reader)
    if template.has_blank:
        network = AcousticModel(model, options=options) if model else None
        if lexicon := ctc_lexicon(network, named.get("lexicon"), named.get("lm")):
            template.add_file("LEXICON", target.with_suffix(".lexicon.xml"), lexicon)
        if network and applies_prior:
            template.values["CLASSES"] = network.classes
        else:
            _set_ctc_prior(template, named.get("prior"), prior_scale)
    elif "LEXICON" in template.variables:
        set_state_tying(template, named, bool(classes), target)
        if mode == "librasr" and "state_tying" in named:
            refuse_triphones(named["state_tying"])
    for variable in template.variables:
        is_read = variable.startswith(("FEATURES", "ALIGNMENT", "EXTRA_INPUT"))
        if is_read and isinstance(cache := template.values.get(variable), Path):
            _anchor_bundle(template, variable.lower(), cache, target)
    _write(template.files(target), Path(output), force)
    return template.unset


def _full(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(path))


def _pymod_config(model: str | os.PathLike[str], options: str) -> str:
    name = os.path.abspath(model)
    if "," in name:
        raise ConfigError(f"{name} has a comma, which RASR's `pymod-config` cannot hold.")
    pairs = {"load" if is_checkpoint(name) else "configfile": name, **parse_option_string(options)}
    return ",".join(f"{key}:{value}" for key, value in pairs.items())


def _refuse_idle(template: Template, named: Mapping[str, Path], has_own_prior: bool) -> None:
    """Of the files that a mode does not read, these would have changed its result."""
    used = {name.lower() for name in template.variables}
    used |= {"prior"} if has_own_prior or template.has_blank else set()
    used |= {"state_tying"} if "lexicon" in used and not template.has_blank else set()
    if idle := named.keys() & set(_DECISIVE_PATHS) - used:
        raise _no_use(template, f"--{min(idle).replace('_', '-')}")


def _no_use(template: Template, flag: str) -> ConfigError:
    return ConfigError(f"The mode {template.name} has no use for {flag}. Leave it out.")


def _set(template: Template, flag: str, value: float | None, *endings: str) -> None:
    keys = [key for key in template.config.settings if key.endswith(endings)]
    if value is not None and not keys:
        raise _no_use(template, flag)
    for key in keys if value is not None else ():
        template.config.set(key, f"{value:g}")


def _set_ctc_prior(template: Template, prior: Path | None, scale: float | None) -> None:
    if prior and scale is None:
        raise ConfigError("For CTC, --prior needs --prior-scale, whose default is 0.")
    if prior:
        template.config.set("*.prior-file", prior)
    elif scale:
        raise ConfigError("--prior-scale needs --prior, as `sprint-bridge priors` writes it.")


def _anchor_bundle(template: Template, name: str, bundle: Path, target: Path) -> None:
    """RASR takes a bundle's relative paths from the folder that it runs in."""
    members = bundle_members(bundle) if bundle.suffix == ".bundle" and bundle.is_file() else []
    paths = [os.fsencode(member.absolute()) for member in members]
    if any(len(path.split()) > 1 for path in paths):
        raise ConfigError(f"A path in {bundle} has a blank, which RASR cannot read. Rename it.")
    if paths and paths != bundle.read_bytes().split():
        content = b"".join(path + b"\n" for path in paths)
        template.add_file(name.upper(), target.with_suffix(f".{name}.bundle"), content)


def _write(files: dict[Path, bytes], output: Path, force: bool) -> None:
    """Configs in one folder share their flows, so a file that is as wanted is no obstacle."""
    new = {p: text for p, text in files.items() if not p.is_file() or p.read_bytes() != text}
    for path in (output, *new):
        new_output(path, force)
    for path, content in new.items():
        write_file(path, content)
