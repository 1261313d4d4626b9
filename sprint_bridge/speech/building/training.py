"""The stage that trains a network."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import override

from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.dataset import Choice, Dataset, Reading, everything
from sprint_bridge.nn.data.frame_rate import at_rate
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.transcript_graph import transcript_graph
from sprint_bridge.nn.engine.source import DataSource
from sprint_bridge.nn.engine.training import train_on
from sprint_bridge.nn.io.archive import Archive
from sprint_bridge.nn.io.cart import PhoneState
from sprint_bridge.nn.io.flow_cache import read_alignment, read_features
from sprint_bridge.nn.io.model_files import ModelFiles
from sprint_bridge.nn.io.prior import write_log_prior
from sprint_bridge.nn.io.system_files import MODEL, MODEL_CONFIG, PRIOR
from sprint_bridge.nn.pretrained.model import read_encoder
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.speech.building.earlier_system import EarlierSystem
from sprint_bridge.speech.building.jobs import Job, Show
from sprint_bridge.speech.building.model_config import NetworkSource, training_config, write_code
from sprint_bridge.speech.building.networks import Regimen, expecting_blanks, on_encoder_layers
from sprint_bridge.speech.building.results import (
    ENCODER_PRECISION,
    AlignmentCache,
    Labelling,
    ModelLabelled,
    Speech,
    TrainedModel,
)
from sprint_bridge.speech.building.stage import Outcome, Stage, Workspace
from sprint_bridge.speech.search.topology import HmmTopology, Topology

_MODELS = "models/am"
_START = "start.h5"


class _TrainingSet(Dataset):
    """Segments with their aligned classes, or else their graphs. `show` takes the epochs read."""

    def __init__(
        self,
        speech: Speech,
        topology: Topology,
        alignment: AlignmentCache | None,
        model_labelled: ModelLabelled | None,
        show: Callable[[float], None],
    ) -> None:
        self._inputs = Archive(speech.inputs.cache)
        self._aligned = Archive(alignment.cache) if alignment else None
        self._transcripts = speech.segments()
        self._names = [n for n in self._transcripts if self._aligned is None or n in self._aligned]
        self._sizes = list(map(self._inputs.size, self._names))
        self._model_labels: dict[str, list[list[list[int]]]] = {}
        if model_labelled:
            self._untranscribed = Archive(model_labelled.inputs.cache)
            self._model_labels = json.loads(model_labelled.labels.read_bytes())
            self._names += self._model_labels
            self._sizes += map(self._untranscribed.size, self._model_labels)
        self._topology = topology
        self._show = show
        self._epochs_read = 0

    @override
    def read(self, choose: Choice = everything, seed: int = 1) -> Reading:
        chosen = choose(self._names, self._sizes)
        for place, index in enumerate(chosen):
            self._show(self._epochs_read + place / len(chosen))
            yield place, self._segment(self._names[index])
        self._epochs_read += 1

    def _segment(self, name: str) -> Segment:
        if spelt := self._model_labels.get(name):
            words = [list(map(tuple, spellings)) for spellings in spelt]
            graph = transcript_graph(words, self._topology.pause, self._topology.has_blank)
            features = read_features(self._untranscribed, name)[0]
            return Segment(name, features, automaton=graph.automaton)
        features = read_features(self._inputs, name)[0]
        if self._aligned is None:
            graph = self._topology.graph(self._transcripts[name])
            return Segment(name, features, automaton=graph.automaton)
        assert isinstance(self._topology, HmmTopology)
        aligned = read_alignment(self._aligned, name)
        classes = {
            label: self._topology.classify(PhoneState.from_symbol(symbol))
            for label, symbol in aligned.symbols.items()
        }
        labels = np.array([classes[label] for label in aligned.labels.tolist()])
        return Segment(name, features, {"classes": at_rate(labels, len(features))})


@dataclass(frozen=True)
class TrainingStage(Stage[TrainedModel]):
    """Goes on from the checkpoints that a killed run has left.

    Args:
        network: None to train all of `start`, with its encoder.
        alignment: for cross-entropy. Without one, the loss sums over all paths through each
            transcript's graph: CTC's, or the HMM's for a flat start.
        start: the model whose weights it starts from.
        upper: the checkpoint of the encoder's last layers, which are trained below `network`.
        earlier: the system whose weights `network` starts from.
    """

    network: NetworkSource | None
    regimen: Regimen
    speech: Speech
    labelling: Labelling
    seed: int
    alignment: AlignmentCache | None = None
    start: TrainedModel | None = None
    upper: Path | None = None
    earlier: EarlierSystem | None = None
    model_labelled: ModelLabelled | None = None

    @property
    def kind(self) -> str:
        return "training"

    def result(self, folder: Path) -> TrainedModel:
        encoder = self.speech.inputs.encoder
        return TrainedModel(
            checkpoint=folder / MODEL,
            prior=folder / PRIOR,
            config=folder / MODEL_CONFIG if self._may_have_code else None,
            encoder=encoder,
            precision=ENCODER_PRECISION if encoder or self.network is None else "float32",
        )

    def cost(self) -> float:
        hours = self.speech.features.hours * self.speech.features.augmentation.growth
        hours += self.model_labelled.hours if self.model_labelled else 0
        return (
            5 + self.regimen.cost * hours * self.regimen.sub_epochs / self.regimen.partition_epoch
        )

    @property
    def _may_have_code(self) -> bool:
        return isinstance(self.network, Path) and not self.speech.inputs.encoder

    def make(self, space: Workspace) -> Outcome:
        result = self.result(space.folder)
        models = space.folder / _MODELS
        if self.network is None and self.start:
            self.start.save_whole(models.with_name(_START))
        topology = self.labelling.topology()
        if self.earlier:
            labels = topology.labels if topology.has_blank else None
            self.earlier.write_head(models.with_name(_START), labels)
        config = self._config(topology, models)
        last = ModelFiles(models).epoch_path(self.regimen.sub_epochs)
        work = partial(self.train, space.folder, space.runner.workers > 1)
        space.runner.run_training(Job(work, last), space.show)
        model = AcousticModel(config)
        model.save(result.checkpoint)
        models.with_name(_START).unlink(missing_ok=True)
        assert model.log_prior is not None
        write_log_prior(result.prior, model.log_prior)
        if result.config and isinstance(self.network, Path):
            write_code(result.config, self.network, config)
        size = sum(map(math.prod, model.computation.weight_shapes.values()))
        return Outcome(f"{size:,} parameters, {model.classes} classes, {model.epoch} epochs")

    def train(self, folder: Path, is_distributed: bool, show: Show) -> None:
        topology = self.labelling.topology()
        config = self._config(topology, folder / _MODELS)
        config |= {
            "learning_rate_file": str(folder / "learning_rates"),
            "distributed": is_distributed,
        }
        trained = max(ModelFiles(folder / _MODELS).epochs(), default=0)
        dataset = _TrainingSet(
            self.speech,
            topology,
            self.alignment,
            self.model_labelled,
            lambda done: show((trained + done) / self.regimen.sub_epochs),
        )
        settings = Settings(config)
        train_on(dataset, settings, DataSource(is_rasr=False), settings.order)

    def _config(self, topology: Topology, models: Path) -> dict[str, Any]:
        inputs = self.speech.inputs
        network = self.network
        start = self.start.checkpoint if self.start else None
        if network is None:
            assert self.start
            assert self.start.encoder
            start = models.with_name(_START)
            encoder = read_encoder(self.start.encoder.checkpoint)
            layers = AcousticModel(start).graph.layers | encoder.network(trainable=True)
            network = {name: layer | {"learning_rate_scale": 1} for name, layer in layers.items()}
        classes = len(topology.labels)
        if isinstance(network, dict) and (inputs.encoder or self.earlier):
            network = expecting_blanks(network, topology.blank, classes)
        if self.upper:
            assert isinstance(network, dict)
            upper = AcousticModel(self.upper).graph
            network = on_encoder_layers(upper.layers, upper.output, network)
        files = () if start else (self.upper, self.earlier and models.with_name(_START))
        preload = {"init_for_train": True, "ignore_missing": True}
        preloads = {file.stem: preload | {"filename": str(file)} for file in files if file}
        loss = "ce" if self.alignment else "fast_bw"
        config = training_config(network, self.regimen, loss, inputs.dimension, classes)
        return config | {
            "chunking": config["chunking"] if self.alignment else 0,
            "import_model_train_epoch1": start and str(start),
            "preload_from_files": config.get("preload_from_files", {}) | preloads,
            "front_end": None if inputs.encoder else inputs.front_end.describe(),
            "labels": topology.labels,
            "blank": topology.blank,
            "random_seed": self.seed,
            "model": str(models),
        }
