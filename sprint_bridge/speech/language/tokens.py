"""Joins the words of a lexicon to those of a language model."""

from collections.abc import Iterable, Sequence

from sprint_bridge.nn.data.markers import without_markers
from sprint_bridge.speech.language.lexicon import Lexicon
from sprint_bridge.speech.language.spelling import Spellings, caseless
from sprint_bridge.util.errors import MAX_NAMED_WORDS, some_of
from sprint_bridge.util.log import log


def own_tokens(lexicon: Lexicon) -> dict[str, tuple[str, ...]]:
    """Returns each word's tokens for a model that is yet to be estimated. They hold no spaces."""
    return {
        word: tuple(token.replace(" ", "_") for token in lexicon.tokens_of(word))
        for word in lexicon.words
    }


def tokens_in_model(
    lexicon: Lexicon, model_words: Iterable[str], is_quiet: bool = False
) -> dict[str, tuple[str, ...]]:
    """Returns each word's tokens as the model spells them. Words that it lacks are left out."""
    spellings = Spellings(model_words)
    wanted = own_tokens(lexicon)
    exact = {token for tokens in wanted.values() for token in tokens}

    def in_model(token: str) -> str:
        # `US` must not take the probabilities of `us` if the lexicon has that word too.
        found = spellings.candidates(token)
        return next((name for name in found if name == token or name not in exact), "")

    result = {}
    for word, tokens in wanted.items():
        found = tuple(map(in_model, tokens))
        if not all(found) and " " in word and word not in lexicon.tokens:
            found = tuple(map(in_model, word.split()))
        if all(found):
            result[word] = found
    if not is_quiet and (absent := [word for word in wanted if word not in result]):
        log.info("Not in the language model, and so never recognised: %s.", some_of(absent))
    return result


def unused_tokens(model_words: Iterable[str], used: Iterable[Sequence[str]]) -> list[str]:
    """Returns the model's words that are in none of these tokens, in whichever letter case."""
    said = {caseless(token) for tokens in used for token in tokens}
    return [word for word in without_markers(model_words) if caseless(word) not in said]


def warn_of_unsayable(words: Iterable[str]) -> None:
    if named := some_of(words, MAX_NAMED_WORDS):
        log.warning("Never recognised, as they have no pronunciation: %s.", named)
