"""A transcript's words as they are written, with their sounds and classes in a system."""

from collections.abc import Sequence
from dataclasses import dataclass

from sprint_bridge.speech.language.alphabet import SPACE
from sprint_bridge.speech.language.lexicon import Pronunciations
from sprint_bridge.speech.language.normaliser import TextWord
from sprint_bridge.speech.language.spelling import folded
from sprint_bridge.speech.search.system_words import SEPARATOR_SYMBOL
from sprint_bridge.speech.system.new_words import pronounced
from sprint_bridge.speech.system.system import System
from sprint_bridge.util.log import log

_MAX_PRONUNCIATIONS = 8


@dataclass(frozen=True, slots=True)
class TranscriptWord:
    """Each pronunciation as the model's classes, and as phonemes if the system knows those."""

    text: str
    classes: Sequence[tuple[int, ...]]
    phonemes: Sequence[tuple[str, ...]]
    is_guessed: bool


class TranscriptReader:
    """Reads transcripts for one system."""

    def __init__(self, system: System) -> None:
        words, g2p, tree = system.lexicon.words, system.lexicon.g2p, system.lexicon.tree
        self._known = words.read() if words else None
        if self._known:
            self._lexicon = self._known.lexicon
            no_words = self._known.in_symbols([])
            self._topology = system.topology(no_words, tree.read() if tree else None)
            self.pause = self._topology.pause
        else:
            log.warning(
                "%s is of release 0.2.0, and lacks phonemes and a model for aligning. Its "
                "times are rougher, with no phones and no G2P. Run `build` on it again.",
                system.model,
            )
            self._lexicon = system.language_model.search_lexicon.read()
            [pause] = self._lexicon.special_phonemes.values()
            self.pause = self._lexicon.inventory.index(pause)
        self._normaliser = system.normaliser
        self._g2p = g2p.read() if g2p else None

    def monophones(self) -> list[int]:
        return self._topology.monophones()

    def words(self, text: str) -> list[TranscriptWord]:
        written = self._normaliser.read(text)
        oov = (word.spelling for word in written if not word.candidates)
        found = pronounced(oov, self._known, self._g2p) if self._known else {}
        predicted = {folded(word): spoken for word, spoken in found.items()}
        read = {word: self._word(word, predicted) for word in dict.fromkeys(written)}
        return [read[word] for word in written]

    def _word(self, word: TextWord, predicted: Pronunciations) -> TranscriptWord:
        listed = [one for known in word.candidates for one in self._lexicon.words.get(known, ())]
        choices = listed or predicted.get(folded(word.spelling), [])
        sounds = (tuple(sound for sound in one if sound != SPACE) for one in choices)
        spoken = list(dict.fromkeys(sounds))[:_MAX_PRONUNCIATIONS]
        if self._known is None:
            classes = [tuple(map(self._lexicon.inventory.index, one)) for one in spoken]
            return TranscriptWord(word.written, classes, (), is_guessed=False)
        spoken = list(filter(self._known.can_say, spoken))
        symbols = ([s for s in self._known.symbols(one) if s != SEPARATOR_SYMBOL] for one in spoken)
        is_guessed = not self._known.by_letters and not listed
        classes = list(map(self._topology.classes, symbols))
        return TranscriptWord(word.written, classes, spoken, is_guessed)
