"""The stage that cuts long recordings and their transcripts into segments, at pauses."""

import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from sprint_bridge.nn.io.system_files import SystemFolder
from sprint_bridge.nn.pretrained.files import DownloadError
from sprint_bridge.speech.building.data_sets import DataSet
from sprint_bridge.speech.building.plan import Plan
from sprint_bridge.speech.building.stage import Outcome, Stage, Workspace
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.language.normaliser import TextNormaliser
from sprint_bridge.speech.language.punctuation import PUNCTUATION
from sprint_bridge.speech.recognition.word_finder import Span, WordFinder
from sprint_bridge.speech.system.importing import import_model
from sprint_bridge.speech.system.system import System
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import DataError, some_of

# Start and end in seconds, the first word, and the one after the last.
Cut: TypeAlias = tuple[float, float, int, int]

CUTTING_MODEL = "facebook/wav2vec2-base-960h"
_LONG_SECONDS = 60
# A segment ends at the first pause that is long enough for its length so far.
_PAUSE_AFTER_SECONDS = ((2.0, 0), (0.5, 8), (0.15, 15), (0.0, 25))
_MARGIN_SECONDS = 1.0  # so that the model hears the breaths and noises of pauses too
_GAP_MARGIN_SECONDS = 0.2  # beside speech that is left out
_MIN_SEGMENT_SECONDS = 0.2
_MIN_FOUND_SHARE = 0.5  # of a recording's words
_USUAL_FOUND_SHARE = 0.95


class ScriptWord(NamedTuple):
    """A word of a long transcript, with all that decides where to cut."""

    word: str
    speaker: str | None
    ends_phrase: bool
    is_kept: bool


def cut_long(
    sets: Sequence[DataSet],
    normaliser: TextNormaliser,
    plan: Plan,
    system: Path | None,
    language: str | None,
) -> list[DataSet]:
    """Runs at once, since all other stages need the segments. `system` is the one to cut with."""
    long, scripts = {}, {}
    for data_set in sets:
        for whole, words in data_set.pairs:
            if whole.seconds > _LONG_SECONDS and words:
                long[key := f"{data_set.name}/{whole.name}"] = whole
                scripts[key] = _script(whole, normaliser, is_trained_on=data_set.name == "train")
    if not long:
        return list(sets)
    stage = CuttingStage(
        recordings=long,
        audio_digests=[data_set.audio_digest for data_set in sets],
        scripts=scripts,
        system=system,
        model=system and SystemFolder.open(system).model,
        language=language,
    )
    result = plan.add("cutting", stage)
    plan.run()
    cuts = json.loads(result.read_bytes())

    def segments(data_set: DataSet) -> Iterator[tuple[Utterance, list[str]]]:
        for whole, words in data_set.pairs:
            if (key := f"{data_set.name}/{whole.name}") not in cuts:
                yield whole, words
            for start, end, first, last in cuts.get(key, ()):
                script = scripts[key][first:last]
                part = replace(whole, name=f"{whole.name}@{start:.2f}", start=start, end=end)
                yield replace(part, speaker=script[0].speaker, turns=()), [w.word for w in script]

    found = [data_set.narrowed(list(segments(data_set))) for data_set in sets]
    for before, after in zip(sets, found, strict=True):
        if not after.utterances:
            raise DataError(
                f"The transcripts' words were not found in "
                f"{some_of(one.audio for one in before.utterances)}. Check that each belongs to "
                "its recording, or give --cut-with a system for this language."
            )
    return found


def _script(whole: Utterance, normaliser: TextNormaliser, is_trained_on: bool) -> list[ScriptWord]:
    """A dev set's OOV words stay in their sentences, which are recognised best as a whole."""
    script = []
    for speaker, text in whole.spoken_turns:
        for words in map(normaliser.read, text.split("\n")):
            for place, word in enumerate(words, 1):
                ends_phrase = place == len(words) or word.written[-1] in PUNCTUATION
                is_kept = bool(word.candidates) or not is_trained_on
                script.append(ScriptWord(word.word, speaker, ends_phrase, is_kept))
    return script


