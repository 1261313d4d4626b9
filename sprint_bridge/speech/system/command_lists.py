"""Decides whether a language model that a user gives is a list of commands."""

from collections.abc import Sequence

from sprint_bridge.speech.language.lexicon import Lexicon
from sprint_bridge.speech.language.normaliser import TextNormaliser
from sprint_bridge.speech.search.system_words import SEPARATOR_SYMBOL

_MAX_COMMAND_WORDS = 500  # So few cannot transcribe free speech.
# A text with more only gives examples, as of numbers or dates, and others are as right.
_MAX_SENTENCES_PER_WORD = 2


def is_command_list(words: int, lines: Sequence[str]) -> bool:
    """`lines` are those that the model is estimated from, if any. One alone is no list."""
    return words <= _MAX_COMMAND_WORDS and sum(bool(line.strip()) for line in lines) != 1


def listed_phrases(
    lines: Sequence[str], normaliser: TextNormaliser, searched: Lexicon
) -> list[tuple[str, ...]]:
    """Returns the sentences that the search can say, if they are meant as the only ones."""
    if not all(searched.is_printed(word) for word in searched.words if word != SEPARATOR_SYMBOL):
        return []  # A phrase has no room for hesitations and noises, but a language model has.
    read = (tuple(filter(searched.is_printed, normaliser.words(line))) for line in lines)
    phrases = [one for one in dict.fromkeys(read) if one and searched.words.keys() >= set(one)]
    return phrases if len(phrases) <= _MAX_SENTENCES_PER_WORD * len(searched.words) else []
