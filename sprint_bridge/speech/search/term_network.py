"""Compiles a list of terms, such as names or commands, into a small network for the search."""

import array
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sprint_bridge.speech.language.arpa import NgramModel, ngram_type
from sprint_bridge.speech.language.native import Entries
from sprint_bridge.speech.language.ngram_tree import END
from sprint_bridge.speech.search.network import SearchNetwork, compile_entries

Term: TypeAlias = tuple[str, ...]  # one or more words
Spoken: TypeAlias = Sequence[tuple[int, ...]]  # a word's pronunciations, in the model's classes

MARK = "\t"  # No word has it, so it can make a second word of the same spelling.

# The search backs off from any history. This makes that dearer than a beam is wide.
_NEVER = 1e4


@dataclass(frozen=True)
class Sounds:
    """A model's classes, and words spelt in them.

    Args:
        pause: the class of silence, or CTC's blank.
        separator: the class that a pretrained CTC model puts after each word.
    """

    words: Mapping[str, Spoken]
    classes: int
    pause: int
    is_ctc: bool
    separator: int | None = None

    @property
    def pauses(self) -> list[int]:
        """The classes that may stand between any two words."""
        return [self.pause] if self.separator is None else [self.pause, self.separator]


class TermNetworkBuilder:
    """Writes a loop over terms as a bigram. Its empty history is the place between two terms.

    Each word of a term has a token of its own, which only the word before it can lead to.

    Args:
        beside: the network that this one will be the extra of, whose word numbers it takes.
    """

    def __init__(self, sounds: Sounds, beside: SearchNetwork | None = None) -> None:
        self._sounds = sounds
        self._numbers = dict(beside.numbers) if beside else {}
        self._entries = array.array("i")
        self._unigrams = [(_NEVER, 0.0), (0.0, 0.0)]  # the cost of each token, and of backing off
        self._bigrams: dict[tuple[int, int], float] = {}
        self._tokens: dict[tuple[int | None, str, bool], int] = {}

    def add_term(self, term: Term, costs: Sequence[float]) -> None:
        """Takes a cost for each word. Terms that start alike share those words and their costs."""
        before = None
        for place, (word, cost) in enumerate(zip(term, costs, strict=True), 1):
            key = (before, word, place == len(term))
            if key not in self._tokens:
                token = self._add_token(cost if before is None else _NEVER, is_last=key[-1])
                self._tokens[key] = token
                self._add_word(word, self._sounds.words[word], token)
                if before is not None:
                    self._bigrams[before, token] = cost
            before = self._tokens[key]

    def add_filler(self, label: int) -> None:
        """Lets this class stand between any two terms, at no cost and without a word."""
        self._entries.extend([-1, 1, 1, label, self._add_token(0, is_last=True)])

    def add_letters(self, letters: Mapping[str, Spoken], space: str | None) -> None:
        """Lets any word be spelt at no cost. With a `space`, no term can start within one."""
        between = self._add_token(0, is_last=True)
        within = between
        if space is not None:
            within = self._add_token(0, is_last=False)
            self._bigrams |= {(within, after): 0 for after in (within, between, END)}
        for letter, spoken in letters.items():
            self._add_word(letter, spoken, between if letter == space else within)

    def compiled(self, pauses: Iterable[int]) -> SearchNetwork:
        entries = self._entries + array.array("i", [n for one in pauses for n in (-1, 1, 0, one)])
        given = Entries(
            entries=entries.tobytes(),
            bytes=len(entries) * entries.itemsize,
            words=len(self._numbers),
            classes=self._sounds.classes,
            blank=self._sounds.pause if self._sounds.is_ctc else -1,
        )
        unigrams = [([t], _log10(c), _log10(back)) for t, (c, back) in enumerate(self._unigrams)]
        bigrams = [(tokens, _log10(cost), 0) for tokens, cost in self._bigrams.items()]
        rows = [np.array(unigrams, ngram_type(1)), np.array(bigrams, ngram_type(2))]
        model = NgramModel([""] * len(unigrams), rows)
        return SearchNetwork(compile_entries(given, model, "\n".join(self._numbers).encode()))

    def _add_token(self, cost: float, is_last: bool) -> int:
        self._unigrams.append((cost, 0.0 if is_last else _NEVER))
        return len(self._unigrams) - 1

    def _add_word(self, word: str, spoken: Spoken, token: int) -> None:
        number = self._numbers.setdefault(word, len(self._numbers))
        for classes in spoken:
            self._entries.extend([number, len(classes), 1, *classes, token])


def _log10(cost: float) -> float:
    return -cost / math.log(10)
