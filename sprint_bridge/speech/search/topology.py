"""HMM and CTC: how each spells words in a network's classes, and all else in which they differ."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from typing_extensions import override

from sprint_bridge.nn.data.frame_rate import at_input_rate
from sprint_bridge.nn.data.transcript_graph import (
    PAUSE,
    Place,
    TranscriptGraph,
    transcript_graph,
)
from sprint_bridge.nn.io.cart import EDGE, STATES_PER_PHONE, Node, PhoneState
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.speech.language.lexicon import BLANK, SILENCE, Lexicon, bliss_lexicon
from sprint_bridge.speech.search.scales import Beam, Scales
from sprint_bridge.speech.search.state_tying import monophone_tree, phone_states
from sprint_bridge.speech.search.system_words import BLANK_SYMBOL, SILENCE_SYMBOL
from sprint_bridge.speech.search.tolerant_alignment import Tolerance
from sprint_bridge.util.arrays import Array


class Topology(ABC):
    """The class says how its kind is trained and searched. An instance spells a lexicon's words.

    Attributes:
        pause_lemma: the spelling and the symbol of what stands between words, in a Bliss lexicon.
        has_blank: whether that may also stand within a word.
        marks_word_ends: whether a built model has labels of their own for a word's last sound.
        has_tied_states: whether a decision tree makes classes of phones in context. That takes an
            alignment to train on, and gives exact boundaries.
        first_scales: where tuning starts.
        refined_tolerance: replaces `aligning_tolerance` where an HMM refines the boundaries.
        labels, pause, blank: the names of the classes, and the numbers of two.
    """

    name: ClassVar[str]
    pause_lemma: ClassVar[tuple[str, str]]
    has_blank: ClassVar[bool]
    marks_word_ends: ClassVar[bool]
    has_tied_states: ClassVar[bool]
    states_per_phone: ClassVar[int]
    first_scales: ClassVar[Scales]
    aligning_prior_scale: ClassVar[float]
    aligning_tolerance: ClassVar[Tolerance]
    refined_tolerance: ClassVar[Tolerance]

    labels: list[str]
    pause: int
    blank: int | None = None

    def __init__(self, lexicon: Lexicon, tree: Node | None = None) -> None:
        self._lexicon = lexicon

    @staticmethod
    @abstractmethod
    def default_beam(lm_scale: float) -> Beam:
        """Returns a beam that a wider one hardly betters."""

    @staticmethod
    @abstractmethod
    def frame_step(model: AcousticModel) -> int:
        """Returns how many frames of features make one step of the search."""

    @staticmethod
    @abstractmethod
    def at_search_rate(scores: Array, frames: int) -> Array:
        """Maps a network's scores [T', C] for so many frames of features to one row a step."""

    @abstractmethod
    def classes(self, symbols: Sequence[str]) -> tuple[int, ...]:
        """Spells one pronunciation."""

    @abstractmethod
    def monophones(self) -> list[int]:
        """Returns for each class the one that it has without a decision tree."""

    def graph(self, words: Sequence[str]) -> TranscriptGraph:
        return transcript_graph(list(map(self.spellings, words)), self.pause, self.has_blank)

    def search_lexicon(self) -> bytes:
        """Returns a Bliss lexicon whose phonemes are the classes, so a search needs no tree."""
        given = self._lexicon
        words = {
            word: [
                tuple(map(self.labels.__getitem__, classes))
                for classes in dict.fromkeys(self.spellings(word))
            ]
            for word in given.words
        }
        pause = (self.pause_lemma[0], self.labels[self.pause])
        return bliss_lexicon(self.labels, words, given.tokens, pause, evaluation=given.evaluation)

    def spellings(self, word: str) -> list[tuple[int, ...]]:
        return list(map(self.classes, self._lexicon.words[word]))


class CtcTopology(Topology):
    """The lexicon's inventory is the network's classes."""

    name = "ctc"
    pause_lemma = (BLANK, BLANK_SYMBOL)
    has_blank = True
    marks_word_ends = True
    has_tied_states = False
    states_per_phone = 1
    first_scales = Scales(lm=1.0, prior=0.2)
    aligning_prior_scale = 0
    aligning_tolerance = Tolerance(skip=12, start=12, second=30)
    # A model that was built from little audio is often sure and wrong: the transcript counts more.
    refined_tolerance = Tolerance(skip=28, start=18, second=60)

    def __init__(self, lexicon: Lexicon, tree: Node | None = None) -> None:
        super().__init__(lexicon)
        self._indices = {label: index for index, label in enumerate(lexicon.inventory)}
        self.labels = lexicon.inventory
        self.blank = self.pause = self._indices[lexicon.special_phonemes["blank"]]

    @staticmethod
    @override
    def default_beam(lm_scale: float) -> Beam:
        return Beam(threshold=10 + 8 * lm_scale, size=2000)

    @staticmethod
    @override
    def frame_step(model: AcousticModel) -> int:
        return model.frame_step

    @staticmethod
    @override
    def at_search_rate(scores: Array, frames: int) -> Array:
        return scores

    @override
    def classes(self, symbols: Sequence[str]) -> tuple[int, ...]:
        return tuple(self._indices[symbol] for symbol in symbols)

    @override
    def monophones(self) -> list[int]:
        return list(range(len(self.labels)))


class HmmTopology(Topology):
    """Three states a phone and one for silence, which `tree` ties; by default as monophones."""

    name = "hmm"
    pause_lemma = (SILENCE, SILENCE_SYMBOL)
    has_blank = False
    marks_word_ends = False
    has_tied_states = True
    states_per_phone = STATES_PER_PHONE
    first_scales = Scales(lm=6.0, prior=0.4)
    aligning_prior_scale = 0.7
    aligning_tolerance = refined_tolerance = Tolerance(skip=30, start=30, second=400)

    def __init__(self, lexicon: Lexicon, tree: Node | None = None) -> None:
        super().__init__(lexicon)
        self.silence = PhoneState(EDGE, lexicon.special_phonemes["silence"], EDGE, 0)
        self.tree = tree or monophone_tree(lexicon.inventory, self.silence.phone)
        self.labels = [str(label) for label in range(len(self.tree.leaves()))]
        self.classify = functools.cache(self.tree.classify)
        self.pause = self.classify(self.silence)

    @staticmethod
    @override
    def default_beam(lm_scale: float) -> Beam:
        return Beam(threshold=30 + 10 * lm_scale, size=4000)

    @staticmethod
    @override
    def frame_step(model: AcousticModel) -> int:
        """The states need their 10 ms, however seldom the network gives an output."""
        return 1

    @staticmethod
    @override
    def at_search_rate(scores: Array, frames: int) -> Array:
        return at_input_rate(scores, frames)

    @property
    def phones(self) -> list[str]:
        return self._lexicon.inventory

    def states(self) -> list[PhoneState]:
        """Returns all that the lexicon has, in the order in which RASR numbers them."""
        spoken = (phones for word in self._lexicon.words.values() for phones in word)
        return [self.silence, *dict.fromkeys(s for phones in spoken for s in phone_states(phones))]

    @override
    def classes(self, symbols: Sequence[str]) -> tuple[int, ...]:
        return tuple(map(self.classify, phone_states(symbols)))

    @override
    def monophones(self) -> list[int]:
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


TOPOLOGIES: dict[str, type[Topology]] = {kind.name: kind for kind in (HmmTopology, CtcTopology)}
