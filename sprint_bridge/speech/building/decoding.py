"""The stages that recognise the dev set: once, or at many settings to find the best."""

import json
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from sprint_bridge.nn.io.archive import Archive, new_archive
from sprint_bridge.nn.io.flow_cache import read_features, write_features
from sprint_bridge.nn.io.system_files import LEXICON, SEARCH_CONFIG
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.speech.building.data_sets import DataSet
from sprint_bridge.speech.building.results import Labelling, Speech, TrainedModel, TunedSearch
from sprint_bridge.speech.building.stage import Outcome, Stage, Workspace
from sprint_bridge.speech.evaluation.tuning import descend, grid
from sprint_bridge.speech.evaluation.word_errors import ErrorCounts, WordErrors
from sprint_bridge.speech.language.lexicon import Lexicon
from sprint_bridge.speech.language.normaliser import TextNormaliser
from sprint_bridge.speech.search.beam import BeamSearch
from sprint_bridge.speech.search.confidence import are_right, fitted_weights
from sprint_bridge.speech.search.config import write_search_config
from sprint_bridge.speech.search.decoder import Decoder, FoundWord
from sprint_bridge.speech.search.scales import Scales
from sprint_bridge.util.atomic import write_file

_USUAL_TRIALS = 25
_POSTERIORS = "posteriors.cache"


@dataclass(frozen=True)
class DevScoring:
    """Counts a dev set's errors as `wer` does. The words that cutting left out are deletions."""

    normaliser: TextNormaliser
    left_out: tuple[str, ...]

    @classmethod
    def of(cls, dev: DataSet, lexicon: Lexicon) -> "DevScoring":
        # Both sides are spelt as in the lexicon already, so it needs no vocabulary.
        normaliser = TextNormaliser((), evaluation=lexicon.evaluation)
        return cls(normaliser, tuple(normaliser.scored(dev.left_out)))

    def errors(self, pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> WordErrors:
        """Takes the spoken and the recognised words of each segment."""
        errors = WordErrors()
        for spoken, recognised in pairs:
            errors.add(self.normaliser.scored(spoken), self.normaliser.scored(recognised), None)
        errors.add(self.left_out, (), None)
        return errors


@dataclass(frozen=True)
class DevStage(Stage[TunedSearch]):
    """Runs the network once, and searches its stored scores with the default or many scales.

    Args:
        has_monophones: whether the model's classes are those from before the tying. It is searched
            with the tied states all the same, so that all stages share one compiled network.
    """

    model: TrainedModel
    labelling: Labelling
    lm: Path
    speech: Speech
    scoring: DevScoring
    tunes: bool = False
    has_monophones: bool = False

    version = 3

    @property
    def kind(self) -> str:
        return "search"

    def result(self, folder: Path) -> TunedSearch:
        return TunedSearch(
            folder / LEXICON, self.lm, folder / SEARCH_CONFIG, folder / "confidence.json"
        )

    def caches(self) -> list[str]:
        return [_POSTERIORS, LEXICON]

    def cost(self) -> float:
        return 10 + 25 * self.speech.features.hours * self._trials

    @property
    def _trials(self) -> int:
        return _USUAL_TRIALS if self.tunes else 1

    def make(self, space: Workspace) -> Outcome:
        result = self.result(space.folder)
        topology = self.labelling.topology()
        write_file(result.lexicon, topology.search_lexicon())
        model = self.model.open()
        search = BeamSearch.of_files(result.lexicon, result.lm, space.compiled)
        columns = topology.monophones() if self.has_monophones else None
        decoder = Decoder(model, search, self.labelling.kind, columns=columns)
        dev = _ScoredSet(self, model, decoder, space, self._trials)
        start = asdict(topology.first_scales)
        if self.tunes:
            tuning = descend(dev.count_errors, start)
        else:
            tuning = grid(dev.count_errors, {name: [value] for name, value in start.items()})
        best = Scales(**tuning.best.scales)
        write_search_config(result.config, best, topology.default_beam(best.lm))
        if self.tunes:
            write_file(result.confidence, json.dumps(dev.confidence_weights(best)).encode())
        rows = [[*start, "errors"]]
        rows += [list(map(str, [*t.scales.values(), t.counts.errors])) for t in tuning.trials]
        lines = ("\t".join(row) + "\n" for row in rows)
        write_file(space.folder / "trials.txt", "".join(lines).encode())
        summary = (
            f"LM scale {best.lm:g}, prior scale {best.prior:g}, word penalty "
            f"{best.word_penalty:g}; {100 * tuning.trials[0].counts.rate:.2f} % before"
        )
        if count := len(self.scoring.left_out):
            summary += f"; {count} of the errors are words that cutting did not find"
        errors = dev.errors[best]
        return Outcome(summary if self.tunes else "", (), errors.total, errors.characters)


class _ScoredSet:
    """The dev set's log posteriors in a cache, and the `errors` at each setting that was tried."""

    def __init__(
        self, stage: DevStage, model: AcousticModel, decoder: Decoder, space: Workspace, trials: int
    ) -> None:
        speech = stage.speech
        self._topology = stage.labelling.kind
        self._decoder = decoder
        self._transcripts = speech.transcripts
        self._scoring = stage.scoring
        self._space = space
        self._decodings = 0
        self._expected = trials * len(speech.transcripts)
        self.errors: dict[Scales, WordErrors] = {}
        self._frames = {}
        bands = Archive(speech.features.cache)
        inputs = Archive(speech.inputs.cache)
        with new_archive(space.folder / _POSTERIORS) as cache:
            for name in speech.transcripts:
                write_features(cache, name, model.log_posteriors(read_features(inputs, name)[0]))
                features = read_features(bands, name)[0]
                self._frames[name] = len(features) if features.any() else 0
        self._scores = Archive(space.folder / _POSTERIORS)

    def count_errors(self, settings: Sequence[Mapping[str, float]]) -> list[ErrorCounts]:
        tried = [Scales(**scales) for scales in settings]
        with ThreadPoolExecutor(self._space.jobs) as pool:
            for scales in tried:
                pairs = []
                found = pool.map(partial(self._decode, scales, False), self._frames)
                for name, words in zip(self._frames, found, strict=True):
                    pairs.append((self._transcripts[name], [word.text for word in words]))
                    self._decodings += 1
                    self._space.show(min(self._decodings / self._expected, 0.99))
                self.errors[scales] = self._scoring.errors(pairs)
        return [self.errors[scales].total for scales in tried]

    def confidence_weights(self, scales: Scales) -> tuple[float, ...]:
        with ThreadPoolExecutor(self._space.jobs) as pool:
            found = list(pool.map(partial(self._decode, scales, True), self._frames))
        right = []
        for name, words in zip(self._frames, found, strict=True):
            right += are_right(self._transcripts[name], [word.text for word in words])
        return fitted_weights([word.evidence for words in found for word in words], right)

    def _decode(self, scales: Scales, with_margins: bool, name: str) -> list[FoundWord]:
        frames = self._frames[name]
        scores = read_features(self._scores, name)[0][:frames]
        beam = self._topology.default_beam(scales.lm)
        return self._decoder.decode(scores, frames, scales, beam, 1, with_margins)[0].words
