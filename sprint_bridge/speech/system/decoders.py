"""A system's decoders: for its stored words, and for the hot words or phrases of one call."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from sprint_bridge.nn.frontends.front_end import FRAMES_PER_SECOND
from sprint_bridge.speech.search.beam import BeamSearch, Search
from sprint_bridge.speech.search.decoder import Decoder
from sprint_bridge.speech.search.hot_words import SpellingSearch, hot_word_search
from sprint_bridge.speech.search.open_vocabulary import OovSpeller, OpenVocabularySearch
from sprint_bridge.speech.search.phrases import PhraseSearch
from sprint_bridge.speech.search.rejection import (
    BUILT_CTC_LIMITS,
    CTC_LIMITS,
    HMM_LIMITS,
    RejectingSearch,
    Rejection,
)
from sprint_bridge.speech.search.scales import IMPORTED_SCALES, ScaleShift
from sprint_bridge.speech.search.term_network import Sounds, Term
from sprint_bridge.speech.system.system import System
from sprint_bridge.speech.system.term_speller import TermSpeller
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.limits import MAX_CALL_CHARACTERS, MAX_TERM_CHARACTERS

Texts: TypeAlias = str | Iterable[str] | None

# A list may come as one text. A comma within a number parts nothing.
_BETWEEN = {"hotwords": re.compile(r"\n|(?<!\d),|,(?!\d)"), "phrases": re.compile(r"\n")}


@dataclass(frozen=True)
class CallWords:
    """The hot words or the phrases of one call, as the user wrote them."""

    hotwords: tuple[str, ...] = ()
    phrases: tuple[str, ...] | None = None  # An empty list is a mistake, and not the lack of one.

    def __post_init__(self) -> None:
        if self.hotwords and self.phrases is not None:
            raise ConfigError("Give either hot words or phrases. Phrases allow no other words.")

    @classmethod
    def of(cls, hotwords: Texts = None, phrases: Texts = None) -> "CallWords":
        listed = None if phrases is None else _checked(phrases, "phrases")
        return cls(() if hotwords is None else _checked(hotwords, "hotwords"), listed)


def _checked(given: str | Iterable[str], name: str) -> tuple[str, ...]:
    texts = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if others := [text for text in texts if not isinstance(text, str)]:
        raise ConfigError(f"`{name}` must be a list of texts, but has {others[0]!r:.50}.")
    if sum(map(len, texts)) > MAX_CALL_CHARACTERS:
        raise ConfigError(
            f"`{name}` has more than the limit of {MAX_CALL_CHARACTERS:,} characters. Store so "
            "many words in the system, by `update`."
        )
    entries = [entry for text in texts for entry in _BETWEEN[name].split(text) if entry.strip()]
    if long := [entry for entry in entries if len(entry) > MAX_TERM_CHARACTERS]:
        raise ConfigError(
            f"`{name}` has {long[0][:30]!r}..., which is longer than the limit of "
            f"{MAX_TERM_CHARACTERS} characters. Give each as an entry of its own."
        )
    return tuple(dict.fromkeys(entries))


class Decoders:
    """Makes the decoder for a call's words. Threads may share it."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._speller = TermSpeller(system)
        self._networks = [network := system.language_model.network]
        self._oov_speller = None
        self._scales = system.scales  # for the stored words
        oov_cost = system.description.oov_cost
        if oov_cost is not None and not system.description.rejects:
            self._oov_speller = OovSpeller(system.language_model.search_lexicon.read())
            self._scales = ScaleShift(*system.description.spelling_shift).applied(system.scales)
            self._networks.append(self._oov_speller.network(network, self._scales, oov_cost))

    def for_words(self, words: CallWords) -> Decoder:
        system = self._system
        if words.phrases is None:
            search = self._stored_search((*system.description.hotwords, *words.hotwords))
        else:
            search = self._phrase_search(*self._speller.spelt(words.phrases))
        return Decoder(
            system.model,
            search,
            system.topology,
            self._scales if words.phrases is None else system.scales,
            system.beam,
            system.description.separator,
            gives_letters=system.description.spells_freely and words.phrases is None,
        )

    def _phrase_search(self, phrases: Sequence[Term], sounds: Sounds) -> Search:
        if not phrases:
            raise ConfigError("`phrases` has no word, so all speech would be rejected.")
        lm_scale = self._system.scales.lm or IMPORTED_SCALES.lm
        return PhraseSearch(phrases, self._rejection(sounds), lm_scale)

    def _stored_search(self, hotwords: tuple[str, ...]) -> Search:
        system, description = self._system, self._system.description
        search: Search = BeamSearch(*self._networks)
        if not (hotwords or description.rejects):  # It then need not wait for any lexicon.
            return self._joining_letters(search)
        terms, sounds = (
            self._speller.spelt(hotwords) if hotwords else ([], self._speller.searched())
        )
        if description.spells_freely:
            return SpellingSearch(self._speller.searched(), terms, sounds) if terms else search
        if description.rejects:
            sounds = replace(sounds, words={**self._speller.searched().words, **sounds.words})
            listed = [
                tuple(one) for one in description.phrases if one and sounds.words.keys() >= {*one}
            ]
            if listed:
                return self._phrase_search(listed + terms, sounds)
        if terms:
            states = system.topology.states_per_phone
            search = hot_word_search(self._networks, terms, sounds, self._scales.lm, states)
        if description.rejects:
            return RejectingSearch(search, self._rejection(sounds))
        return self._joining_letters(search)

    def _joining_letters(self, search: Search) -> Search:
        return OpenVocabularySearch(search, self._oov_speller) if self._oov_speller else search

    def _rejection(self, sounds: Sounds) -> Rejection:
        model = self._system.model
        assert model.log_prior is not None
        seconds = self._system.topology.frame_step(model) / FRAMES_PER_SECOND
        is_built = bool(self._system.description.confidence)  # which only a build calibrates
        ctc_limits = BUILT_CTC_LIMITS if is_built else CTC_LIMITS
        limits = ctc_limits if sounds.is_ctc else HMM_LIMITS
        return Rejection(sounds, model.log_prior, seconds, limits)
