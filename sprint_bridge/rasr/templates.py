"""Fills in the configs of rasr_configs/."""

import re
import sys
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from sprint_bridge.errors import ConfigError
from sprint_bridge.formats.mixture_set import placeholder_mixture_set
from sprint_bridge.formats.rasr_config import RasrConfig, literal

TEMPLATES = Path(str(resources.files("sprint_bridge.rasr_configs")))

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
    return list(dict.fromkeys(re.findall(r"\$\(([A-Z_]+)\)", _template(mode).text())))


def keys_of(mode: str) -> set[str]:
    return set(_template(mode).settings)


def render(
    mode: str, path: Path, given: Mapping[str, object], settings: Mapping[str, object]
) -> tuple[dict[Path, bytes], list[str]]:
    """Returns the config for `path` with the files beside it, and the variables still unset.

    Args:
        given: the values of variables. CONFIGS is how RASR will reach the folder of `path`.
        settings: values by their full key, which replace the template's or are added to them.
    """
    folder = path.absolute().parent
    config = _template(mode)
    used = variables_of(mode)
    flows = re.findall(r"[\w-]+\.flow", config.text())
    files = {folder / name: (TEMPLATES / name).read_bytes() for name in flows}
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
    for key, value in settings.items():
        config.set(key, value)
    title, *rest = config.text().splitlines()
    unset = [name for name in used if name not in values]
    lines = [f"{name} = {literal(name, values[name])}" for name in used if name in values]
    lines += [f"# Set {name} here, or give --*.{name}=..." for name in unset]
    return files | {path: "\n".join([title, "[*]", *lines, "", *rest, ""]).encode()}, unset


def _template(mode: str) -> RasrConfig:
    config = RasrConfig.read(TEMPLATES / f"{mode}.config", {"*.CONFIGS": "."})
    config.drop_overridden()
    return config
