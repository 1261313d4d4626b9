"""The stages that recognise the dev set: once, or at many settings to find the best."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from sprint_bridge.nn.io.archive import Archive, new_archive
from sprint_bridge.nn.io.flow_cache import read_features, write_features
from sprint_bridge.nn.io.system_files import LEXICON, SEARCH_CONFIG
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.speech.building.data_sets import DataSet
from sprint_bridge.speech.building.results import (
    DevChoices,
    Labelling,
    Speech,
    TrainedModel,
    TunedSearch,
)
from sprint_bridge.speech.building.stage import Outcome, Stage, Workspace
from sprint_bridge.speech.evaluation.tuning import Trial, descend, grid
from sprint_bridge.speech.evaluation.word_errors import ErrorCounts, WordErrors
from sprint_bridge.speech.language.lexicon import Lexicon, read_lexicon
from sprint_bridge.speech.language.normaliser import TextNormaliser
from sprint_bridge.speech.search.beam import BeamSearch
from sprint_bridge.speech.search.confidence import are_right, fitted_weights
from sprint_bridge.speech.search.config import write_search_config
from sprint_bridge.speech.search.decoder import Decoder, FoundWord
from sprint_bridge.speech.search.network import stored_network
from sprint_bridge.speech.search.open_vocabulary import (
    OovSpeller,
    OpenVocabularySearch,
    is_spelt_by_letters,
)
from sprint_bridge.speech.search.scales import Beam, Scales, ScaleShift
from sprint_bridge.speech.search.topology import Topology
from sprint_bridge.util.atomic import write_file

_USUAL_TRIALS = 25
_OOV_COST = "oov_cost"
_FIRST_OOV_COST = 1.5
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
        may_spell: whether tuning tries an open vocabulary too, if words are spelt by letters.
    """

    model: TrainedModel
    labelling: Labelling
    lm: Path
    speech: Speech
    scoring: DevScoring
    tunes: bool = False
    has_monophones: bool = False
    may_spell: bool = False

    version = 5

    @property
    def kind(self) -> str:
        return "search"

    def result(self, folder: Path) -> TunedSearch:
        return TunedSearch(
            folder / LEXICON, self.lm, folder / SEARCH_CONFIG, folder / "choices.json"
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
        columns = topology.monophones() if self.has_monophones else None
        decoders = TrialDecoders(model, self.labelling.kind, result, space.compiled, columns)
        dev = _ScoredSet(self, model, decoders, space, self._trials)
        start = asdict(topology.first_scales)
        if self.tunes:
            tuning = descend(dev.count_errors, start)
        else:
            tuning = grid(dev.count_errors, {name: [value] for name, value in start.items()})
        best = closed = dev.setting(tuning.best.scales)
        trials = tuning.trials
        if self.tunes and self.may_spell and decoders.speller:
            count_errors = partial(dev.count_errors, beam=closed.beam)
            opened = descend(count_errors, {_OOV_COST: _FIRST_OOV_COST} | tuning.best.scales)
            trials = trials + opened.trials
            spelling = dev.setting(opened.best.scales, closed.beam)
            if _is_better(dev.errors[spelling], dev.errors[closed]):
                best = spelling
        # These serve every search that does not spell, such as RASR's.
        scales = closed.scales
        write_search_config(result.config, scales, closed.beam)
        if self.tunes:
            shift = () if best is closed else ScaleShift.between(scales, best.scales)
            choices = DevChoices(dev.confidence_weights(best), best.oov_cost, shift)
            write_file(result.choices_file, json.dumps(asdict(choices)).encode())
        _write_trials(space.folder / "trials.txt", trials)
        summary = (
            f"LM scale {scales.lm:g}, prior scale {scales.prior:g}, word penalty "
            f"{scales.word_penalty:g}; {100 * trials[0].counts.rate:.2f} % before"
        )
        if best is not closed:
            summary += f"; spells OOV words ({100 * dev.errors[closed].total.rate:.2f} % without)"
        if count := len(self.scoring.left_out):
            summary += f"; {count} of the errors are words that cutting did not find"
        errors = dev.errors[best]
        return Outcome(summary if self.tunes else "", (), errors.total, errors.characters)


class _Setting(NamedTuple):
    """The scales of one trial, and what it costs to spell an OOV word, if that is allowed."""

    scales: Scales
    beam: Beam
    oov_cost: float | None


def _is_better(new: WordErrors, old: WordErrors) -> bool:
    return new.total.errors < old.total.errors and new.characters.errors < old.characters.errors


def _write_trials(path: Path, trials: Sequence[Trial]) -> None:
    names = list(dict.fromkeys(name for trial in trials for name in trial.scales))
    rows = [[*names, "errors"]]
    rows += [[*(str(t.scales.get(n, "")) for n in names), str(t.counts.errors)] for t in trials]
    write_file(path, "".join("\t".join(row) + "\n" for row in rows).encode())


class TrialDecoders:
    """Makes the decoders of a model that is no system yet. `speller` is None if it cannot spell."""

    def __init__(
        self,
        model: AcousticModel,
        topology: type[Topology],
        files: TunedSearch,
        compiled: Path,
        columns: Sequence[int] | None = None,
    ) -> None:
        self._network = stored_network(files.lexicon, files.lm, compiled)
        self._decoder = partial(Decoder, model, topology=topology, columns=columns)
        self._files = files
        self._marks_word_ends = topology.marks_word_ends

    @cached_property
    def speller(self) -> OovSpeller | None:
        lexicon = read_lexicon(self._files.lexicon) if self._marks_word_ends else None
        return OovSpeller(lexicon) if lexicon and is_spelt_by_letters(lexicon) else None

    def at(self, scales: Scales, beam: Beam, oov_cost: float | None) -> Decoder:
        decoder = partial(self._decoder, scales=scales, beam=beam)
        if oov_cost is None or self.speller is None:
            return decoder(BeamSearch(self._network))
        search = BeamSearch(self._network, self.speller.network(self._network, scales, oov_cost))
        return decoder(OpenVocabularySearch(search, self.speller))


class _ScoredSet:
    """The dev set's log posteriors in a cache, and the `errors` at each setting that was tried."""

    def __init__(
        self,
        stage: DevStage,
        model: AcousticModel,
        decoders: TrialDecoders,
        space: Workspace,
        trials: int,
    ) -> None:
        speech = stage.speech
        self._topology = stage.labelling.kind
        self._decoders = decoders
        self._transcripts = speech.transcripts
        self._scoring = stage.scoring
        self._space = space
        self._decodings = 0
        self._expected = trials * len(speech.transcripts)
        self.errors: dict[_Setting, WordErrors] = {}
        self._frames = {}
        bands = Archive(speech.features.cache)
        inputs = Archive(speech.inputs.cache)
        with new_archive(space.folder / _POSTERIORS) as cache:
            for name in speech.transcripts:
                write_features(cache, name, model.log_posteriors(read_features(inputs, name)[0]))
                features = read_features(bands, name)[0]
                self._frames[name] = len(features) if features.any() else 0
        self._scores = Archive(space.folder / _POSTERIORS)

    def setting(self, values: Mapping[str, float], beam: Beam | None = None) -> _Setting:
        scales = Scales(**{name: value for name, value in values.items() if name != _OOV_COST})
        beam = beam or self._topology.default_beam(scales.lm)
        return _Setting(scales, beam, values.get(_OOV_COST))

    def count_errors(
        self, settings: Sequence[Mapping[str, float]], beam: Beam | None = None
    ) -> list[ErrorCounts]:
        tried = [self.setting(values, beam) for values in settings]
        with ThreadPoolExecutor(self._space.jobs) as pool:
            for setting in tried:
                pairs = []
                found = pool.map(self._decoding(setting, with_margins=False), self._frames)
                for name, words in zip(self._frames, found, strict=True):
                    pairs.append((self._transcripts[name], [word.text for word in words]))
                    self._decodings += 1
                    self._space.show(min(self._decodings / self._expected, 0.99))
                self.errors[setting] = self._scoring.errors(pairs)
        return [self.errors[setting].total for setting in tried]

    def confidence_weights(self, setting: _Setting) -> tuple[float, ...]:
        with ThreadPoolExecutor(self._space.jobs) as pool:
            found = list(pool.map(self._decoding(setting, with_margins=True), self._frames))
        right = []
        for name, words in zip(self._frames, found, strict=True):
            right += are_right(self._transcripts[name], [word.text for word in words])
        return fitted_weights([word.evidence for words in found for word in words], right)

    def _decoding(self, setting: _Setting, with_margins: bool) -> Callable[[str], list[FoundWord]]:
        decoder = self._decoders.at(*setting)

        def decode(name: str) -> list[FoundWord]:
            frames = self._frames[name]
            scores = read_features(self._scores, name)[0][:frames]
            return decoder.decode(scores, frames, 1, with_margins)[0].words

        return decode
