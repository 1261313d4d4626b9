"""A user's recognition config, rewritten to search log posteriors that are computed once."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.config.options import parse_option_string
from sprint_bridge.errors import ConfigError
from sprint_bridge.extras import require_extra
from sprint_bridge.formats.archive import ArchiveWriter
from sprint_bridge.formats.flow_cache import write_features
from sprint_bridge.formats.prior import write_log_prior
from sprint_bridge.formats.rasr_config import RasrConfig, literal
from sprint_bridge.rasr.processes import Job, run_jobs
from sprint_bridge.rasr.templates import TEMPLATES
from sprint_bridge.rasr.tools import require_tools
from sprint_bridge.scoring.model import AcousticModel
from sprint_bridge.search.word_errors import ErrorCounts
from sprint_bridge.tasks.forwarding import forward
from sprint_bridge.tasks.inputs import all_segments
from sprint_bridge.tasks.wer import wer

_CLASSIC, _FLF, _CHILD = "speech-recognizer", "flf-lattice-tool", "neural-network-trainer"
_PYTHON_SCORER, _TRAINER_SCORER = "python-feature-scorer", "nn-trainer-feature-scorer"
_DECODER_KEYS = ("type", "negate-input", "prior-file", "priori-scale", "transition-preset")
_LOGGING = {
    **{f"*.{name}.channel": "stdout" for name in ("log", "warning", "error", "corpus.progress")},
    "*.encoding": "UTF-8",
    "*.no-progress-indication": "true",
}


class StoredRecognition:
    """`scales` are the config's, which `keys` set in the new config and `original_keys` in it."""

    def __init__(self, path: Path, settings: Mapping[str, str], scratch: Path) -> None:
        self._path, self._scratch = path, scratch
        arguments = {key if key.startswith("*") else f"*.{key}": v for key, v in settings.items()}
        self._config = config = RasrConfig.read(path, arguments, Path())
        self._node, kind = _recogniser_node(config)
        self._search = f"{_FLF}.network.{self._node}" if self._node else _CLASSIC
        self._is_new_search = kind == "recognizer-v2"
        models = self._search if self._node else f"{_CLASSIC}.model-combination"
        if not config.get(f"{models}.lm.type"):
            raise ConfigError(f"{path} is no recognition config: it sets no `lm.type`.")
        own_scorer = "label-scorer" if self._is_new_search else "acoustic-model.mixture-set"
        self._scorer = f"{models}.{own_scorer}"
        self._type = self._of_scorer("type" if self._is_new_search else "feature-scorer-type")
        self._prior = self._scorer + (".decoder" if self._type == "encoder-decoder" else "")
        self._model = self._python_model()
        self.keys = {"lm": f"{models}.lm.scale"}
        self._log_prior = None
        if self._model is not None and self._type == _PYTHON_SCORER:
            self._log_prior = self._model.log_prior
        if self._log_prior is not None or config.get(f"{self._prior}.prior-file"):
            self.keys["prior"] = f"{self._prior}.priori-scale"
        if not self._is_new_search:
            self.keys["transition"] = f"{models}.acoustic-model.tdp.scale"
        self.scales = {name: config.number(key, 1) for name, key in self.keys.items()}
        self.original_keys = dict(self.keys)
        if self._model is not None and self._log_prior is not None:
            self.scales["prior"] = self._model.source.prior_scale
            self.original_keys["prior"] = "prior_scale in pymod-config"

    def prepare(self) -> Job:
        """Runs the network, and returns a job that searches and writes none of the user's files."""
        name = "flf-tool" if self._node else _CLASSIC
        tool = require_tools([name], "`tune`")[name]
        changes = self._store_scores() | _LOGGING
        if self._node:
            port = 0 if self._is_new_search else 1
            network = {
                "initial-nodes": "tuned-segments",
                "tuned-segments.type": "speech-segment",
                "tuned-segments.links": f"1->{self._node}:{port}",
                f"{self._node}.links": "tuned-end",
                "tuned-end.type": "sink",
            }
            changes |= {f"{_FLF}.network.{key}": value for key, value in network.items()}
        else:
            changes |= {f"{_CLASSIC}.store-{what}": "false" for what in ("lattices", "tracebacks")}
        config = self._written("search.config", self._settings() | changes)
        return Job([tool, f"--config={config}"], Path(), self._scratch / "search.log")

    def _store_scores(self) -> dict[str, str]:
        """Returns the settings with which the search reads what was stored."""
        cache, changes = self._scratch / "scores.cache", {}
        extraction = f"{self._search}.feature-extraction"
        if self._model is not None:
            forward(self._model, self._features(), cache, repeat=True)
            changes[f"{self._scorer}.feature-scorer-type"] = "nn-precomputed-hybrid"
        elif self._type == "encoder-decoder":
            _write_cache(cache, self._encoded())
            decoder = {key: self._of_scorer(f"decoder.{key}") for key in _DECODER_KEYS}
            changes |= {f"{self._scorer}.{key}": value for key, value in decoder.items() if value}
            self.keys |= {"prior": f"{self._scorer}.priori-scale"} if "prior" in self.keys else {}
        else:  # Any network is in the flow.
            segments = all_segments(self._features(), "Extracting")
            _write_cache(cache, ((segment.name or "", segment.features) for segment in segments))
        if self._log_prior is not None:
            write_log_prior(self._scratch / "prior.xml", self._log_prior)
            changes[f"{self._scorer}.prior-file"] = self._literal("prior.xml")
        elif self._type == _PYTHON_SCORER:
            changes[f"{self._scorer}.priori-scale"] = "0"
        shutil.copy(TEMPLATES / "features.flow", self._scratch)
        return changes | {
            f"{extraction}.file": self._literal("features.flow"),
            f"{extraction}.features.path": self._literal(cache.name),
        }

    def _features(self) -> dict[str, Any]:
        """Returns a dataset in which nn-trainer runs the recogniser's corpus and flow."""
        outer, settings = self._search.split("."), self._settings()
        for key in sorted(settings, key=lambda key: key.count(".") - key.count("*")):
            names = key.split(".")
            leading = next((i for i, n in enumerate(names) if n not in (*outer, "*")), len(names))
            if ends := [i + 1 for i in range(leading) if names[i] != "*"]:
                settings[".".join([_CHILD, *names[ends[-1] :]])] = settings[key]
        own = {"action": "unsupervised-training", "target-mode": "unsupervised"}
        own["buffer-size"] = "200000"
        settings |= {f"{_CHILD}.{key}": value for key, value in own.items()}
        return {
            "class": "ExternSprintDataset",
            "sprintTrainerExecPath": require_tools(["nn-trainer"], "`tune`")["nn-trainer"],
            "sprintConfigStr": [f"--config={self._written('features.config', settings)}"],
            "max_restarts": 0,
        }

    def _python_model(self) -> AcousticModel | None:
        if self._type not in (_PYTHON_SCORER, _TRAINER_SCORER):
            return None
        options = dict(parse_option_string(self._of_scorer("pymod-config")))
        config = str(options.pop("configfile", ""))
        model = AcousticModel(config or {}, options=options)
        if model.settings.scorer_class and self._type == _PYTHON_SCORER:
            raise ConfigError("`tune` cannot run your own `SprintInterfacePythonFeatureScorer`.")
        return model

    def _encoded(self) -> Iterable[tuple[str, Array]]:
        if self._of_scorer("encoder.type") != "onnx":
            raise ConfigError(f"Of the encoders, `tune` runs only `onnx`. Change {self._path}.")
        require_extra("onnx", "`tune` with an ONNX encoder")
        import onnxruntime

        session = onnxruntime.InferenceSession(self._of_scorer("encoder.onnx-model.session.file"))
        features, size, outputs = (
            self._of_scorer(f"encoder.onnx-model.io-map.{key}")
            for key in ("features", "features-size", "outputs")
        )
        for segment in all_segments(self._features(), "Forwarding"):
            lengths = {size: np.array([segment.frames], np.int32)} if size else {}
            (result,) = session.run([outputs], {features: segment.features[None], **lengths})
            yield segment.name or "", result[0]

    def _settings(self) -> dict[str, str]:
        """Leaves out the channels, which would overwrite the user's logs."""
        unwanted = (".channel", ".log-file", ".config")
        return {k: v for k, v in self._config.settings.items() if not f".{k}".endswith(unwanted)}

    def _of_scorer(self, key: str) -> str:
        return self._config.get(f"{self._scorer}.{key}") or ""

    def _literal(self, name: str) -> str:
        return literal("TMPDIR", self._scratch / name)

    def _written(self, name: str, settings: Mapping[str, str]) -> Path:
        lines = [f"{key} = {value}\n" for key, value in settings.items() if value]
        (self._scratch / name).write_text("".join(["[]\n", *lines]), "utf-8")
        return self._scratch / name


def _recogniser_node(config: RasrConfig) -> tuple[str, str]:
    """Returns the name and type of flf-tool's recogniser, or nothing for speech-recognizer."""
    for key, value in config.settings.items():
        if key.endswith(".type") and value in ("recognizer", "recognizer-v2"):
            return key.split(".")[-2], value
    return "", ""


def _write_cache(path: Path, segments: Iterable[tuple[str, Array]]) -> None:
    with path.open("wb") as file:
        writer = ArchiveWriter(file)
        for name, values in segments:
            write_features(writer, name, values)
        writer.finish()


def errors_in_rasr(
    job: Job, keys: Mapping[str, str], at_once: int, settings: list[dict[str, float]]
) -> list[ErrorCounts]:
    """Runs `job` with each setting's values for `keys`, and with those in its log's name."""
    jobs = []
    for scales in settings:
        arguments = [f"--.{keys[name]}={value}" for name, value in scales.items()]
        ending = "".join(f".{name}-{value}" for name, value in scales.items())
        log = Path(f"{job.log.with_suffix('')}{ending}.log")
        jobs.append(Job([*job.command, *arguments], job.folder, log))
    run_jobs(jobs, at_once)
    return [wer(job.log).total for job in jobs]
