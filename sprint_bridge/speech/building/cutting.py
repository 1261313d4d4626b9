"""The stage that cuts long recordings and their transcripts into segments, at pauses."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import numpy as np

from sprint_bridge.nn.frontends.log_mel import LogMel, cepstra
from sprint_bridge.speech.audio.chunks import ChunkClock, chunks
from sprint_bridge.speech.audio.files import resampled
from sprint_bridge.speech.building.data_sets import DataSet
from sprint_bridge.speech.building.plan import Plan
from sprint_bridge.speech.building.stage import Outcome, Stage, Workspace
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.language.lexicon import Lexicon
from sprint_bridge.speech.search.bootstrap import (
    FRAME_SECONDS,
    LEARNT_SECONDS,
    Recording,
    bootstrap,
    contrast,
)
from sprint_bridge.speech.search.tolerant_alignment import Stretch
from sprint_bridge.util.atomic import write_file

# Start and end in seconds, the first word, and the one after the last.
Cut: TypeAlias = tuple[float, float, int, int]

_LONG_SECONDS = 60
_FRONT_END = LogMel(8000, normalised=True)
_FRAMES_JOINED = 3
_MIN_CHUNK_SECONDS = 8
# A segment ends at the first gap that is long enough for its length so far.
_GAP_AFTER_SECONDS = ((1.0, 0), (0.2, 6), (0.05, 15), (0.0, 25))
_MARGIN_SECONDS = 0.3
_MIN_FOUND_SHARE = 0.5  # of a recording's words
_MIN_RECORDING_CONTRAST = 1.15  # The transcript of another recording gets about 1.


def cut_long(sets: Sequence[DataSet], lexicon: Lexicon, plan: Plan) -> list[DataSet]:
    """Runs at once, since all other stages need the segments. What cannot be cut stays whole."""
    if not any(_is_long(*pair) for data_set in sets for pair in data_set.pairs):
        return list(sets)
    spoken = dict.fromkeys(word for data_set in sets for word in chain(*data_set.transcripts))
    contents = [(data_set.audio_digest, data_set.transcripts) for data_set in sets]
    stage = CuttingStage(sets, contents, {word: lexicon.words.get(word, []) for word in spoken})
    result = plan.add("cutting", stage)
    plan.run()
    cuts = json.loads(result.read_bytes())

    def segments(data_set: DataSet) -> Iterator[tuple[Utterance, list[str]]]:
        for whole, words in data_set.pairs:
            if whole.name not in cuts[data_set.name]:
                yield whole, words
            for start, end, first, last in cuts[data_set.name].get(whole.name, ()):
                name = f"{whole.name}@{start:.2f}"
                yield replace(whole, name=name, start=start, end=end), words[first:last]

    return [data_set.narrowed(list(segments(data_set))) for data_set in sets]


def _is_long(utterance: Utterance, words: Sequence[str]) -> bool:
    return utterance.seconds > _LONG_SECONDS and bool(words)


@dataclass(frozen=True)
class CuttingStage(Stage[Path]):
    """Writes cuts.json. It leaves out speech without its words, and words without their speech."""

    sets: Sequence[DataSet] = field(compare=False)  # so that a corpus can be moved
    contents: Sequence[tuple[str, list[list[str]]]]
    pronunciations: Mapping[str, Sequence[tuple[str, ...]]]

    version = 2

    def result(self, folder: Path) -> Path:
        return folder / "cuts.json"

    def cost(self) -> float:
        return 20 + 20 * sum(data_set.hours for data_set in self.sets)

    def make(self, space: Workspace) -> Outcome:
        phonemes = sorted({p for spoken in self.pronunciations.values() for p in chain(*spoken)})
        numbers = {phoneme: number for number, phoneme in enumerate(phonemes, 1)}
        classes = {
            word: [[numbers[phoneme] for phoneme in one] for one in spoken]
            for word, spoken in self.pronunciations.items()
        }
        model = bootstrap(self._to_learn_from(classes), len(phonemes) + 1)
        cuts: dict[str, dict[str, list[Cut]]] = {data_set.name: {} for data_set in self.sets}
        long = [
            (data_set, *pair)
            for data_set in self.sets
            for pair in data_set.pairs
            if _is_long(*pair)
        ]
        warnings = []
        for done, (data_set, utterance, words) in enumerate(long if model else (), 1):
            assert model
            recording, clock = _recording(utterance, words, classes)
            stretches = list(model.align(recording))
            belongs = contrast(model, recording, stretches) > _MIN_RECORDING_CONTRAST
            found = list(_cuts(stretches, clock, utterance)) if belongs else []
            share = sum(last - first for _, _, first, last in found) / len(words)
            if share >= _MIN_FOUND_SHARE:
                cuts[data_set.name][utterance.name] = found
            if share < 0.95:
                warnings.append(f"Only {100 * share:.0f} % of {utterance.name}'s words were found.")
            space.show(done / len(long))
        write_file(self.result(space.folder), json.dumps(cuts).encode())
        count = sum(len(found) for of_set in cuts.values() for found in of_set.values())
        return Outcome(f"{count} segments from {len(long)} long recordings", warnings)

    def _to_learn_from(self, classes: Mapping[str, list[list[int]]]) -> list[Recording]:
        """Short utterances come first, as their ends are the surest."""
        pairs = [pair for data_set in self.sets for pair in data_set.pairs if pair[1]]
        recordings = []
        seconds = 0.0
        for utterance, words in sorted(pairs, key=lambda pair: _is_long(*pair)):
            if seconds < LEARNT_SECONDS:
                recordings.append(_recording(utterance, words, classes)[0])
            seconds += utterance.seconds
        return recordings


def _recording(
    utterance: Utterance, words: Sequence[str], classes: Mapping[str, list[list[int]]]
) -> tuple[Recording, ChunkClock]:
    clock = ChunkClock(utterance.start, utterance.end, FRAME_SECONDS)
    blocks = [cepstra(np.zeros((0, _FRONT_END.bands), np.float32))]
    for chunk in chunks(utterance.blocks(), utterance.rate, _MIN_CHUNK_SECONDS):
        if chunk.is_steady:  # The Gaussians have never heard noise alone.
            continue
        rows = cepstra(_FRONT_END.features(resampled(chunk.samples, chunk.rate, 8000)))
        count = len(rows) // _FRAMES_JOINED
        joined = rows[: count * _FRAMES_JOINED].reshape(count, _FRAMES_JOINED, rows.shape[1])
        blocks.append(joined.mean(axis=1))
        clock.add(chunk, count)
    return Recording(np.concatenate(blocks), [classes[word] for word in words]), clock


def _cuts(stretches: Sequence[Stretch], clock: ChunkClock, whole: Utterance) -> Iterator[Cut]:
    """A word without a pronunciation gets a segment of its own, so that it costs no others."""
    spans = [clock.span(stretch.start, stretch.end) for stretch in stretches]
    edges = [(whole.start, whole.start), *spans, (whole.end, whole.end)]
    first = 0
    for index, stretch in enumerate(stretches):
        gap = edges[index + 2][0] - spans[index][1]
        seconds = spans[index][1] - spans[first][0]
        is_pause = any(gap >= least and seconds >= after for least, after in _GAP_AFTER_SECONDS)
        if not is_pause and _goes_on(stretches[index : index + 2]):
            continue
        if stretch.place.word >= 0:
            start = spans[first][0] - min((spans[first][0] - edges[first][1]) / 2, _MARGIN_SECONDS)
            end = spans[index][1] + min(gap / 2, _MARGIN_SECONDS)
            yield (
                round(start, 3),
                round(end, 3),
                stretches[first].place.word,
                stretch.place.word + 1,
            )
        first = index + 1


def _goes_on(pair: Sequence[Stretch]) -> bool:
    """Whether these are two words that follow each other in the transcript, and have sounds."""
    words = [stretch.place.word for stretch in pair if stretch.place.pronunciation >= 0]
    return len(words) == 2 and words[1] == words[0] + 1
