"""Audio without transcripts: its segments, and the stage in which a model labels them."""

import json
import os
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sprint_bridge.nn.io.archive import Archive
from sprint_bridge.nn.io.flow_cache import read_features
from sprint_bridge.speech.audio.chunks import chunks
from sprint_bridge.speech.building.data_sets import DataSet
from sprint_bridge.speech.building.decoding import TrialDecoders
from sprint_bridge.speech.building.results import (
    Features,
    Labelling,
    ModelLabelled,
    TrainedModel,
    TunedSearch,
)
from sprint_bridge.speech.building.stage import Outcome, Stage, Workspace
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.search.confidence import confidence
from sprint_bridge.speech.search.config import SearchConfig
from sprint_bridge.speech.search.decoder import FoundWord
from sprint_bridge.speech.search.scales import ScaleShift
from sprint_bridge.speech.search.system_words import SystemWords
from sprint_bridge.speech.system.new_words import pronounced
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import DataError

KEPT_SHARE = 2 / 3  # of the segments with words: the more confident ones
_TRANSCRIPTS = "model-labelled.tsv"
_MAX_SECONDS = 30
_CHUNK_SECONDS = 5
_MIN_SECONDS = 0.5


def untranscribed_segments(audio: DataSet, transcribed: Sequence[Utterance]) -> DataSet:
    """Cuts long recordings at pauses. It leaves out what the training or the dev set has."""
    taken = defaultdict(list)
    for one in transcribed:
        taken[os.path.realpath(one.audio)].append(one)
    segments = [
        segment
        for whole in audio.utterances
        for segment in _pieces(whole)
        if segment.seconds >= _MIN_SECONDS
        and not any(_overlap(segment, other) for other in taken[os.path.realpath(whole.audio)])
    ]
    if not segments:
        raise DataError("All audio of --untranscribed has a transcript already. Leave it out.")
    return audio.narrowed([(segment, []) for segment in segments])


def _pieces(whole: Utterance) -> Iterator[Utterance]:
    if whole.seconds <= _MAX_SECONDS:
        yield whole
        return
    for chunk in chunks(whole.blocks(), whole.rate, _CHUNK_SECONDS):
        start, end = (min(whole.start + time, whole.end) for time in (chunk.start, chunk.end))
        yield replace(whole, name=f"{whole.name}-{start:.2f}", start=start, end=end)


def _overlap(first: Utterance, second: Utterance) -> bool:
    is_other_track = None not in (first.track, second.track) and first.track != second.track
    return not is_other_track and first.start < second.end and second.start < first.end


@dataclass(frozen=True)
class LabellingStage(Stage[ModelLabelled]):
    """Recognises each segment, and keeps those with the highest mean confidence for training."""

    model: TrainedModel
    search: TunedSearch
    labelling: Labelling
    words: Path
    features: Features
    utterances: Mapping[str, Utterance] = field(compare=False)

    @property
    def kind(self) -> str:
        return "search"

    def result(self, folder: Path) -> ModelLabelled:
        return ModelLabelled(
            self.features, folder / "labels.json", KEPT_SHARE * self.features.hours
        )

    def cost(self) -> float:
        return 5 + 50 * self.features.hours

    def make(self, space: Workspace) -> Outcome:
        weights = self.search.choices().confidence
        found = {name: words for name, words in self._recognised(space) if words}
        confidences = {
            name: statistics.mean(confidence(word.evidence, weights) for word in words)
            for name, words in found.items()
        }
        ranked = sorted(found, key=confidences.__getitem__, reverse=True)
        texts = {name: [word.text for word in found[name]] for name in ranked}
        spellings = self._spellings({word for words in texts.values() for word in words})
        labels = {
            name: [spellings[word] for word in texts[name]]
            for name in ranked[: round(KEPT_SHARE * len(ranked))]
            if all(map(spellings.get, texts[name]))
        }
        write_file(self.result(space.folder).labels, json.dumps(labels).encode())
        rows = ["audio\tstart\tend\tconfidence\ttrained on\tmodel-labelled text\n"]
        for name in found:
            one, is_kept = self.utterances[name], "yes" if name in labels else "no"
            place = f"{' '.join(one.audio.split())}\t{one.start:.2f}\t{one.end:.2f}"
            rows.append(f"{place}\t{confidences[name]:.2f}\t{is_kept}\t{' '.join(texts[name])}\n")
        write_file(space.folder / _TRANSCRIPTS, "".join(rows).encode(errors="replace"))
        minutes = sum(self.utterances[name].seconds for name in labels) / 60
        return Outcome(f"{minutes:.0f} of {60 * self.features.hours:.0f} min kept, model-labelled")

    def _recognised(self, space: Workspace) -> Iterator[tuple[str, list[FoundWord]]]:
        model = self.model.open()
        config = SearchConfig.read(self.search.config)
        decoders = TrialDecoders(model, self.labelling.kind, self.search, space.compiled)
        choices = self.search.choices()
        scales = ScaleShift(*choices.spelling_shift).applied(config.scales)
        decoder = decoders.at(scales, config.beam, choices.oov_cost)
        inputs = Archive(self.features.cache)
        for done, name in enumerate(self.utterances, 1):
            scores = model.log_posteriors(read_features(inputs, name)[0])
            yield name, decoder.decode(scores, len(scores))[0].words
            space.show(done / len(self.utterances))

    def _spellings(self, words: set[str]) -> dict[str, list[tuple[int, ...]]]:
        """Returns each word's classes, also for those that the search has spelt."""
        known, topology = SystemWords.read(self.words), self.labelling.topology()
        known = known.adding(pronounced(words - known.lexicon.words.keys(), known, None))
        lexicon = known.in_symbols(words & known.lexicon.words.keys())
        return {word: list(map(topology.classes, own)) for word, own in lexicon.words.items()}
