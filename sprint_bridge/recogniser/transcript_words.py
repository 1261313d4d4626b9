"""A transcript's words as they are written, with their sounds and classes in a system."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sprint_bridge.formats.cart import STATES_PER_PHONE
from sprint_bridge.formats.system import CART, LEXICON, WORDS, SystemFolder
from sprint_bridge.language.lexicon import Pronunciations, read_lexicon
from sprint_bridge.language.spelling import folded
from sprint_bridge.log import log
from sprint_bridge.recogniser.new_words import guesser
from sprint_bridge.search.system_words import SEPARATOR_SYMBOL, SystemWords
from sprint_bridge.search.topology import HmmTopology, topology_of

_AFTER_DASH = re.compile(r"(?<=[\u2013\u2014\u2026])(?=\w)|(?<=--)(?=\w)")
_MOST_PRONUNCIATIONS = 8


@dataclass(frozen=True, slots=True)
class TranscriptWord:
    """Each pronunciation as the model's classes, and as phonemes if the system knows those."""

    text: str
    classes: Sequence[tuple[int, ...]]
    phonemes: Sequence[tuple[str, ...]]
    is_guessed: bool


class TranscriptReader:
    """Reads transcripts for one system."""

    def __init__(self, system: SystemFolder) -> None:
        self._known = None
        if (system.path / WORDS).exists():
            self._known = SystemWords.read(system.path / WORDS)
            self._lexicon = self._known.lexicon
            is_tied = system.description.topology == "hmm"
            no_words = self._known.in_symbols([])
            self._topology = topology_of(no_words, system.path / CART if is_tied else None)
            self.pause = self._topology.pause
        else:
            log.warning(
                "%s is of release 0.2.0, and lacks phonemes and a model for aligning. Its "
                "times are rougher, with no phones and no guesses. Run `build` on it again.",
                system.path,
            )
            self._lexicon = read_lexicon(system.path / LEXICON)
            [pause] = self._lexicon.special_phonemes.values()
            self.pause = self._lexicon.inventory.index(pause)
        self.states_per_phone = STATES_PER_PHONE if system.description.topology == "hmm" else 1
        self._spellings = self._lexicon.spellings()
        self._guess = guesser(self._known, system.path) if self._known else lambda _: {}

    def monophones(self) -> list[int]:
        assert isinstance(self._topology, HmmTopology)
        return self._topology.monophones()

    def words(self, text: str) -> list[TranscriptWord]:
        """Punctuation that stands alone joins the word before it, or else the first."""
        parts = [piece for part in text.split() for piece in _AFTER_DASH.split(part)]
        distinct = dict.fromkeys(parts)
        found = self._guess(self._spellings.unknown(distinct))
        guesses = {folded(word): spoken for word, spoken in found.items()}
        read = {part: self._word(part, guesses) for part in distinct}
        words: list[TranscriptWord] = []
        before = ""
        for part in parts:
            if word := read[part]:
                words.append(replace(word, text=before + part) if before else word)
                before = ""
            elif words:
                words[-1] = replace(words[-1], text=f"{words[-1].text} {part}")
            else:
                before += f"{part} "
        return words

    def _word(self, part: str, guesses: Pronunciations) -> TranscriptWord | None:
        if not (matches := self._spellings.matches(part)):
            return None
        choices = [
            [one for word in words for one in self._lexicon.words[word]]
            or guesses.get(folded(spelling), [])
            for spelling, words in matches
        ]
        joined = (sum(chosen, ()) for chosen in itertools.product(*choices))
        spoken = list(dict.fromkeys(itertools.islice(joined, _MOST_PRONUNCIATIONS)))
        if self._known is None:
            classes = [tuple(map(self._lexicon.inventory.index, one)) for one in spoken]
            return TranscriptWord(part, classes, (), is_guessed=False)
        spoken = list(filter(self._known.can_say, spoken))
        symbols = ([s for s in self._known.symbols(one) if s != SEPARATOR_SYMBOL] for one in spoken)
        is_guessed = not self._known.by_letters and not all(words for _, words in matches)
        return TranscriptWord(part, list(map(self._topology.classes, symbols)), spoken, is_guessed)
