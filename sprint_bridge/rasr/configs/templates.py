"""Fills in the configs of rasr_configs/."""

import re
import sys
from importlib import resources
from pathlib import Path

from sprint_bridge.nn.io.rasr_config import RasrConfig, literal
from sprint_bridge.rasr.configs.flows import with_appended_caches
from sprint_bridge.rasr.configs.mixture_set import placeholder_mixture_set
from sprint_bridge.util.errors import ConfigError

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
    "librasr": "librasr",  # a Python module
}


def tool_of(mode: str, has_lattices: bool) -> str:
    """Returns the RASR tool that runs a mode's config."""
    return "flf-tool" if has_lattices and mode.startswith("recognize") else MODES[mode]


class Template:
    """A shipped config, whose upper-case variables get `values`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.config = RasrConfig.read(TEMPLATES / f"{name}.config", {"*.CONFIGS": "."})
        self.config.drop_overridden()
        self.variables = list(dict.fromkeys(re.findall(r"\$\(([A-Z_]+)\)", self.config.text())))
        self.values: dict[str, object] = {}
        self._files: dict[Path, bytes] = {}
        self._appended: dict[str, bool] = {}

    @property
    def unset(self) -> list[str]:
        return [name for name in self.variables if name not in self.values]

    @property
    def trains(self) -> bool:
        """Whether it serves training, where RASR may also send labels, transcript and speaker."""
        return MODES.get(self.name) == "nn-trainer" or self.name in ("mmi", "smbr")

    @property
    def has_blank(self) -> bool:
        """Whether it is one of the modes for CTC."""
        return "ctc" in self.name

    @property
    def feeds_plugin(self) -> bool:
        """Whether the features go to a network that the plugin runs."""
        return "MODEL" in self.variables or self.name == "dataset"

    def set_to_variable(self, key: str, variable: str, comment: str = "") -> None:
        self.config.set_to_variable(key, variable, comment)
        self.variables += [] if variable in self.variables else [variable]

    def append_cache(self, node: str, variable: str, is_by_segment: bool) -> None:
        """Makes the flows append the cache in `variable` to each frame."""
        self.set_to_variable(f"*.{node}.path", variable)
        self.config.set(f"*.{node}.read-only", "true")
        self._appended[node] = is_by_segment

    def store_lattices(self) -> None:
        """Makes a recognition config one for flf-tool that also writes the archive LATTICES."""
        network = "flf-lattice-tool.network"
        nodes = {"segments.links": "1->search:0 0->store:1", "search.links": "store"}
        if MODES.get(self.name) != "flf-tool":
            # speech-recognizer's own lattices number pronunciations but name them as lemmas,
            # which gives other words. The mode that it does not know keeps it from running.
            self.config.set("speech-recognizer.recognition-mode", "run-this-with-flf-tool")
            self.config.copy("speech-recognizer.corpus", "flf-lattice-tool.corpus")
            flow = "feature-extraction"
            self.config.copy(f"speech-recognizer.{flow}", f"{network}.search.{flow}")
            nodes |= {"initial-nodes": "segments", "segments.type": "speech-segment"}
            nodes |= {"segments.links": "1->search:1 0->store:1", "search.type": "recognizer"}
            nodes |= {"search.recognizer.create-lattice": "true", "end.type": "sink"}
        nodes |= {"store.type": "archive-writer", "store.format": "flf", "store.links": "end"}
        for key, value in nodes.items():
            self.config.set(f"{network}.{key}", value)
        self.set_to_variable(f"{network}.store.path", "LATTICES")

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
        if cut := next((line for line in lines if re.search("[;%]", line)), None):
            raise ConfigError(f"RASR would take `;` or `%` for a comment in {cut!r}. Avoid them.")
        lines += [f"# Set {name} here, or give --*.{name}=..." for name in self.unset]
        flows = {}
        for name in set(re.findall(r"[\w-]+\.flow", body)):
            content = (TEMPLATES / name).read_bytes()
            if self._appended:  # It can then no longer be shared with the folder's other configs.
                content = with_appended_caches(content, self._appended)
                own = re.sub(r"[^\w.-]", "_", f"{path.stem}.{name}")
                body = body.replace(f"/{name}", f"/{own}")
                flows[path.with_name(own)] = content
            else:
                flows[path.with_name(name)] = content
        return self._files | flows | {path: "\n".join([title, "[*]", *lines, "", body]).encode()}
