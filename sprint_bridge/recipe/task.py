"""A user's data, lexicon and language model, checked together before any work starts."""

import hashlib
import itertools
import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from sprint_bridge.corpus.problems import Problems
from sprint_bridge.corpus.utterances import Utterance, measured, read_utterances
from sprint_bridge.errors import some_of
from sprint_bridge.language.arpa import (
    SENTENCE_BEGIN,
    SENTENCE_END,
    NgramModel,
    read_arpa,
    unigram_model,
)
from sprint_bridge.language.lexicon import BLANK, SILENCE, Lexicon, read_lexicon
from sprint_bridge.log import log
from sprint_bridge.rasr.transcripts import is_marker

_SHORTEST_SECONDS = 0.05
_NO_WORDS = dict.fromkeys((SENTENCE_BEGIN, SENTENCE_END, SILENCE, BLANK), "")
_UNKNOWN = "Add them to the lexicon, or give --skip-unknown to leave their segments out."


@dataclass(frozen=True)
class Sources:
    """The files as the user names them."""

    train: Path
    dev: Path
    lexicon: Path | None
    lm: Path | None
    audio_dir: str


@dataclass(frozen=True)
class Part:
    """Utterances with their words in the lexicon's spelling, and a digest of their audio."""

    utterances: list[Utterance]
    audio_digest: str

    @property
    def hours(self) -> float:
        return sum(utterance.seconds for utterance in self.utterances) / 3600


@dataclass(frozen=True)
class Task:
    """All that a system is built from."""

    train: Part
    dev: Part
    words: dict[str, list[tuple[str, ...]]]
    training_words: set[str]
    lm: NgramModel
    tokens: dict[str, str]  # the language model's spelling of each word that can be recognised

    @property
    def sample_rate(self) -> int:
        typical = statistics.median(utterance.rate for utterance in self.train.utterances)
        return 16000 if typical >= 16000 else 8000


class _Spellings:
    """Finds words by their exact spelling, or else regardless of letter case."""

    def __init__(self, words: Iterable[str], aliases: dict[str, str]) -> None:
        self._exact = aliases | {word: word for word in words} | _NO_WORDS
        self._folded = {_folded(name): word for name, word in reversed(self._exact.items())}
        self._most_parts = 1 + max(name.count(" ") for name in self._exact)

    def find(self, spelling: str) -> str | None:
        return self._exact.get(spelling, self._folded.get(_folded(spelling)))

    def words_of(self, text: str) -> list[str]:
        """A Bliss lemma may span several words. Unknown words stay as they are."""
        parts, words = text.split(), []
        while parts:
            spans = range(min(self._most_parts, len(parts)), 1, -1)
            span = next((n for n in spans if self.find(" ".join(parts[:n]))), 1)
            found = self.find(" ".join(parts[:span]))
            words.append(parts[0] if found is None else found)
            del parts[:span]
        return list(filter(None, words))


