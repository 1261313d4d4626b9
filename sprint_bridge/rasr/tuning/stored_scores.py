"""Runs the network of a user's recognition config once, so that RASR can search many times."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from sprint_bridge.nn.config.options import split_option_string
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.opening import segments_of
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.io.archive import new_archive
from sprint_bridge.nn.io.flow_cache import write_features
from sprint_bridge.nn.io.prior import write_log_prior
from sprint_bridge.nn.io.rasr_config import SCALE_KEYS
from sprint_bridge.nn.scoring.fed_frames import FedFrames
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.rasr.children.datasets import open_dataset
from sprint_bridge.rasr.configs.templates import TEMPLATES
from sprint_bridge.rasr.tuning.jobs import LoggedCommand, run_jobs
from sprint_bridge.rasr.tuning.recognition_config import RecognitionConfig
from sprint_bridge.rasr.word_errors import errors_in_logs
from sprint_bridge.speech.evaluation.word_errors import ErrorCounts
from sprint_bridge.speech.language.lexicon import read_lexicon
from sprint_bridge.speech.language.normaliser import TextNormaliser
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError, DataError
from sprint_bridge.util.extras import import_onnxruntime, require_extra
from sprint_bridge.util.text import read_xml

_PYTHON_SCORER = "python-feature-scorer"
_DECODER_KEYS = ("type", "negate-input", "prior-file", "priori-scale", "transition-preset")


class StoredScores:
    """`scales` are those that the config has, and `keys` say where in it."""

    def __init__(self, recognition: RecognitionConfig, scratch: Path) -> None:
        self._recognition = recognition
        self._scratch = scratch
        self._cache = scratch / "scores.cache"
        self._has_encoder = recognition.scorer_type == "encoder-decoder"
        self._model = _python_model(recognition)
        self._normaliser = _normaliser(recognition)
        owners = {"lm": recognition.models, "prior": recognition.scorer}
        if not recognition.is_new_search:
            owners["transition"] = recognition.models
        self._search_keys = {name: f"{owner}.{SCALE_KEYS[name]}" for name, owner in owners.items()}
        prior = recognition.scorer + (".decoder" if self._has_encoder else "")
        self.keys = self._search_keys | {"prior": f"{prior}.{SCALE_KEYS['prior']}"}
        self.scales = {name: recognition.config.number(key, 1) for name, key in self.keys.items()}
        self._changes: dict[str, object] = {}
        if self._model and recognition.scorer_type == _PYTHON_SCORER:
            self._take_over_prior(self._model)
        elif not recognition.config.get(f"{prior}.prior-file"):
            del self.keys["prior"], self.scales["prior"]

    def store(self) -> None:
        scorer = self._recognition.scorer
        if self._model:
            self._write(self._scored(self._model))
            self._changes[f"{scorer}.feature-scorer-type"] = "nn-precomputed-hybrid"
        elif self._has_encoder:
            self._write(self._encoded())
            decoder = {key: self._recognition.of_scorer(f"decoder.{key}") for key in _DECODER_KEYS}
            self._changes |= {f"{scorer}.{key}": value for key, value in decoder.items() if value}
        else:
            self._tap_flow()
        extraction = f"{self._recognition.search}.feature-extraction"
        self._changes[f"{extraction}.file"] = shutil.copy(
            TEMPLATES / "features.flow", self._scratch
        )
        self._changes[f"{extraction}.features.path"] = self._cache
        self._changes[f"{extraction}.features.read-only"] = "true"

    def count_errors(self, settings: list[dict[str, float]], at_once: int) -> list[ErrorCounts]:
        """Searches the stored scores with each setting of the scales."""
        jobs = [
            self._job(str(number), {self._search_keys[name]: v for name, v in scales.items()})
            for number, scales in enumerate(settings)
        ]
        run_jobs(jobs, at_once)
        return [errors_in_logs([str(job.log)], self._normaliser).total for job in jobs]

    def _job(self, name: str, changes: dict[str, object]) -> LoggedCommand:
        path = self._scratch / f"search-{name}.config"
        command = self._recognition.search_command(path, self._changes | changes)
        return LoggedCommand(command, path.with_suffix(".log"))

    def _write(self, scores: Iterable[tuple[str, Array]]) -> None:
        with new_archive(self._cache) as cache:
            for name, values in scores:
                write_features(cache, name, values)

    def _take_over_prior(self, model: AcousticModel) -> None:
        """The plugin applies it in the user's run, but RASR must in ours."""
        if model.log_prior is None:
            self._changes[self.keys.pop("prior")] = 0
            del self.scales["prior"]
            return
        write_log_prior(self._scratch / "prior.xml", model.log_prior)
        self._changes[f"{self._recognition.scorer}.prior-file"] = self._scratch / "prior.xml"
        self.keys["prior"] = "prior_scale in pymod-config"
        self.scales["prior"] = model.source.prior_scale

    def _tap_flow(self) -> None:
        """Searches once, with a cache at the flow's end. Few other tools know `onnx-forward`."""
        extraction = f"{self._recognition.search}.feature-extraction"
        path = Path(self._recognition.config.get(f"{extraction}.file") or "").absolute()
        flow = read_xml(path, "flow (`feature-extraction.file`)")
        for node in flow.iter("node"):  # RASR looks for a subnetwork beside the flow's file.
            for name in (node.get("filter", ""), f"{node.get('filter')}.flow"):
                if (path.parent / name).is_file():
                    node.set("filter", str(path.parent / name))
        output = f"{flow.get('name', 'network')}:features"
        for link in flow.findall("link"):
            if link.get("to") == output:
                link.set("to", "tuned-cache")
        if flow.find("param[@name='id']") is None:
            flow.insert(0, ElementTree.Element("param", name="id"))
        cache = {"name": "tuned-cache", "filter": "generic-cache", "id": "$(id)"}
        flow.insert(len(flow.findall("param")), ElementTree.Element("node", cache))
        flow.append(ElementTree.Element("link", {"from": "tuned-cache", "to": output}))
        ElementTree.ElementTree(flow).write(self._scratch / "tapped.flow", "UTF-8", True)
        changes: dict[str, object] = {
            f"{extraction}.file": self._scratch / "tapped.flow",
            f"{extraction}.tuned-cache.path": self._cache,
            f"{extraction}.tuned-cache.read-only": "false",
        }
        run_jobs([self._job("tapped", changes)])

    def _segments(self) -> Iterator[Segment]:
        tool, config = self._recognition.features_command(self._scratch / "features.config")
        data = {"class": "ExternSprintDataset", "max_restarts": 0}
        data |= {"sprintTrainerExecPath": tool, "sprintConfigStr": [config]}
        return segments_of(open_dataset(Settings(None).dataset(data, "data")), "Forwarding")

    def _scored(self, model: AcousticModel) -> Iterable[tuple[str, Array]]:
        for fed in self._segments():
            frames = FedFrames(model.source, fed.features.shape[1])
            segment = fed.replace(features=frames.features(fed.features))
            scores = model.scorer.log_posteriors(segment)
            yield fed.name or "", frames.one_row_each(scores, fed.frames, segment.frames)

    def _encoded(self) -> Iterable[tuple[str, Array]]:
        setting = self._recognition.of_scorer
        if setting("encoder.type") != "onnx":
            raise ConfigError("Of the encoders, `tune` runs only `onnx`. Change `encoder.type`.")
        require_extra("onnx", "`tune` with an ONNX encoder")
        onnxruntime = import_onnxruntime()
        session = onnxruntime.InferenceSession(setting("encoder.onnx-model.session.file"))
        keys = ("features", "features-size", "outputs")
        features, size, outputs = (setting(f"encoder.onnx-model.io-map.{key}") for key in keys)
        for segment in self._segments():
            lengths = {size: np.array([segment.frames], np.int32)} if size else {}
            (result,) = session.run([outputs], {features: segment.features[None], **lengths})
            yield segment.name or "", result[0]


def _normaliser(recognition: RecognitionConfig) -> TextNormaliser | None:
    """RASR's plain lists of labels are no lexicons to us, and do not say which words count."""
    name = recognition.config.get(f"{recognition.models}.lexicon.file") or ""
    try:
        return read_lexicon(Path(name)).normaliser()
    except DataError:
        return None


def _python_model(recognition: RecognitionConfig) -> AcousticModel | None:
    if recognition.scorer_type not in (_PYTHON_SCORER, "nn-trainer-feature-scorer"):
        return None
    config, options = split_option_string(recognition.of_scorer("pymod-config"))
    model = AcousticModel(config or {}, options=options)
    if model.settings.scorer_class and recognition.scorer_type == _PYTHON_SCORER:
        raise ConfigError("`tune` cannot run your own `SprintInterfacePythonFeatureScorer`.")
    return model
