"""Writes a task as RASR's corpora, lexicons and language model, into the folder `data`."""

import os
from collections.abc import Sequence
from pathlib import Path

from sprint_bridge.corpus.bliss import CorpusSegment, escaped, write_corpus
from sprint_bridge.corpus.utterances import Utterance
from sprint_bridge.errors import some_of
from sprint_bridge.formats.atomic import write_file
from sprint_bridge.language.arpa import write_arpa
from sprint_bridge.language.lexicon import BLANK, SILENCE, bliss_lexicon
from sprint_bridge.language.spelling import without_markers
from sprint_bridge.log import log
from sprint_bridge.recipe.task import Task

SPEEDS = {"train": (0.9, 1.0, 1.1), "dev": (1.0,)}
# The last phoneme of a lexicon. No user's can be the same, as brackets in those are escaped.
SILENCE_PHONEME = "[silence]"
_BLANK_PHONEME = "[blank]"
_WORD_END = "#"


def write_data_files(folder: Path, task: Task, is_ctc: bool) -> list[str]:
    """Returns the phonemes or labels, in the order of the lexicons."""
    for part in (task.train, task.dev):
        segments = list(map(_segment, part.segment_names, part.utterances))
        write_corpus(folder / f"{part.name}.corpus.xml", segments)
    write_arpa(folder / "lm.arpa", task.lm)
    words = {
        word: [_symbols(spoken, is_ctc) for spoken in pronunciations]
        for word, pronunciations in task.words.items()
    }
    # Training gets only its own words, so that a new word repeats no training.
    trained = {word: words[word] for word in sorted(task.training_words)}
    inventory = sorted({symbol for all_of in trained.values() for one in all_of for symbol in one})
    known = set(inventory)
    searched = {
        word: [spoken for spoken in words[word] if known.issuperset(spoken)] for word in task.tokens
    }
    if unheard := without_markers(word for word, spoken in searched.items() if not spoken):
        log.warning(
            "Never recognised, as training lacks one of their sounds: %s.", some_of(unheard)
        )
    searched = {word: spoken for word, spoken in searched.items() if spoken}
    pause = (BLANK, _BLANK_PHONEME) if is_ctc else (SILENCE, SILENCE_PHONEME)
    inventory.append(pause[1])
    lexicons = {"train.lexicon.xml": (trained, {}), "lexicon.xml": (searched, task.tokens)}
    for name, (listed, tokens) in lexicons.items():
        write_file(folder / name, bliss_lexicon(inventory, listed, tokens, pause, not is_ctc))
    return inventory


def audio_name(index: int, speed: float) -> str:
    return f"{index // 1000}/{index}-{speed}.wav"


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
