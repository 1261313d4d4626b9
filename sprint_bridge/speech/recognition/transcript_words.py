"""A transcript's words as they are written, with their sounds and classes in a system."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sprint_bridge.speech.language.alphabet import SPACE
from sprint_bridge.speech.language.lexicon import Pronunciations
from sprint_bridge.speech.language.normaliser import TextWord
from sprint_bridge.speech.language.spelling import folded
from sprint_bridge.speech.search.system_words import SEPARATOR_SYMBOL, SystemWords
from sprint_bridge.speech.search.topology import HmmTopology
from sprint_bridge.speech.system.new_words import pronounced
from sprint_bridge.speech.system.system import System
from sprint_bridge.util.log import log

_MAX_PRONUNCIATIONS = 8


@dataclass(frozen=True, slots=True)
class TranscriptWord:
    """Each pronunciation as the model's classes, and as phonemes if the system knows those.

    `states` has them as the classes of the HMM that places boundaries, if there is one.
    """

    text: str
    classes: Sequence[tuple[int, ...]]
    phonemes: Sequence[tuple[str, ...]]
    is_guessed: bool
    is_joined: bool = False  # to the word before it, without a blank
    states: Sequence[tuple[int, ...]] = ()


class TranscriptReader:
    """Reads transcripts for one system. `language` reads numbers, in place of the system's.

    Attributes:
        pause, boundary_pause: the class between words, for finding them and for their boundaries.
    """

    def __init__(self, system: System, language: str | None = None) -> None:
        words, g2p, tree = system.lexicon.words, system.lexicon.g2p, system.lexicon.tree
        self._known = words.read() if words else None
        self._phones: tuple[SystemWords, HmmTopology] | None = None
        if self._known:
            self._known = replace(self._known, language=language or self._known.language)
            self._lexicon = self._known.lexicon
            no_words = self._known.in_symbols([])
            self._topology = system.topology(no_words, tree.read() if tree else None)
            self.pause = self.boundary_pause = self._topology.pause
            if system.topology.has_blank and system.models.aligning:
                phones = self._known.in_phones()
                self._phones = phones, HmmTopology(phones.in_symbols([]))
                self.boundary_pause = self._phones[1].pause
        else:
            log.warning(
                "%s is of release 0.2.0, and lacks phonemes and a model for aligning. Its "
                "times are rougher, with no phones and no G2P. Run `build` on it again.",
                system.model,
            )
            self._lexicon = system.language_model.search_lexicon.read()
            [pause] = self._lexicon.special_phonemes.values()
            self.pause = self.boundary_pause = self._lexicon.inventory.index(pause)
        self._normaliser = system.normaliser
        self._g2p = g2p.read() if g2p else None
        self._spells_all = bool(self._known and self._known.spelling and not g2p)

    def monophones(self) -> list[int]:
        return self._topology.monophones()

    def words(self, texts: Sequence[str]) -> list[list[TranscriptWord]]:
        parts = list(map(self._normaliser.read, texts))
        written = dict.fromkeys(word for part in parts for word in part)
        oov = (word.spelling for word in written if not word.candidates)
        found = pronounced(oov, self._known, self._g2p) if self._known else {}
        predicted = {folded(word): spoken for word, spoken in found.items()}
        read = {w: replace(self._word(w, predicted), is_joined=w.is_joined) for w in written}
        return [[read[word] for word in part] for part in parts]

    def whole_words(self, spellings: Sequence[str]) -> list[TranscriptWord]:
        """Returns one for each, also where this system would take it for several or for none."""
        distinct = list(dict.fromkeys(spellings))
        whole = {}
        for spelling, parts in zip(distinct, self.words(distinct), strict=True):
            firsts = [part.classes[0] for part in parts if part.classes]
            classes = [sum(firsts, ())] if parts and len(firsts) == len(parts) else []
            states = [sum((part.states[0] for part in parts), ())] if classes else []
            joined = TranscriptWord(spelling, classes, (), is_guessed=False, states=states)
            whole[spelling] = parts[0] if len(parts) == 1 else joined
        return [whole[spelling] for spelling in spellings]

    def _word(self, word: TextWord, predicted: Pronunciations) -> TranscriptWord:
        listed = [one for known in word.candidates for one in self._lexicon.words.get(known, ())]
        choices = listed or predicted.get(folded(word.spelling), [])
        sounds = (tuple(sound for sound in one if sound != SPACE) for one in choices)
        spoken = list(dict.fromkeys(sounds))[:_MAX_PRONUNCIATIONS]
        if self._known is None:
            classes = [tuple(map(self._lexicon.inventory.index, one)) for one in spoken]
            return TranscriptWord(word.written, classes, (), is_guessed=False, states=classes)
        spoken = list(filter(self._known.can_say, spoken))
        symbols = ([s for s in self._known.symbols(one) if s != SEPARATOR_SYMBOL] for one in spoken)
        is_guessed = not (self._known.by_letters or listed or self._spells_all)
        states = classes = list(map(self._topology.classes, symbols))
        if self._phones:
            phones, hmm = self._phones
            states = [hmm.classes(phones.symbols(one)) for one in spoken]
        return TranscriptWord(word.written, classes, spoken, is_guessed, states=states)
