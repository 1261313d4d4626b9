"""Pronunciations for the training words that the lexicon lacks."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from sprint_bridge.corpus.problems import Problems
from sprint_bridge.formats.system import PRONOUNCER
from sprint_bridge.language.lexicon import Lexicon
from sprint_bridge.language.pronouncing import Pronouncer, TooLittleToLearnError, learn_pronouncing
from sprint_bridge.language.pronouncing_list import as_entries, read_guesses, write_guesses
from sprint_bridge.language.spelling import Spellings, without_markers

GUESSES = "guessed.dict"


@dataclass(frozen=True)
class Guesses:
    """The guessed words, the lexicon that teaches them, and its model if that was needed yet."""

    words: dict[str, list[tuple[str, ...]]]
    lexicon: Lexicon = field(compare=False)
    pronouncer: Pronouncer | None = field(compare=False)

    def write(self, folder: Path) -> list[str]:
        """Writes the list, and the model for words that are added later. Returns warnings."""
        with contextlib.suppress(TooLittleToLearnError):
            (self.pronouncer or learn_pronouncing(self.lexicon.words)).write(folder / PRONOUNCER)
        if not self.words:
            return []
        write_guesses(folder / GUESSES, self.words)
        return [f"{len(self.words)} words have guessed pronunciations. Correct them in {GUESSES}."]


def guess_unknown(
    needed: list[str], wanted: list[str], lexicon: Lexicon, earlier: Path | None, problems: Problems
) -> Guesses:
    """Keeps the list `earlier`, and adds the new words to it, the most frequent first.

    Training cannot do without the `needed` spellings. The `wanted` ones are the language model's.
    """
    words: dict[str, list[tuple[str, ...]]] = {}
    if earlier:
        with problems.caught("Unusable guesses"):
            words = read_guesses(earlier, lexicon)
    listed = Spellings(words)
    counts = Counter(without_markers(needed + wanted))
    pronouncer = None
    if new := [spelling for spelling, _ in counts.most_common() if not listed.candidates(spelling)]:
        try:
            pronouncer = learn_pronouncing(lexicon.words)
            guessed = pronouncer.guess(as_entries(new, lexicon))
            words |= {word: [phonemes] for word, phonemes in guessed.items()}
        except TooLittleToLearnError as error:
            if not set(needed).isdisjoint(new):
                problems.add("Unknown words cannot be guessed", str(error).rstrip("."))
    return Guesses(words, lexicon, pronouncer)
