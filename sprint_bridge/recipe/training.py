"""The stages that train a network."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from typing_extensions import override

from sprint_bridge.config.datasets import CacheSource
from sprint_bridge.config.settings import Settings
from sprint_bridge.data.dataset import Choice, Dataset, Reading, everything
from sprint_bridge.data.segment import Segment
from sprint_bridge.data.stored import CacheDataset
from sprint_bridge.engine.source import DataSource
from sprint_bridge.formats.archive import Archive
from sprint_bridge.formats.model_files import ModelFiles
from sprint_bridge.formats.prior import write_log_prior
from sprint_bridge.formats.system import MODEL, MODEL_CONFIG, PRIOR
from sprint_bridge.recipe.model_config import NetworkSource, training_config, write_code
from sprint_bridge.recipe.networks import Regimen
from sprint_bridge.recipe.results import Alignment, Labelling, Speech, TrainedModel, Tying
from sprint_bridge.recipe.stage import Outcome, Stage, Workspace
from sprint_bridge.scoring.model import AcousticModel
from sprint_bridge.search.topology import CtcTopology, HmmTopology
from sprint_bridge.tasks.training import train_on


class _TrainingSet(Dataset):
    """Some segments of a feature cache. `show` takes the number of epochs that have been read."""

    def __init__(
        self,
        features: Path,
        names: Sequence[str],
        segment: Callable[[str], Segment],
        show: Callable[[float], None],
    ) -> None:
        self._names = names
        self._sizes = list(map(Archive(features).size, names))
        self._segment = segment
        self._show = show
        self._epochs_read = 0

    @override
    def read(self, choose: Choice = everything, seed: int = 1) -> Reading:
        chosen = choose(self._names, self._sizes)
        for place, index in enumerate(chosen):
            self._show(self._epochs_read + place / len(chosen))
            yield place, self._segment(self._names[index])
        self._epochs_read += 1


@dataclass(frozen=True)
class _TrainingStage(Stage[TrainedModel]):
    """Goes on from the checkpoints that a killed run has left."""

    kind: ClassVar[str] = "training"
    loss: ClassVar[str]

    network: NetworkSource
    regimen: Regimen
    speech: Speech
    labelling: Labelling
    seed: int

    def result(self, folder: Path) -> TrainedModel:
        config = folder / MODEL_CONFIG if isinstance(self.network, Path) else None
        return TrainedModel(folder / MODEL, folder / PRIOR, config)

    def cost(self) -> float:
        hours = self.speech.features.hours * len(self.speech.features.speeds)
        return 5 + self.regimen.cost * hours * self.regimen.epochs / self.regimen.parts

    @abstractmethod
    def _segments(
        self, topology: HmmTopology | CtcTopology
    ) -> tuple[list[str], Callable[[str], Segment]]:
        """Returns the names to train on, and the function that reads one with its targets."""

    def _options(self) -> dict[str, Any]:
        return {}

    def make(self, space: Workspace) -> Outcome:
        result = self.result(space.folder)
        topology = self.labelling.topology()
        front_end = self.speech.features.front_end
        models = space.folder / "models/am"
        classes = len(topology.labels)
        config = training_config(
            self.network, self.regimen, self.loss, front_end.dimension, classes
        )
        config |= self._options() | {
            "front_end": front_end.describe(),
            "labels": topology.labels,
            "blank": topology.blank,
            "random_seed": self.seed,
            "model": str(models),
            "learning_rate_file": str(space.folder / "learning_rates"),
        }
        trained = max(ModelFiles(models).epochs(), default=0)
        dataset = _TrainingSet(
            self.speech.features.cache,
            *self._segments(topology),
            lambda done: space.show((trained + done) / self.regimen.epochs),
        )
        settings = Settings(config)
        train_on(dataset, settings, DataSource(is_rasr=False), settings.order)
        model = AcousticModel(config)
        model.save(result.checkpoint)
        assert model.log_prior is not None
        write_log_prior(result.prior, model.log_prior)
        if isinstance(self.network, Path):
            write_code(space.folder / MODEL_CONFIG, self.network, config)
        size = sum(map(math.prod, model.computation.weight_shapes.values()))
        return Outcome(f"{size:,} parameters, {model.classes} classes, {model.epoch} epochs")


@dataclass(frozen=True)
class FullSumStage(_TrainingStage):
    """Sums over all paths through each transcript's graph: CTC's, or the HMM's for a flat start."""

    loss: ClassVar[str] = "fast_bw"

    def _segments(
        self, topology: HmmTopology | CtcTopology
    ) -> tuple[list[str], Callable[[str], Segment]]:
        stored = CacheDataset(CacheSource(str(self.speech.features.cache)))
        transcripts = self.speech.segments()

        def segment(name: str) -> Segment:
            automaton = topology.graph(transcripts[name]).automaton
            return stored.segment(name).replace(automaton=automaton)

        return list(transcripts), segment

    def _options(self) -> dict[str, Any]:
        return {"chunking": 0}


@dataclass(frozen=True)
class CrossEntropyStage(_TrainingStage):
    """Trains on an alignment, from the weights of `start` if there is one."""

    loss: ClassVar[str] = "ce"

    alignment: Alignment
    tying: Tying
    start: TrainedModel | None

    def _segments(
        self, topology: HmmTopology | CtcTopology
    ) -> tuple[list[str], Callable[[str], Segment]]:
        source = CacheSource(
            features=str(self.speech.features.cache),
            alignment=str(self.alignment.cache),
            state_tying=str(self.tying.table),
        )
        aligned = Archive(self.alignment.cache)
        return [n for n in self.speech.segments() if n in aligned], CacheDataset(source).segment

    def _options(self) -> dict[str, Any]:
        return {"import_model_train_epoch1": self.start and str(self.start.checkpoint)}
