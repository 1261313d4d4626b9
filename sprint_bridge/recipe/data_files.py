"""Writes a task as RASR's corpora, lexicons and language model, into the folder `data`."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from sprint_bridge.corpus.utterances import Utterance
from sprint_bridge.errors import some_of
from sprint_bridge.formats.atomic import write_file, written_aside
from sprint_bridge.language.arpa import write_arpa
from sprint_bridge.language.lexicon import BLANK, SILENCE, bliss_lexicon
from sprint_bridge.log import log
from sprint_bridge.recipe.task import Task

SPEEDS = {"train": (0.9, 1.0, 1.1), "dev": (1.0,)}
# The last phoneme of a lexicon. No user's can be the same, as brackets in those are escaped.
SILENCE_PHONEME, _BLANK_PHONEME = "[silence]", "[blank]"
_WORD_END = "#"


def write_data_files(folder: Path, task: Task, is_ctc: bool) -> list[str]:
    """Returns the phonemes or labels, in the order of the lexicons."""
    for name, part in (("train", task.train), ("dev", task.dev)):
        _write_corpus(folder / f"{name}.corpus.xml", name, part.utterances, SPEEDS[name])
    _write_corpus(folder / "train-1.0.corpus.xml", "train", task.train.utterances, (1.0,))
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
    if unheard := [word for word, pronunciations in searched.items() if not pronunciations]:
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
    *first, last = (_escaped(phoneme, r"#{}+@/\[\],\"'\\") for phoneme in phonemes)
    return (*first, last + _WORD_END if is_ctc else last)


def _escaped(name: str, syntax: str) -> str:
    """Writes characters that are syntax to RASR, or that XML cannot hold, as in a URL."""
    return re.sub(rf"[%\s\x00-\x1f{syntax}]", lambda found: f"%{ord(found[0]):02X}", name)


def _write_corpus(
    path: Path, name: str, utterances: Sequence[Utterance], speeds: Sequence[float]
) -> None:
    with written_aside(path) as aside, aside.open("w", encoding="utf-8") as file:
        file.write(f'<?xml version="1.0" encoding="UTF-8"?>\n<corpus name="{name}">\n')
        for speaker in sorted({u.speaker for u in utterances if u.speaker}):
            file.write(f"  <speaker-description name={quoteattr(speaker)}/>\n")
        file.writelines(_recordings(utterances, speeds))
        file.write("</corpus>\n")


def _recordings(utterances: Iterable[Utterance], speeds: Sequence[float]) -> Iterator[str]:
    for index, utterance in enumerate(utterances):
        speaker = f"<speaker name={quoteattr(utterance.speaker)}/>" if utterance.speaker else ""
        for speed in speeds:
            # RASR's parser would turn `&` in an attribute into `&#38;`.
            name = quoteattr(f"{_escaped(utterance.name, '/#&')}-{speed}")
            end = math.ceil(utterance.seconds / speed * 1000 + 1) / 1000
            yield (
                f'  <recording name={name} audio="{audio_name(index, speed)}">'
                f'<segment name="1" start="0" end="{end}">{speaker}'
                f"<orth>{escape(utterance.text)}</orth></segment></recording>\n"
            )
