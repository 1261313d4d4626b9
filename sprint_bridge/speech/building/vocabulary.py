"""The words of a build and their sounds: from a lexicon, by G2P, or from their spelling."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sprint_bridge.nn.data.markers import is_marker, without_markers
from sprint_bridge.speech.building.oov_words import OovWords, pronounce_oov_words
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.language.g2p import G2pModel
from sprint_bridge.speech.language.guessing import by_spelling, by_table, guessed, numbers_as_spoken
from sprint_bridge.speech.language.letter_to_sound import LetterToSound
from sprint_bridge.speech.language.lexicon import Lexicon
from sprint_bridge.speech.language.normaliser import NO_WORDS, TextNormaliser
from sprint_bridge.speech.language.numbers import Sounds, has_digits
from sprint_bridge.speech.language.oov_dictionary import as_entries
from sprint_bridge.speech.language.punctuation import words_without_lexicon
from sprint_bridge.speech.language.spelling import folded, letters
from sprint_bridge.speech.language.tokens import warn_of_unsayable
from sprint_bridge.util.errors import some_of
from sprint_bridge.util.log import log

_SENTENCE_END = re.compile(r"[.!?:\u2026]\W*$")


@dataclass(frozen=True)
class Vocabulary:
    """All words of a build, and how the system is to pronounce further ones.

    Args:
        by_letters: whether the labels are characters.
        oov_words: G2P and its results, if there is a dictionary to train it on.
        spelling: the rules, if any word has its phones from them.
    """

    lexicon: Lexicon
    by_letters: bool = False
    oov_words: OovWords | None = None
    spelling: LetterToSound | None = None
    language: str | None = None


@dataclass(frozen=True)
class Texts:
    """The training transcripts, and a language model's sentences or words."""

    transcripts: Sequence[str]
    lm_lines: Sequence[str]
    lm_words: Sequence[str]

    def words_beside(self, given: Lexicon) -> tuple[list[str], list[str]]:
        """Returns each occurrence of a word in the transcripts, and the language model's words."""
        known = given.normaliser()
        new = [word for word in _usual_spellings(self.transcripts) if known.oov_words([word])]
        normaliser = replace(known, vocabulary=(*given.words, *new))
        heard = [word for text in self.transcripts for word in normaliser.words(text)]
        return heard, list(self.lm_words or _usual_spellings(self.lm_lines))


def of_characters(given: Lexicon, texts: Texts, language: str | None) -> Vocabulary:
    """Leaves out the words with letters that training lacks. A marker is one label."""
    markers = filter(is_marker, words_without_lexicon(texts.transcripts))
    heard, lm_words = texts.words_beside(given.joined(Lexicon({word: [] for word in markers})))

    def spelt(words: Iterable[str]) -> dict[str, list[Sounds]]:
        return {word: [letters(word)] for word in words if letters(word)}

    words = spelt(_distinct(given, [*heard, *lm_words]))
    words |= numbers_as_spoken(words, language, Lexicon(), spelt)
    alphabet = {letter for word in set(heard) for one in words.get(word, ()) for letter in one}
    sayable = {word: list(filter(alphabet.issuperset, spoken)) for word, spoken in words.items()}
    lexicon = replace(given, words={word: spoken for word, spoken in sayable.items() if spoken})
    warn_of_unsayable(w for w in given.words if w not in lexicon.words and not is_marker(w))
    return Vocabulary(lexicon, by_letters=True, language=language)


def of_spelling(texts: Texts, table: Mapping[str, Sounds], language: str | None) -> Vocabulary:
    heard, lm_words = texts.words_beside(Lexicon())
    rules = LetterToSound.fitted(table, heard)
    _warn_of_unlisted_letters(heard, rules)
    words = _distinct(Lexicon(), [*heard, *lm_words])
    lexicon = Lexicon(by_spelling(words, rules))
    lexicon = _with_numbers(lexicon, words, language, rules, None)
    return Vocabulary(lexicon, spelling=rules, language=language)


def of_dictionary(
    given: Lexicon,
    texts: Texts,
    table: Mapping[str, Sounds],
    language: str | None,
    earlier: Path | None,
    problems: Problems,
) -> Vocabulary:
    """Fills the dictionary up: by the table, then by G2P, and last from the spelling.

    Args:
        earlier: G2P's results in an earlier run, which the user may have corrected.
    """
    normaliser = given.normaliser()
    needed = as_entries(without_markers(normaliser.oov_words(texts.transcripts)), given)
    oov = without_markers(normaliser.oov_words([*texts.transcripts, *texts.lm_lines]))
    rules = LetterToSound.fitted(table, oov)
    listed = by_table(as_entries(oov, given), rules)
    known = given.joined(Lexicon(listed))
    by_g2p = pronounce_oov_words(known.normaliser().oov_words(oov), given, earlier, problems)
    known = known.joined(Lexicon(by_g2p.words))
    # Letters are of use as phones only if training has them.
    spells_all = by_g2p.failure and known.normaliser().oov_words(needed)
    rest = as_entries(known.normaliser().oov_words(oov if spells_all else needed), given)
    if spelt := by_spelling(rest, rules):
        log.warning(
            "%d OOV words have their letters as phones, as G2P cannot pronounce them: %s.%s",
            len(spelt),
            some_of(spelt),
            f" {by_g2p.failure}" if by_g2p.failure else "",
        )
    known = known.joined(Lexicon(spelt))
    spelling = rules if table or spelt else None
    lexicon = _with_numbers(known, as_entries(oov, given), language, spelling, by_g2p.g2p)
    return Vocabulary(lexicon, False, by_g2p, spelling, language)


def _with_numbers(
    lexicon: Lexicon,
    words: Iterable[str],
    language: str | None,
    rules: LetterToSound | None,
    g2p: G2pModel | None,
) -> Lexicon:
    pronounce = partial(guessed, rules=rules, g2p=g2p)
    numbers = (word for word in words if has_digits(word) and word not in lexicon.words)
    return lexicon.joined(Lexicon(numbers_as_spoken(numbers, language, lexicon, pronounce)))


def _usual_spellings(texts: Sequence[str]) -> list[str]:
    """Returns each word once, in the letter case that it mostly has within a sentence."""
    normaliser = TextNormaliser.without_lexicon(texts)
    forms: dict[str, Counter[str]] = {}
    for text in texts:
        starts_sentence = True
        for word in normaliser.read(text):
            own = forms.setdefault(folded(word.word), Counter())
            if starts_sentence and word.word[1:].islower():
                own[word.word[0].lower() + word.word[1:]] += 0  # only if nothing else is known
            else:
                own[word.word] += 1 if starts_sentence else 2
            starts_sentence = _SENTENCE_END.search(word.written) is not None
    return [own.most_common(1)[0][0] for own in forms.values()]


def _distinct(given: Lexicon, words: Iterable[str]) -> list[str]:
    """A further word with the same letters could never be told from the first."""
    first = {letters(word): "" for word in (*NO_WORDS, *given.words)}
    for word in words:
        first.setdefault(letters(word), word)
    return [*given.words, *filter(None, first.values())]


def _warn_of_unlisted_letters(words: Iterable[str], rules: LetterToSound) -> None:
    unlisted = Counter(letter for word in set(words) for letter in rules.unlisted_letters(word))
    if rules.table and unlisted:
        named = some_of((letter for letter, _ in unlisted.most_common()), 30)
        log.warning("Not in the letter-to-sound table, so each is a phone of its own: %s.", named)
