"""Fills in the configs of rasr_configs/."""

import re
import sys
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from sprint_bridge.errors import ConfigError
from sprint_bridge.formats.mixture_set import placeholder_mixture_set

# Each mode with the RASR tool that runs it.
MODES = {
    **dict.fromkeys(
        ("train", "train-criterion", "train-unaligned", "flat-start", "dataset", "automata"),
        "nn-trainer",
    ),
    **dict.fromkeys(
        ("recognize", "recognize-trainer", "recognize-cache", "recognize-onnx"), "speech-recognizer"
    ),
    **dict.fromkeys(("align", "lattices-numerator"), "acoustic-model-trainer"),
    "lattices-denominator": "flf-tool",
    **dict.fromkeys(("lattices-merge", "mmi", "smbr"), "lattice-processor"),
}


def render(
    mode: str, path: Path, given: Mapping[str, object]
) -> tuple[dict[Path, bytes], list[str]]:
    """Returns the config for `path` with the files beside it, and the variables still unset."""
    folder, body = path.absolute().parent, _with_includes(f"{mode}.config")
    files = {folder / name: _template(name).encode() for name in re.findall(r"[\w-]+\.flow", body)}
    values = {"PYTHON": sys.executable, "CONFIGS": folder, **{k: v for k, v in given.items() if v}}
    if "$(MIXTURES)" in body:
        if not {"INPUT_DIM", "CLASSES"} <= values.keys():
            raise ConfigError(
                "The mixture set needs the sizes. Give --model, or --input-dim and --classes."
            )
        sizes = [int(str(values[name])) for name in ("INPUT_DIM", "CLASSES")]
        values["MIXTURES"] = mixtures = folder / "placeholder.{}x{}.mix".format(*sizes)
        files[mixtures] = placeholder_mixture_set(*sizes)
    title, _, body = body.partition("\n")
    used = list(dict.fromkeys(re.findall(r"\$\(([A-Z_]+)\)", body)))
    unset = [name for name in used if name not in values]
    lines = [f"{name} = {_literal(name, values[name])}" for name in used if name in values]
    lines += [f"# Set {name} here, or give --*.{name}=..." for name in unset]
    return files | {path: "\n".join([title, "[*]", *lines, "", body]).encode()}, unset


def _template(name: str) -> str:
    return resources.files("sprint_bridge.rasr_configs").joinpath(name).read_text(encoding="utf-8")


def _with_includes(name: str) -> str:
    pattern = re.compile(r"^include \$\(CONFIGS\)/(.+)$", re.M)
    return pattern.sub(lambda line: _with_includes(line[1]), _template(name))


def _literal(name: str, value: object) -> str:
    if found := re.search(r'[#\n\r"\\]|\$[(\[]', text := str(value)):
        raise ConfigError(f"{name} is {text!r}, but {found[0]!r} is syntax to RASR. Rename it.")
    return text