def read_task(sources: Sources, by_characters: bool, skip_unknown: bool) -> Task:
    problems = Problems()
    train, dev = (
        read_utterances(str(path), sources.audio_dir, problems, with_text=True)
        for path in (sources.train, sources.dev)
    )
    lexicon, lm = Lexicon(), NgramModel([], [])
    with problems.caught("Unreadable lexicon"):
        lexicon = read_lexicon(sources.lexicon) if sources.lexicon else lexicon
    with problems.caught("Unreadable language model"):
        lm = read_arpa(sources.lm) if sources.lm else lm
    lm_words = lm.words
    if by_characters:
        spoken = (word for utterance in train for word in utterance.text.split())
        lexicon = _spelled(lexicon, spoken, lm_words)
    spellings = _Spellings(lexicon.words, lexicon.aliases)
    for utterance in (*train, *dev):
        if not spellings.words_of(utterance.text):
            problems.add("Empty or missing transcripts", utterance.name)
    for word, pronunciations in lexicon.words.items():
        if re.search(r"[\x00-\x1f]", "".join(itertools.chain([word], *pronunciations))):
            problems.add("Words or phonemes with control characters", repr(word))
    if skip_unknown:
        train = _without_unknown(train, spellings, lexicon, problems)
    counts, dev_counts = (
        Counter(word for utterance in part for word in spellings.words_of(utterance.text))
        for part in (train, dev)
    )
    for word, count in counts.most_common():
        if lexicon.words and word not in lexicon.words:
            problems.add("Words that the lexicon lacks", f"{word} ({count} times)", _UNKNOWN)
    if sources.lm:
        tokens = _tokens(lexicon, lm_words)
    else:
        tokens = {word: word.replace(" ", "_") for word in lexicon.words}
        # Words that training lacks share the probability of those that it has once.
        unseen = (list(counts.values()).count(1) + 1) / max(len(tokens) - len(counts), 1)
        frequencies = {token: counts[word] or min(unseen, 1) for word, token in tokens.items()}
        lm = unigram_model(frequencies, max(len(train), 1))
    if lexicon.words and lm_words and not tokens:
        problems.add("A language model without any word of the lexicon", str(sources.lm))
    parts = [_checked(part, spellings, problems) for part in (train, dev)]
    problems.raise_any()
    if lost := [f"{w} ({n})" for w, n in dev_counts.most_common() if w not in tokens]:
        message = "Dev words that the lexicon or the language model lacks count as errors: %s."
        log.warning(message, some_of(lost, 20))
    return Task(parts[0], parts[1], lexicon.words, set(counts), lm, tokens)


def _folded(word: str) -> str:
    return unicodedata.normalize("NFC", word).casefold()


def _spelled(given: Lexicon, spoken: Iterable[str], lm_words: Iterable[str]) -> Lexicon:
    """Returns words by their letters. Those of letters that training lacks are left out."""

    def letters(word: str) -> tuple[str, ...]:
        is_one_sound = is_marker(word) or (word[0], word[-1]) == ("<", ">")
        return (_folded(word),) if is_one_sound else tuple(_folded(word).replace(" ", ""))

    spoken = [word for word in dict.fromkeys(spoken) if word not in given.aliases]
    alphabet = {letter for word in spoken for letter in letters(word)}
    lexicon, taken = Lexicon(aliases=given.aliases), set(map(_folded, _NO_WORDS))
    for word in (*given.words, *spoken, *lm_words):
        if _folded(word) not in taken and alphabet.issuperset(letters(word)):
            lexicon.add(word, letters(word))
            taken.add(_folded(word))
    return lexicon


def _without_unknown(
    utterances: list[Utterance], spellings: _Spellings, lexicon: Lexicon, problems: Problems
) -> list[Utterance]:
    kept = [u for u in utterances if all(w in lexicon.words for w in spellings.words_of(u.text))]
    if len(kept) < len(utterances):
        log.warning("Leaving out %d segments with unknown words.", len(utterances) - len(kept))
    if utterances and not kept:
        problems.add("No training segment is left", "each has a word that the lexicon lacks")
    return kept


def _tokens(lexicon: Lexicon, lm_words: list[str]) -> dict[str, str]:
    spellings = _Spellings(lm_words, {})
    found = {word: spellings.find(word.replace(" ", "_")) for word in lexicon.words}
    if absent := [word for word, token in found.items() if not token]:
        log.info("Not in the language model, and so never recognised: %s.", some_of(absent))
    return {word: token for word, token in found.items() if token}


def _checked(utterances: list[Utterance], spellings: _Spellings, problems: Problems) -> Part:
    """Reads all audio once, as a header does not show that a file is cut off."""
    digest, kept = hashlib.sha256(), []
    for utterance in measured(utterances, problems):
        with problems.caught("Missing or unreadable audio"):
            samples = utterance.samples()
            if utterance.seconds < _SHORTEST_SECONDS or not samples.any():
                problems.add("Empty audio", f"{utterance.name} ({utterance.audio})")
            digest.update(repr((utterance.name, utterance.rate)).encode() + samples.tobytes())
            kept.append(replace(utterance, text=" ".join(spellings.words_of(utterance.text))))
    return Part(kept, digest.hexdigest())
