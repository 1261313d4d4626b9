"""Pronunciations of words: from a lexicon, or by G2P that is trained on it."""

import os
from collections.abc import Iterable
from pathlib import Path

from sprint_bridge.nn.data.markers import without_markers
from sprint_bridge.speech.language.g2p import train_g2p
from sprint_bridge.speech.language.lexicon import read_lexicon
from sprint_bridge.speech.language.oov_dictionary import as_entries
from sprint_bridge.speech.language.spelling import Spellings
from sprint_bridge.util.log import ensure_logging, log
from sprint_bridge.util.text import read_text


def pronounce(
    lexicon: str | os.PathLike[str],
    words: str | Iterable[str] = (),
    *,
    text: str | os.PathLike[str] | None = None,
) -> dict[str, list[tuple[str, ...]]]:
    """Returns each word's pronunciations: the lexicon's, else one by G2P, else none.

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
        lacking = given.normaliser().oov_words(read_text(text, "text").split("\n"))
        found |= {word: [] for word in as_entries(without_markers(lacking), given)}
    if oov_words := [word for word, pronunciations in found.items() if not pronunciations]:
        g2p = train_g2p(given.words)
        message = "G2P pronounces %d OOV words. Its held-out phoneme error rate is %.1f %%."
        log.info(message, len(oov_words), 100 * g2p.error_rate)
        found |= {word: [phonemes] for word, phonemes in g2p.predict(oov_words).items()}
    return found
