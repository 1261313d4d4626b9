"""Fills in the configs of rasr_configs/."""

import re
import sys
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from sprint_bridge.errors import ConfigError
from sprint_bridge.formats.mixture_set import placeholder_mixture_set
from sprint_bridge.formats.rasr_config import SECTION, SETTING, full_key, literal

# Each mode of `rasr-config` with the RASR tool that runs it.
MODES = {
    "features": "feature-extraction",
    "state-tying": "allophone-tool",
    **dict.fromkeys(
        ("train", "train-criterion", "train-unaligned", "flat-start", "dataset", "automata"),
        "nn-trainer",
    ),
    **dict.fromkeys(
        ("recognize", "recognize-trainer", "recognize-cache", "recognize-onnx"), "speech-recognizer"
    ),
    **dict.fromkeys(("align", "lattices-numerator"), "acoustic-model-trainer"),
    **dict.fromkeys(
        ("recognize-ctc-cache", "recognize-ctc-onnx", "lattices-denominator"), "flf-tool"
    ),
    **dict.fromkeys(("lattices-merge", "mmi", "smbr"), "lattice-processor"),
}
# Those, and the ones that only `build` writes.
TOOLS = {
    **MODES,
    **dict.fromkeys(("align-trainer", "cart-examples", "cart"), "acoustic-model-trainer"),
    "automata-ctc": "nn-trainer",
    "recognize-states": "flf-tool",
}


def variables_of(mode: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\$\(([A-Z_]+)\)", _with_includes(f"{mode}.config"))))


def keys_of(mode: str) -> set[str]:
    return {key for key, _ in _keyed_lines(_with_includes(f"{mode}.config")) if key}


def render(
    mode: str, path: Path, given: Mapping[str, object], settings: Mapping[str, object]
) -> tuple[dict[Path, bytes], list[str]]:
    """Returns the config for `path` with the files beside it, and the variables still unset.

    Args:
        given: the values of variables. CONFIGS is how RASR will reach the folder of `path`.
        settings: values by their full key, which replace the template's or are added to them.
    """
    folder, body, used = (
        path.absolute().parent,
        _with_includes(f"{mode}.config"),
        variables_of(mode),
    )
    files = {folder / name: template(name).encode() for name in re.findall(r"[\w-]+\.flow", body)}
    values = {"PYTHON": sys.executable, "CONFIGS": folder, **{k: v for k, v in given.items() if v}}
    if "MIXTURES" in used:
        if not {"INPUT_DIM", "CLASSES"} <= values.keys():
            raise ConfigError(
                "The mixture set needs the sizes. Give --model, or --input-dim and --classes."
            )
        sizes = [int(str(values[name])) for name in ("INPUT_DIM", "CLASSES")]
        mixtures = "placeholder.{}x{}.mix".format(*sizes)
        values["MIXTURES"] = f"{values['CONFIGS']}/{mixtures}"
        files[folder / mixtures] = placeholder_mixture_set(*sizes)
    title, *rest = _with_settings(body, settings)
    unset = [name for name in used if name not in values]
    lines = [f"{name} = {literal(name, values[name])}" for name in used if name in values]
    lines += [f"# Set {name} here, or give --*.{name}=..." for name in unset]
    return files | {path: "\n".join([title, "[*]", *lines, "", *rest, ""]).encode()}, unset


def template(name: str) -> str:
    return resources.files("sprint_bridge.rasr_configs").joinpath(name).read_text(encoding="utf-8")


def _with_includes(name: str) -> str:
    pattern = re.compile(r"^include \$\(CONFIGS\)/(.+)$", re.M)
    return pattern.sub(lambda line: _with_includes(line[1]), template(name))


def _keyed_lines(body: str) -> list[tuple[str | None, str]]:
    """Returns each line with its full key, if it is a setting."""
    section, lines = "*", []
    for line in re.sub(r"\n{3,}", "\n\n", body).splitlines():
        if header := SECTION.match(line):
            section = header[1]
        setting = None if header else SETTING.match(line)
        lines.append((full_key(section, setting[1]) if setting else None, line))
    return lines


def _with_settings(body: str, settings: Mapping[str, object]) -> list[str]:
    """Leaves each key once, so that an edit of the file cannot be overridden further down."""
    keyed, lines = _keyed_lines(body), []
    last = {key: index for index, (key, _) in enumerate(keyed)}
    for index, (key, line) in enumerate(keyed):
        if key is None or (index == last[key] and key not in settings):
            lines.append(line)
        elif index == last[key]:
            lines.append(f"{line.partition(' =')[0]} = {literal(key, settings[key])}")
    added = [f"{key} = {literal(key, value)}" for key, value in settings.items() if key not in last]
    return [*lines, "", "[]", *added] if added else lines
