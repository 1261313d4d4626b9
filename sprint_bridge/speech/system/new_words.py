"""Pronunciations for words that a finished system does not know yet."""

from collections.abc import Iterable
from dataclasses import replace

from sprint_bridge.nn.data.markers import without_markers
from sprint_bridge.speech.language.g2p import G2pModel
from sprint_bridge.speech.language.guessing import by_spelling, guessed, numbers_as_spoken
from sprint_bridge.speech.language.lexicon import Lexicon, Pronunciations
from sprint_bridge.speech.language.numbers import Sounds
from sprint_bridge.speech.language.oov_dictionary import as_entries
from sprint_bridge.speech.language.spelling import folded, letters
from sprint_bridge.speech.search.system_words import SystemWords
from sprint_bridge.util.errors import DataError, some_of
from sprint_bridge.util.log import log


def pronounced(
    spellings: Iterable[str], known: SystemWords, g2p: G2pModel | None
) -> Pronunciations:
    """Pronounces OOV words. It leaves out those whose sounds the model lacks."""
    forms: dict[str, list[str]] = {}
    for spelling in dict.fromkeys(without_markers(spellings)):
        forms.setdefault(folded(spelling), []).append(spelling)
    words = as_entries((first for first, *_ in forms.values()), known.lexicon) if forms else []
    written = dict(zip(words, forms.values(), strict=True))

    def pronounce(some: list[str]) -> dict[str, list[Sounds]]:
        if known.by_letters:
            found = {word: known.spelt(*written.get(word, [word])) for word in some}
        else:
            found = guessed(some, known.spelling, g2p)
        sayable = {word: list(filter(known.can_say, spoken)) for word, spoken in found.items()}
        return {word: spoken for word, spoken in sayable.items() if spoken}

    return numbers_as_spoken(words, known.language, known.lexicon, pronounce) | pronounce(words)


def in_system_labels(
    given: Lexicon, known: SystemWords, may_skip: bool
) -> tuple[Lexicon, list[str]]:
    """Returns the words of a lexicon that the system can say, and those that it cannot.

    Args:
        may_skip: whether a model of phonemes passes over the latter too, as one of letters does.
    """
    words = {word: list(map(known.in_labels, spoken)) for word, spoken in given.words.items()}
    words |= by_spelling((word for word in words if not words[word]), known.spelling)
    unfit = [word for word, spoken in words.items() if not any(map(known.can_say, spoken))]
    if known.by_letters:
        if foreign := [
            w for w in unfit if any(letters("".join(p)) != letters(w) for p in words[w])
        ]:
            message = "All words are spelt by their letters, as the model lacks the phonemes of %s."
            log.info(message, some_of(foreign))
        words |= {word: known.spelt(word) for word in (words if foreign else unfit)}
        unfit = [word for word, spoken in words.items() if not spoken]
    # The lexicon of the build may have had such words already, and `build` has named them.
    new = [word for word in unfit if known.lexicon.words.get(word) != given.words[word]]
    if new and (len(new) == len(words) or not (may_skip or known.by_letters)):
        examples = (" ".join([word, *next(iter(given.words[word]), ())]) for word in new)
        labels = some_of(without_markers(known.labels), 10)
        raise DataError(
            f"The lexicon has words with sounds that the model was not trained on: "
            f"{some_of(examples)}. Write them in its labels, which are {labels}."
        )
    skipped = set(unfit)
    kept = {word: spoken for word, spoken in words.items() if word not in skipped}
    return replace(given, words=kept), without_markers(new)
