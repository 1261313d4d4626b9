"""Fills in the configs of rasr_configs/."""

import re
import sys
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


class Template:
    """A shipped config, whose upper-case variables get `values`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.config = RasrConfig.read(TEMPLATES / f"{name}.config", {"*.CONFIGS": "."})
        self.config.drop_overridden()
        self.variables = list(dict.fromkeys(re.findall(r"\$\(([A-Z_]+)\)", self.config.text())))
        self.values: dict[str, object] = {}
        self._files: dict[Path, bytes] = {}

    @property
    def unset(self) -> list[str]:
        return [name for name in self.variables if name not in self.values]

    def add_file(self, variable: str, path: Path, content: bytes) -> None:
        self.values[variable] = path
        self._files[path] = content

    def files(self, path: Path) -> dict[Path, bytes]:
        """Returns the config for an absolute `path`, and the files that go beside it."""
        self.values |= {"PYTHON": sys.executable, "CONFIGS": path.parent}
        if "MIXTURES" in self.variables:
            if not {"INPUT_DIM", "CLASSES"} <= self.values.keys():
                raise ConfigError(
                    "The mixture set needs the sizes. Give --model, or --input-dim and --classes."
                )
            sizes = [int(str(self.values[name])) for name in ("INPUT_DIM", "CLASSES")]
            mixtures = path.with_name("placeholder.{}x{}.mix".format(*sizes))
            self.add_file("MIXTURES", mixtures, placeholder_mixture_set(*sizes))
        title, _, body = self.config.text().partition("\n")
        known = [name for name in self.variables if name in self.values]
        lines = [f"{name} = {literal(name, self.values[name])}" for name in known]
        lines += [f"# Set {name} here, or give --*.{name}=..." for name in self.unset]
        names = re.findall(r"[\w-]+\.flow", body)
        flows = {path.with_name(name): (TEMPLATES / name).read_bytes() for name in names}
        return self._files | flows | {path: "\n".join([title, "[*]", *lines, "", body]).encode()}
