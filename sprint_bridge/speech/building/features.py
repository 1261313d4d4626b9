"""The stage that computes a corpus's features, or an encoder's outputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sprint_bridge.nn.frontends.front_end import FrontEnd
from sprint_bridge.nn.io.archive import new_archive
from sprint_bridge.nn.io.flow_cache import write_features
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.speech.building.augmentation import Augmentation
from sprint_bridge.speech.building.jobs import Job, Show, entries_of, in_parts
from sprint_bridge.speech.building.results import ENCODER_PRECISION, Encoder, Features
from sprint_bridge.speech.building.stage import Outcome, Stage, Workspace
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.util.arrays import Array

_CACHE = "features.cache"


@dataclass(frozen=True)
class FeatureStage(Stage[Features]):
    """Plays each copy of each utterance to the front end, and that to the encoder, if any."""

    utterances: Mapping[str, Utterance] = field(compare=False)  # so that a corpus can be moved
    audio_digest: str
    front_end: FrontEnd
    augmentation: Augmentation
    encoder: Encoder | None = None

    @property
    def kind(self) -> str:
        return "encoding" if self.encoder else "files"

    @property
    def _hours(self) -> float:
        return sum(utterance.seconds for utterance in self.utterances.values()) / 3600

    def result(self, folder: Path) -> Features:
        cache = folder / _CACHE
        return Features(cache, self.front_end, self.augmentation, self._hours, self.encoder)

    def caches(self) -> list[str]:
        return [_CACHE]

    def cost(self) -> float:
        seconds_an_hour = 8 + (2e-6 * self.encoder.parameters if self.encoder else 0)
        return 1 + seconds_an_hour * self._hours * self.augmentation.growth

    def make(self, space: Workspace) -> Outcome:
        jobs = []
        for names, path in in_parts(list(self.utterances), self._hours, space.folder):
            part = replace(self, utterances={name: self.utterances[name] for name in names})
            jobs.append(Job(partial(part.write_part, path), path))
        space.runner.run_parts(jobs, space.show)
        with new_archive(self.result(space.folder).cache) as cache:
            for name, content in entries_of(jobs):
                cache.add(name, content)
        rate = self.front_end.sample_rate
        return Outcome(f"{len(self.utterances)} segments, {self._hours * 60:.0f} min at {rate} Hz")

    def write_part(self, path: Path, show: Show) -> None:
        encode = self._open_encoder()
        rate = self.front_end.sample_rate
        with new_archive(path) as cache:
            for done, (name, utterance) in enumerate(self.utterances.items(), 1):
                samples = utterance.samples()
                for copy in self.augmentation.copies(name):
                    features = self.front_end.features(copy.samples(samples, utterance.rate, rate))
                    write_features(cache, copy.name, encode(features))
                show(done / len(self.utterances))

    def _open_encoder(self) -> Callable[[Array], Array]:
        if self.encoder is None:
            return lambda features: features
        options = {"scorer_precision": ENCODER_PRECISION}
        return AcousticModel(self.encoder.checkpoint, options=options).outputs
