"""How the words of a lexicon are spelt in a network's classes."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path

from sprint_bridge.nn.data.transcript_graph import (
    PAUSE,
    Place,
    TranscriptGraph,
    transcript_graph,
)
from sprint_bridge.nn.io.cart import EDGE, STATES_PER_PHONE, Node, PhoneState, read_cart
from sprint_bridge.speech.language.lexicon import BLANK, SILENCE, Lexicon, bliss_lexicon
from sprint_bridge.speech.search.state_tying import monophone_tree, phone_states


class CtcTopology:
    """The lexicon's inventory is the network's classes."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._indices = {label: index for index, label in enumerate(lexicon.inventory)}
        self.labels = lexicon.inventory
        self.pause = self._indices[lexicon.special_phonemes["blank"]]
        self.blank: int | None = self.pause

    def classes(self, symbols: Sequence[str]) -> tuple[int, ...]:
        return tuple(self._indices[symbol] for symbol in symbols)

    def graph(self, words: Sequence[str]) -> TranscriptGraph:
        spelt = [list(map(self.classes, self._lexicon.words[word])) for word in words]
        return transcript_graph(spelt, self.pause, is_ctc=True)

    def search_lexicon(self) -> bytes:
        pause = (BLANK, self._lexicon.special_phonemes["blank"])
        given = self._lexicon
        return bliss_lexicon(
            self.labels, given.words, given.tokens, pause, evaluation=given.evaluation
        )


class HmmTopology:
    """Three states a phone and one for silence, which `tree` ties; by default as monophones."""

    blank: int | None = None

    def __init__(self, lexicon: Lexicon, tree: Node | None = None) -> None:
        self._lexicon = lexicon
        self.silence = PhoneState(EDGE, lexicon.special_phonemes["silence"], EDGE, 0)
        self.tree = tree or monophone_tree(lexicon.inventory, self.silence.phone)
        self.labels = [str(label) for label in range(len(self.tree.leaves()))]
        self.classify = functools.cache(self.tree.classify)
        self.pause = self.classify(self.silence)

    @property
    def phones(self) -> list[str]:
        return self._lexicon.inventory

    def states(self) -> list[PhoneState]:
        """Returns all that the lexicon has, in the order in which RASR numbers them."""
        spoken = (phones for word in self._lexicon.words.values() for phones in word)
        return [self.silence, *dict.fromkeys(s for phones in spoken for s in phone_states(phones))]

    def classes(self, phones: Sequence[str]) -> tuple[int, ...]:
        return tuple(map(self.classify, phone_states(phones)))

    def graph(self, words: Sequence[str]) -> TranscriptGraph:
        return transcript_graph(list(map(self._classes_of, words)), self.pause, is_ctc=False)

    def monophones(self) -> list[int]:
        """Returns for each class the one that its state has without a tree."""
        plain = monophone_tree(self.phones, self.silence.phone)
        found = {}
        for phone, state in itertools.product(self.phones, range(STATES_PER_PHONE)):
            alone = PhoneState(EDGE, phone, EDGE, state)
            nodes = [self.tree]
            while nodes:
                node = nodes.pop()
                if node.question is None:
                    found[node.label] = plain.classify(alone)
                elif node.question.key in ("central", "hmm-state"):
                    is_yes = alone.properties()[node.question.key] in node.question.values
                    nodes.append(node.children[not is_yes])
                else:
                    nodes += node.children
        return [found[label] for label in range(len(self.labels))]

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
        pause = (SILENCE, str(self.pause))
        given = self._lexicon
        return bliss_lexicon(self.labels, words, given.tokens, pause, evaluation=given.evaluation)

    def _classes_of(self, word: str) -> list[tuple[int, ...]]:
        return list(map(self.classes, self._lexicon.words[word]))


def topology_of(lexicon: Lexicon, cart: Path | None) -> HmmTopology | CtcTopology:
    if "blank" in lexicon.special_phonemes:
        return CtcTopology(lexicon)
    return HmmTopology(lexicon, read_cart(cart) if cart else None)
