"""Pronunciations of the words that a lexicon lacks, for a build and for a finished system."""

from collections.abc import Callable, Iterable, Sequence

from sprint_bridge.speech.language.g2p import G2pModel
from sprint_bridge.speech.language.letter_to_sound import LetterToSound
from sprint_bridge.speech.language.lexicon import Lexicon, Pronunciations
from sprint_bridge.speech.language.numbers import NumberReader, Sounds, as_one_word, has_digits


def guessed(
    words: Sequence[str], rules: LetterToSound | None, g2p: G2pModel | None
) -> dict[str, list[Sounds]]:
    """Takes the user's table if it has all of a word's letters, else G2P, else the spelling."""
    predicted = g2p.predict(words) if g2p and words else {}
    by_g2p = {word: [sounds] for word, sounds in predicted.items()}
    return by_spelling(words, rules) | by_g2p | by_table(words, rules)


def by_table(words: Iterable[str], rules: LetterToSound | None) -> dict[str, list[Sounds]]:
    """Returns those whose every letter is in the user's table, which goes before G2P."""
    if not (rules and rules.table):
        return {}
    return by_spelling((word for word in words if not rules.unlisted_letters(word)), rules)


def by_spelling(words: Iterable[str], rules: LetterToSound | None) -> dict[str, list[Sounds]]:
    return {word: [sounds] for word in words if rules and (sounds := rules.sounds(word))}


def numbers_as_spoken(
    words: Iterable[str],
    language: str | None,
    lexicon: Lexicon,
    pronounce: Callable[[list[str]], Pronunciations],
) -> dict[str, list[Sounds]]:
    """Gives each word with digits its readings as pronunciations, so that the audio chooses.

    Args:
        pronounce: for the words of readings that the lexicon lacks.
    """
    numbers = list(filter(has_digits, dict.fromkeys(words)))
    if not (language and numbers):
        return {}
    reader = NumberReader(language)
    normaliser = lexicon.normaliser()
    readings = {word: list(map(normaliser.words, reader.readings(word))) for word in numbers}
    said = dict.fromkeys(word for own in readings.values() for one in own for word in one)
    others = pronounce([word for word in said if word not in lexicon.words])

    def sounds(word: str) -> Sequence[Sounds]:
        return lexicon.words.get(word) or others.get(word, ())

    return {word: spoken for word, own in readings.items() if (spoken := as_one_word(own, sounds))}
