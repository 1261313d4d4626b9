"""The stage that writes a task as RASR's corpora, lexicons and language model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from sprint_bridge.corpus.bliss import CorpusSegment, escaped, write_corpus
from sprint_bridge.corpus.utterances import Utterance
from sprint_bridge.errors import some_of
from sprint_bridge.formats.atomic import write_file
from sprint_bridge.formats.system import LEXICON, LM
from sprint_bridge.language.arpa import write_arpa
from sprint_bridge.language.lexicon import BLANK, SILENCE, bliss_lexicon
from sprint_bridge.language.spelling import without_markers
from sprint_bridge.recipe.results import DataFiles
from sprint_bridge.recipe.stage import Outcome, Stage, Workspace
from sprint_bridge.recipe.task import Task

# The last phoneme of a lexicon. No user's can be the same, as brackets in those are escaped.
_SILENCE_PHONEME = "[silence]"
_BLANK_PHONEME = "[blank]"
_WORD_END = "#"


@dataclass(frozen=True)
class DataStage(Stage[DataFiles]):
    """`lm_file` is the one that the task's language model was read from."""

    task: Task
    lm_file: Path | None
    is_ctc: bool

    def result(self, folder: Path) -> DataFiles:
        return DataFiles(folder / "train.lexicon.xml", folder / LEXICON, folder / LM)

    def cost(self) -> float:
        return 1

    def make(self, space: Workspace) -> Outcome:
        task = self.task
        result = self.result(space.folder)
        for part in (task.train, task.dev):
            segments = list(map(_segment, part.segment_names, part.utterances))
            write_corpus(space.folder / f"{part.name}.corpus.xml", segments)
        write_arpa(result.lm, task.lm)
        warnings = task.guesses.write(space.folder) if task.guesses else []
        words = {
            word: [_symbols(spoken, self.is_ctc) for spoken in pronunciations]
            for word, pronunciations in task.words.items()
        }
        # Training gets only its own words, so that a new word repeats no training.
        trained = {word: words[word] for word in sorted(set(chain(*task.train.transcripts)))}
        known = {symbol for all_of in trained.values() for one in all_of for symbol in one}
        searched = {word: list(filter(known.issuperset, words[word])) for word in task.tokens}
        unheard = without_markers(word for word, spoken in searched.items() if not spoken)
        searched = {word: spoken for word, spoken in searched.items() if spoken}
        pause = (BLANK, _BLANK_PHONEME) if self.is_ctc else (SILENCE, _SILENCE_PHONEME)
        inventory = [*sorted(known), pause[1]]
        lexicons = {result.train_lexicon: (trained, {}), result.lexicon: (searched, task.tokens)}
        for path, (listed, tokens) in lexicons.items():
            write_file(path, bliss_lexicon(inventory, listed, tokens, pause, not self.is_ctc))
        if unheard:
            listed_words = some_of(unheard)
            warnings += [
                f"Never recognised, as training lacks one of their sounds: {listed_words}."
            ]
        summary = f"{len(searched):,} words, a language model of order {task.lm.order}"
        return Outcome(summary, warnings)


def _symbols(phonemes: Sequence[str], is_ctc: bool) -> tuple[str, ...]:
    """CTC has labels of their own for word ends, which tell `a n` from `an`."""
    *first, last = (escaped(phoneme, r"#{}+@/\[\],\"'\\") for phoneme in phonemes)
    return (*first, last + _WORD_END if is_ctc else last)


def _segment(name: str, utterance: Utterance) -> CorpusSegment:
    """Bliss cannot mix tracks, so RASR takes the first where we take their mean."""
    return CorpusSegment(
        name=name,
        audio=os.path.abspath(utterance.audio),
        start=utterance.start,
        end=utterance.end,
        track=utterance.track or 0,
        orthography=utterance.text,
        speaker=utterance.speaker,
    )
