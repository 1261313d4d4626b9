"""The stage that computes a corpus's features, or an encoder's outputs."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from sprint_bridge.arrays import Array
from sprint_bridge.audio.files import resampled
from sprint_bridge.audio.front_end import FrontEnd
from sprint_bridge.corpus.utterances import Utterance
from sprint_bridge.formats.archive import new_archive
from sprint_bridge.formats.flow_cache import write_features
from sprint_bridge.recipe.results import ENCODER_PRECISION, Encoder, Features
from sprint_bridge.recipe.stage import Outcome, Stage, Workspace
from sprint_bridge.scoring.model import AcousticModel

_UTTERANCES_AT_ONCE = 32


@dataclass(frozen=True)
class FeatureStage(Stage[Features]):
    """Plays each utterance at each speed to the front end, and that to the encoder, if any."""

    utterances: Mapping[str, Utterance] = field(compare=False)  # so that a corpus can be moved
    audio_digest: str
    front_end: FrontEnd
    speeds: tuple[float, ...]
    encoder: Encoder | None = None

    @property
    def kind(self) -> str:
        return "encoding" if self.encoder else "files"

    @property
    def _hours(self) -> float:
        return sum(utterance.seconds for utterance in self.utterances.values()) / 3600

    def result(self, folder: Path) -> Features:
        cache = folder / "features.cache"
        return Features(cache, self.front_end, self.speeds, self._hours, self.encoder)

    def cost(self) -> float:
        seconds_an_hour = 8 + (1.5e-6 * self.encoder.parameters if self.encoder else 0)
        return 1 + seconds_an_hour * self._hours * len(self.speeds)

    def make(self, space: Workspace) -> Outcome:
        result = self.result(space.folder)
        names = list(self.utterances)
        encode = self._open_encoder()
        with new_archive(result.cache) as cache, ThreadPoolExecutor(space.jobs) as pool:
            for start in range(0, len(names), _UTTERANCES_AT_ONCE):
                batch = names[start : start + _UTTERANCES_AT_ONCE]
                computed = pool.map(self._features, (self.utterances[name] for name in batch))
                for name, by_speed in zip(batch, computed, strict=True):
                    for key, features in zip(result.names(name), by_speed, strict=True):
                        write_features(cache, key, encode(features))
                space.show((start + len(batch)) / len(names))
        rate = self.front_end.sample_rate
        return Outcome(f"{len(names)} segments, {self._hours * 60:.0f} min at {rate} Hz")

    def _open_encoder(self) -> Callable[[Array], Array]:
        if self.encoder is None:
            return lambda features: features
        options = {"scorer_precision": ENCODER_PRECISION}
        return AcousticModel(self.encoder.checkpoint, options=options).outputs

    def _features(self, utterance: Utterance) -> list[Array]:
        samples = utterance.samples()
        rate = self.front_end.sample_rate
        played = (resampled(samples, utterance.rate * speed, rate) for speed in self.speeds)
        return list(map(self.front_end.features, played))
