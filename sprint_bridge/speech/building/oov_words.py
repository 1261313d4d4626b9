"""Pronunciations for the out-of-vocabulary (OOV) words of a build."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from sprint_bridge.nn.data.markers import without_markers
from sprint_bridge.nn.io.system_files import G2P_MODEL
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.language.g2p import G2pModel, G2pTrainingError, train_g2p
from sprint_bridge.speech.language.lexicon import Lexicon
from sprint_bridge.speech.language.oov_dictionary import (
    as_entries,
    read_oov_dictionary,
    write_oov_dictionary,
)
from sprint_bridge.speech.language.spelling import Spellings

OOV_DICTIONARY = "guessed.dict"


@dataclass(frozen=True)
class OovWords:
    """Their pronunciations, the lexicon that G2P is trained on, and G2P if it was needed yet."""

    words: dict[str, list[tuple[str, ...]]]
    lexicon: Lexicon = field(compare=False)
    g2p: G2pModel | None = field(default=None, compare=False)
    failure: str = field(default="", compare=False)  # why there is no G2P

    def write(self, folder: Path) -> list[str]:
        """Writes the dictionary, and G2P for words that are added later. Returns warnings."""
        with contextlib.suppress(G2pTrainingError):
            (self.g2p or train_g2p(self.lexicon.words)).write(folder / G2P_MODEL)
        if not self.words:
            return []
        write_oov_dictionary(folder / OOV_DICTIONARY, self.words)
        return [f"G2P has pronounced {len(self.words)} OOV words. Check them in {OOV_DICTIONARY}."]


def pronounce_oov_words(
    spellings: list[str], lexicon: Lexicon, earlier: Path | None, problems: Problems
) -> OovWords:
    """Keeps the dictionary `earlier`, and adds the new words to it, the most frequent first."""
    words: dict[str, list[tuple[str, ...]]] = {}
    if earlier:
        with problems.caught("Unusable OOV dictionary"):
            words = read_oov_dictionary(earlier, lexicon)
    listed = Spellings(words)
    counts = Counter(without_markers(spellings))
    g2p = None
    if new := [spelling for spelling, _ in counts.most_common() if not listed.candidates(spelling)]:
        try:
            g2p = train_g2p(lexicon.words)
            predicted = g2p.predict(as_entries(new, lexicon))
            words |= {word: [phonemes] for word, phonemes in predicted.items()}
        except G2pTrainingError as error:
            return OovWords(words, lexicon, failure=str(error))
    return OovWords(words, lexicon, g2p)
