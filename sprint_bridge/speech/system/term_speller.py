"""Turns a user's hot words or phrases into a system's words, spelt in its model's classes."""

from collections.abc import Sequence
from functools import cached_property

from sprint_bridge.nn.data.markers import is_marker, without_markers
from sprint_bridge.speech.language.lexicon import Lexicon, Pronunciations
from sprint_bridge.speech.language.normaliser import TextNormaliser
from sprint_bridge.speech.language.spelling import Spellings
from sprint_bridge.speech.search.term_network import Sounds, Spoken, Term
from sprint_bridge.speech.search.topology import Topology
from sprint_bridge.speech.system.new_words import pronounced
from sprint_bridge.speech.system.system import System
from sprint_bridge.util.errors import MAX_NAMED_WORDS, DataError, some_of
from sprint_bridge.util.garbage import without_collecting


class TermSpeller:
    """It reads the system's lexicon and G2P model when it first needs them."""

    def __init__(self, system: System) -> None:
        self._system = system

    def spelt(self, texts: Sequence[str]) -> tuple[list[Term], Sounds]:
        """Returns each text's words. Markers, such as Vosk's `[unk]`, are left out."""
        read = [[w for w in self._normaliser.read(text) if not is_marker(w.word)] for text in texts]
        guessed = self._guessed([w.spelling for words in read for w in words if not w.candidates])
        new = Spellings(guessed)
        spoken: dict[str, Spoken] = {}
        terms = []
        for words in read:
            term = []
            for word in words:
                entry = next(iter(word.candidates or new.candidates(word.spelling)), word.spelling)
                name = self._as_letters(word.spelling) or entry
                if name not in spoken:
                    spoken[name] = self._classes(entry, guessed)
                term.append(name)
            terms.append(tuple(term))
        if lost := [word for word, pronunciations in spoken.items() if not pronunciations]:
            raise DataError(
                f"The system has no pronunciation for {some_of(lost, MAX_NAMED_WORDS)}. Write "
                "numbers out, or add the word by `update --lexicon`."
            )
        return list(filter(None, dict.fromkeys(terms))), self._sounds(spoken, self._topology)

    def searched(self) -> Sounds:
        """Returns the words of the system's own search. It is for a small vocabulary."""
        words = self._search_lexicon.words
        return self._sounds({word: self._searched_classes(word) for word in words})

    @cached_property
    def _normaliser(self) -> TextNormaliser:
        with without_collecting():  # That takes two thirds of the time for a large lexicon.
            self._system.normaliser.read("word")  # It indexes its words on first use.
            return self._system.normaliser

    @property
    def _search_lexicon(self) -> Lexicon:
        return self._system.language_model.search_lexicon.read()

    @cached_property
    def _search_classes(self) -> dict[str, int]:
        return {symbol: number for number, symbol in enumerate(self._search_lexicon.inventory)}

    @cached_property
    def _topology(self) -> Topology | None:
        """None for a system of release 0.2.0, which has only its search's lexicon."""
        words, tree = self._system.lexicon.words, self._system.lexicon.tree
        if words is None:
            return None
        return self._system.topology(words.read().in_symbols(()), tree.read() if tree else None)

    def _guessed(self, spellings: Sequence[str]) -> Pronunciations:
        words, g2p = self._system.lexicon.words, self._system.lexicon.g2p
        if not (words and spellings):
            return {}
        return pronounced(spellings, words.read(), g2p.read() if g2p else None)

    def _classes(self, word: str, guessed: Pronunciations) -> Spoken:
        if not (self._topology and self._system.lexicon.words):
            return self._searched_classes(word)
        known = self._system.lexicon.words.read()
        sayable = filter(known.can_say, guessed.get(word) or known.lexicon.words.get(word, ()))
        return list(dict.fromkeys(self._topology.classes(known.symbols(one)) for one in sayable))

    def _searched_classes(self, word: str) -> Spoken:
        spoken = self._search_lexicon.words.get(word, ())
        return [tuple(map(self._search_classes.__getitem__, symbols)) for symbols in spoken]

    def _as_letters(self, spelling: str) -> str:
        """A system that spells freely writes a word in the letter case of all its others."""
        if not self._system.description.spells_freely:
            return ""
        letters = "".join(without_markers(self._system.language_model.network.words))
        if letters.isupper():
            return spelling.upper()
        return spelling.lower() if letters.islower() else spelling

    def _sounds(self, words: dict[str, Spoken], topology: Topology | None = None) -> Sounds:
        """It asks whichever of the two lexicons is read already, as both may be large."""
        system = self._system
        if topology:
            pause = topology.pause
        else:
            kind = "blank" if system.topology.has_blank else "silence"
            pause = self._search_classes[self._search_lexicon.special_phonemes[kind]]
        classes = system.language_model.network.classes
        separator = system.description.separator
        return Sounds(words, classes, pause, system.topology.has_blank, separator)
