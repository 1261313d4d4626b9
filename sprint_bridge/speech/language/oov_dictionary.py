"""The dictionary of out-of-vocabulary (OOV) words, in which a user corrects G2P's results."""

from collections.abc import Iterable
from pathlib import Path

from sprint_bridge.speech.language.dictionary import dictionary_entries
from sprint_bridge.speech.language.lexicon import Lexicon, Pronunciations
from sprint_bridge.speech.language.spelling import Spellings, folded
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.text import read_text
from sprint_bridge.util.typography import plain

_HEADER = ";;; These pronunciations come from G2P. Correct them here, and run `build` again.\n"


def read_oov_dictionary(path: Path, lexicon: Lexicon) -> dict[str, list[tuple[str, ...]]]:
    """Returns the listed words that the lexicon still lacks. There need be no list yet."""
    if not path.exists():
        return {}
    known = {one for all_of in lexicon.words.values() for spoken in all_of for one in spoken}
    spellings = Spellings(lexicon.words, lexicon.aliases)
    listed = Lexicon()
    for word, phonemes in dictionary_entries(read_text(path, "OOV dictionary"), path):
        if spellings.candidates(word):
            continue
        if foreign := [phoneme for phoneme in phonemes if phoneme not in known]:
            raise DataError(
                f"{path} gives {word!r} the phoneme {foreign[0]!r}, which the lexicon does not "
                "have. Correct it, or remove the file to run G2P on all words again."
            )
        listed.add(word, phonemes)
    return listed.words


def write_oov_dictionary(path: Path, words: Pronunciations) -> None:
    lines = [f"{word}\t{' '.join(spoken)}\n" for word in words for spoken in words[word]]
    write_file(path, "".join([_HEADER, *lines]).encode())


def as_entries(spellings: Iterable[str], lexicon: Lexicon) -> list[str]:
    """Returns each word once. It gets the lexicon's letter case, if that has only one."""
    by_letters: dict[str, str] = {}
    for spelling in spellings:
        by_letters.setdefault(folded(spelling), plain(spelling))
    min_count = 0.99 * len(lexicon.words)
    if sum(word == word.lower() for word in lexicon.words) >= min_count:
        return list(by_letters)
    if sum(word == word.upper() for word in lexicon.words) >= min_count:
        return [spelling.upper() for spelling in by_letters.values()]
    return list(by_letters.values())