@dataclass(frozen=True)
class CuttingStage(Stage[Path]):
    """Writes cuts.json. It leaves out speech without its words, and words without their speech."""

    recordings: dict[str, Utterance] = field(compare=False)  # so that a corpus can be moved
    audio_digests: Sequence[str]
    scripts: dict[str, list[ScriptWord]]
    system: Path | None = field(compare=False)
    model: Path | None  # of that system
    language: str | None

    version = 4

    def result(self, folder: Path) -> Path:
        return folder / "cuts.json"

    def cost(self) -> float:
        return 15 + sum(one.seconds for one in self.recordings.values()) / 20

    def make(self, space: Workspace) -> Outcome:
        system = System.open(self.system) if self.system else _english(space.folder / "model")
        finder = WordFinder(system, self.language)
        cuts: dict[str, list[Cut]] = {}
        warnings = []
        for name, whole in self.recordings.items():
            script = self.scripts[name]
            spans = finder.spans(whole, [w.word for w in script], [w.ends_phrase for w in script])
            cuts[name] = list(_cuts(spans, script, whole))
            share = _words_in(cuts[name]) / len(script)
            # By chance, a wrong transcript matches many words and pairs of a small vocabulary.
            in_threes = sum(a.word + 2 == c.word for a, c in zip(spans, spans[2:], strict=False))
            if min(share, (in_threes + 2) / len(script)) < _MIN_FOUND_SHARE:
                cuts[name] = []
                warnings.append(f"{whole.name} is left out, as its transcript does not fit it.")
            elif share < _USUAL_FOUND_SHARE:
                warnings.append(f"Only {100 * share:.0f} % of {whole.name}'s words were found.")
            space.show(len(cuts) / len(self.recordings))
        write_file(self.result(space.folder), json.dumps(cuts).encode())
        share = sum(map(_words_in, cuts.values())) / sum(map(len, self.scripts.values()))
        summary = f"{sum(map(len, cuts.values()))} segments from {len(cuts)} long recordings"
        return Outcome(f"{summary}, with {100 * share:.1f} % of their words", warnings)


def _english(folder: Path) -> System:
    shutil.rmtree(folder, ignore_errors=True)  # of a killed run
    try:
        import_model(CUTTING_MODEL, folder)
        return System.open(folder)
    except DownloadError as error:
        raise DataError(
            f"{error} It is needed to cut long recordings. Give --cut-with a system, such as "
            "one that `import` has made of a copy of that model."
        ) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _words_in(cuts: Sequence[Cut]) -> int:
    return sum(last - first for _, _, first, last in cuts)


def _cuts(spans: Sequence[Span], script: Sequence[ScriptWord], whole: Utterance) -> Iterator[Cut]:
    """A word that cannot be trained on gets a segment of its own, so that it costs no others."""
    edges = [Span(-1, whole.start, whole.start, follows_gap=False), *spans]
    edges.append(Span(len(script), whole.end, whole.end, follows_gap=True))
    first = 1
    for index in range(1, len(edges) - 1):
        span, following = edges[index : index + 2]
        pause = following.start - span.end
        seconds = span.end - edges[first].start
        is_pause = any(pause >= least and seconds >= after for least, after in _PAUSE_AFTER_SECONDS)
        if not is_pause and _goes_on(span, following, script):
            continue
        start = edges[first].start - _margin(edges[first - 1], edges[first])
        end = span.end + _margin(span, following)
        if end - start >= _MIN_SEGMENT_SECONDS:
            yield round(start, 3), round(end, 3), edges[first].word, span.word + 1
        first = index + 1


def _goes_on(span: Span, following: Span, script: Sequence[ScriptWord]) -> bool:
    """Whether one speaker says two words in a row, which are both kept."""
    pair = script[span.word : span.word + 2]
    return (
        len(pair) == 2
        and not following.follows_gap
        and following.word == span.word + 1
        and pair[0].speaker == pair[1].speaker
        and all(word.is_kept for word in pair)
    )


def _margin(before: Span, after: Span) -> float:
    most = _GAP_MARGIN_SECONDS if after.follows_gap else _MARGIN_SECONDS
    return min((after.start - before.end) / 2, most)
