"""Pronunciations of words: from a lexicon, or guessed from what it teaches."""

import os
from collections.abc import Iterable
from pathlib import Path

from sprint_bridge.language.lexicon import read_lexicon
from sprint_bridge.language.pronouncing import learn_pronouncing
from sprint_bridge.language.pronouncing_list import as_entries
from sprint_bridge.language.spelling import Spellings, without_markers
from sprint_bridge.log import ensure_logging, log
from sprint_bridge.text import read_text


def pronounce(
    lexicon: str | os.PathLike[str],
    words: str | Iterable[str] = (),
    *,
    text: str | os.PathLike[str] | None = None,
) -> dict[str, list[tuple[str, ...]]]:
    """Returns each word's pronunciations: the lexicon's, else one guess, else none.

    >>> pronounce("cmudict.dict", ["blorft"])

    Args:
        text: a file, of which the words that the lexicon lacks are added.
    """
    ensure_logging()
    given = read_lexicon(Path(lexicon))
    spellings = Spellings(given.words, given.aliases)
    found = {}
    for word in [words] if isinstance(words, str) else words:
        entries = filter(None, spellings.candidates(word))
        found[word] = list(dict.fromkeys(one for entry in entries for one in given.words[entry]))
    if text is not None:
        lacking = spellings.unknown(read_text(text, "text").split("\n"))
        found |= {word: [] for word in as_entries(without_markers(lacking), given)}
    if unknown := [word for word, pronunciations in found.items() if not pronunciations]:
        pronouncer = learn_pronouncing(given.words)
        message = "Guessing %d words. On held-out words, %.1f %% of the phonemes are wrong."
        log.info(message, len(unknown), 100 * pronouncer.error_rate)
        found |= {word: [phonemes] for word, phonemes in pronouncer.guess(unknown).items()}
    return found
