"""What a user's recognition config says, and the configs that `tune` derives from it."""

from collections.abc import Mapping
from pathlib import Path

from sprint_bridge.nn.io.rasr_config import RasrConfig
from sprint_bridge.rasr.tools import find_tool
from sprint_bridge.util.errors import ConfigError

_CLASSIC = "speech-recognizer"
_FLF = "flf-lattice-tool"
_TRAINER = "neural-network-trainer"
_LOGGING = {
    **{f"*.{name}.channel": "stdout" for name in ("log", "warning", "error", "corpus.progress")},
    "*.encoding": "UTF-8",
    "*.no-progress-indication": "true",
}


class RecognitionConfig:
    """A config for speech-recognizer, or for flf-tool with a recogniser among its nodes.

    Attributes:
        search, models, scorer: the full names of those components.
        is_new_search: whether it is the search with label scorers, which has no HMM.
    """

    def __init__(self, path: Path, settings: Mapping[str, str]) -> None:
        arguments = {key if key.startswith("*") else f"*.{key}": v for key, v in settings.items()}
        self.config = RasrConfig.read(path, arguments, Path())
        self._node, kind = _recogniser_node(self.config)
        self.is_new_search = kind == "recognizer-v2"
        self.search = f"{_FLF}.network.{self._node}" if self._node else _CLASSIC
        self.models = self.search if self._node else f"{_CLASSIC}.model-combination"
        if not self.config.get(f"{self.models}.lm.type"):
            raise ConfigError(f"{path} is no recognition config: it sets no `lm.type`.")
        scorer = "label-scorer" if self.is_new_search else "acoustic-model.mixture-set"
        self.scorer = f"{self.models}.{scorer}"
        self.scorer_type = self.of_scorer("type" if self.is_new_search else "feature-scorer-type")

    def of_scorer(self, key: str) -> str:
        return self.config.get(f"{self.scorer}.{key}") or ""

    def search_command(self, path: Path, changes: Mapping[str, object]) -> list[str]:
        """Writes a config that runs the first pass alone, and writes none of the user's files."""
        own = {f"{_CLASSIC}.store-{what}": "false" for what in ("lattices", "tracebacks")}
        if self._node:
            network = {
                "initial-nodes": "tuned-segments",
                "tuned-segments.type": "speech-segment",
                "tuned-segments.links": f"1->{self._node}:{0 if self.is_new_search else 1}",
                f"{self._node}.links": "tuned-end",
                "tuned-end.type": "sink",
            }
            own = {f"{_FLF}.network.{key}": value for key, value in network.items()}
        tool = "flf-tool" if self._node else _CLASSIC
        return _command(tool, path, self._settings(), {**own, **_LOGGING, **changes})

    def features_command(self, path: Path) -> list[str]:
        """Writes a config in which nn-trainer runs the recogniser's corpus and flow."""
        outer = (*self.search.split("."), "*")
        settings = self._settings()
        for key in sorted(settings, key=lambda key: key.count(".") - key.count("*")):
            names = key.split(".")
            leading = next((i for i, name in enumerate(names) if name not in outer), len(names))
            if ends := [i + 1 for i in range(leading) if names[i] != "*"]:
                settings[".".join([_TRAINER, *names[ends[-1] :]])] = settings[key]
        own = {
            f"{_TRAINER}.action": "unsupervised-training",
            f"{_TRAINER}.target-mode": "unsupervised",
            f"{_TRAINER}.buffer-size": 200000,
        }
        return _command("nn-trainer", path, settings, own)

    def _settings(self) -> dict[str, str]:
        """Leaves out the channels, which would overwrite the user's logs."""
        unwanted = (".channel", ".log-file", ".config")
        return {k: v for k, v in self.config.settings.items() if not f".{k}".endswith(unwanted)}


def _command(
    tool: str, path: Path, settings: Mapping[str, str], changes: Mapping[str, object]
) -> list[str]:
    config = RasrConfig("[]\n" + "".join(f"{k} = {v}\n" for k, v in settings.items() if v))
    for key, value in changes.items():
        config.set(key, value)
    config.write(path)
    if (program := find_tool(tool)) is None:
        raise ConfigError(
            f"`tune` needs RASR's {tool}. Build RASR (github.com/rwth-i6/rasr) with its Python "
            "module, and put its programs on the PATH or name their folder in RASR_BIN."
        )
    return [str(program), f"--config={path}"]


def _recogniser_node(config: RasrConfig) -> tuple[str, str]:
    """Returns the name and type of flf-tool's recogniser, or nothing for speech-recognizer."""
    for key, value in config.settings.items():
        if key.endswith(".type") and value in ("recognizer", "recognizer-v2"):
            return key.split(".")[-2], value
    return "", ""
