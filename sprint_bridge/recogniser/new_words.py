"""Pronunciations for words that a finished system does not know yet."""

from collections.abc import Callable, Iterable
from pathlib import Path

from sprint_bridge.errors import DataError, some_of
from sprint_bridge.formats.system import G2P_MODEL
from sprint_bridge.language.g2p import read_g2p
from sprint_bridge.language.lexicon import Lexicon, Pronunciations, read_lexicon
from sprint_bridge.language.oov_dictionary import as_entries
from sprint_bridge.language.spelling import letters, without_markers
from sprint_bridge.search.system_words import SystemWords


def system_g2p(known: SystemWords, folder: Path) -> Callable[[Iterable[str]], Pronunciations]:
    """Returns what pronounces OOV words. It leaves out those whose sounds the model lacks."""
    g2p = read_g2p(folder / G2P_MODEL) if (folder / G2P_MODEL).exists() else None

    def predict(spellings: Iterable[str]) -> Pronunciations:
        wanted = without_markers(spellings)
        words = as_entries(wanted, known.lexicon) if wanted else []
        if known.by_letters:
            found = {word: letters(word) for word in words}
        else:
            found = g2p.predict(words) if g2p and words else {}
        return {word: [phonemes] for word, phonemes in found.items() if known.can_say(phonemes)}

    return predict


def listed(path: Path, known: SystemWords) -> Lexicon:
    """Reads a lexicon for this system. A model of letters takes only the words of most."""
    given = read_lexicon(path)
    unfit = [word for word, spoken in given.words.items() if not any(map(known.can_say, spoken))]
    if unfit and known.by_letters:
        given.words = {word: [letters(word)] for word in given.words}
        unfit = [word for word in given.words if not known.can_say(letters(word))]
    # The lexicon of the build may have had such words already, and `build` has named them.
    unfit = [word for word in unfit if known.lexicon.words.get(word) != given.words[word]]
    if unfit and (not known.by_letters or len(unfit) == len(given.words)):
        examples = (f"{word} {' '.join(given.words[word][0])}" for word in unfit)
        raise DataError(
            f"{path} has words with sounds that the model was not trained on: {some_of(examples)}. "
            "Write them in the phonemes of the system's own lexicon."
        )
    return given
