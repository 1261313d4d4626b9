"""Finds where the words of a long recording are, exactly enough to cut it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sprint_bridge.speech.audio.chunks import ChunkClock
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.language.letter_to_sound import romanised
from sprint_bridge.speech.language.numbers import has_digits
from sprint_bridge.speech.recognition.aligner import Aligner
from sprint_bridge.speech.search.rough_alignment import find_words
from sprint_bridge.speech.system.system import System

_MIN_CHUNK_SECONDS = 8  # A model of letters gains by context.


class Span(NamedTuple):
    """A word's index and its times in seconds.

    Args:
        follows_gap: whether words or speech are left out before it.
    """

    word: int
    start: float
    end: float
    follows_gap: bool


class WordFinder:
    """Takes any system. One of letters may be of another language, as words are romanised."""

    def __init__(self, system: System, language: str | None) -> None:
        self._aligner = Aligner(system, language)
        words = system.lexicon.words
        self._blank = system.model.blank if words and words.read().by_letters else None

    def spans(
        self, utterance: Utterance, words: Sequence[str], ends_phrase: Sequence[bool]
    ) -> list[Span]:
        if self._blank is None:
            return list(self._aligned(utterance, words))
        reader = self._aligner.reader
        latin = reader.whole_words(["" if has_digits(word) else romanised(word) for word in words])
        pairs = zip(reader.whole_words(words), latin, strict=True)
        labels = [next(iter(own.classes or other.classes), ()) for own, other in pairs]
        used = sorted({self._blank, *(label for word in labels for label in word)})
        clock = ChunkClock(utterance.start, utterance.end, self._aligner.frame_seconds)
        blocks = [np.zeros((0, len(used)), np.float32)]
        for scored in self._aligner.scored(utterance, clock, _MIN_CHUNK_SECONDS, lambda _: None):
            costs = scored.recognition_costs
            blocks.append((costs - costs.min(axis=1, keepdims=True))[:, used])
        columns = {label: column for column, label in enumerate(used)}
        spelt = [[columns[label] for label in word] for word in labels]
        found = find_words(spelt, ends_phrase, np.concatenate(blocks), columns[self._blank])
        return [Span(one.word, *clock.span(one.start, one.end), one.follows_gap) for one in found]

    def _aligned(self, utterance: Utterance, words: Sequence[str]) -> Iterator[Span]:
        read = self._aligner.reader.whole_words(words)
        index = 0
        follows_gap = False
        for word in self._aligner.align_words(utterance, read, lambda _: None).words:
            is_found = word.status not in ("not said", "not in transcript")
            if is_found:
                yield Span(index, word.start, word.end, follows_gap)
            follows_gap = not is_found
            index += word.status != "not in transcript"
