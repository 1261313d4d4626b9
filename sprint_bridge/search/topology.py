"""How the words of a lexicon are spelt in a network's classes."""

import functools
from collections.abc import Sequence
from pathlib import Path

from sprint_bridge.formats.cart import EDGE, Node, PhoneState, read_cart
from sprint_bridge.language.lexicon import BLANK, SILENCE, Lexicon, bliss_lexicon
from sprint_bridge.search.state_tying import monophone_tree, phone_states
from sprint_bridge.search.transcript_graph import (
    PAUSE,
    Place,
    TranscriptGraph,
    ctc_graph,
    hmm_graph,
)


class CtcTopology:
    """The lexicon's inventory is the network's classes."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._indices = {label: index for index, label in enumerate(lexicon.inventory)}
        self.labels = lexicon.inventory
        self.blank: int | None = self._indices[lexicon.special_phonemes["blank"]]

    def graph(self, words: Sequence[str]) -> TranscriptGraph:
        spelt = [
            [[self._indices[label] for label in labels] for labels in self._lexicon.words[word]]
            for word in words
        ]
        return ctc_graph(spelt, self._indices[self._lexicon.special_phonemes["blank"]])

    def search_lexicon(self) -> bytes:
        pause = (BLANK, self._lexicon.special_phonemes["blank"])
        return bliss_lexicon(self.labels, self._lexicon.words, self._lexicon.tokens, pause)


class HmmTopology:
    """Three states a phone and one for silence, which `tree` ties; by default as monophones."""

    blank: int | None = None

    def __init__(self, lexicon: Lexicon, tree: Node | None = None) -> None:
        self._lexicon = lexicon
        self.silence = PhoneState(EDGE, lexicon.special_phonemes["silence"], EDGE, 0)
        self.tree = tree or monophone_tree(lexicon.inventory, self.silence.phone)
        self.labels = [str(label) for label in range(len(self.tree.leaves()))]
        self.classify = functools.cache(self.tree.classify)

    @property
    def phones(self) -> list[str]:
        return self._lexicon.inventory

    def states(self) -> list[PhoneState]:
        """Returns all that the lexicon has, in the order in which RASR numbers them."""
        spoken = (phones for word in self._lexicon.words.values() for phones in word)
        return [self.silence, *dict.fromkeys(s for phones in spoken for s in phone_states(phones))]

    def graph(self, words: Sequence[str]) -> TranscriptGraph:
        return hmm_graph([self._classes_of(word) for word in words], self.classify(self.silence))

    def states_at(self, places: Sequence[Place], words: Sequence[str]) -> list[PhoneState]:
        """Returns the state at each of the places in the graph of these words."""
        states = [list(map(phone_states, self._lexicon.words[word])) for word in words]
        return [
            self.silence if at == PAUSE else states[at.word][at.pronunciation][at.position]
            for at in places
        ]

    def search_lexicon(self) -> bytes:
        """Returns a lexicon whose phonemes are the classes, so that a search needs no tree."""
        words = {
            word: [tuple(map(str, classes)) for classes in dict.fromkeys(self._classes_of(word))]
            for word in self._lexicon.words
        }
        pause = (SILENCE, str(self.classify(self.silence)))
        return bliss_lexicon(self.labels, words, self._lexicon.tokens, pause)

    def _classes_of(self, word: str) -> list[tuple[int, ...]]:
        spoken = self._lexicon.words[word]
        return [tuple(map(self.classify, phone_states(phones))) for phones in spoken]


def topology_of(lexicon: Lexicon, cart: Path | None) -> HmmTopology | CtcTopology:
    if "blank" in lexicon.special_phonemes:
        return CtcTopology(lexicon)
    return HmmTopology(lexicon, read_cart(cart) if cart else None)
