"""All words that a system can pronounce, and how it writes their sounds."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sprint_bridge.corpus.bliss import escaped
from sprint_bridge.errors import DataError
from sprint_bridge.formats.atomic import write_file
from sprint_bridge.language.lexicon import Lexicon, Pronunciations
from sprint_bridge.text import read_text

# No user's phoneme can be the same as one of these, as brackets in those are escaped.
SILENCE_SYMBOL = "[silence]"
BLANK_SYMBOL = "[blank]"
SEPARATOR_SYMBOL = "[separator]"
_WORD_END = "#"


def symbol_of(phoneme: str) -> str:
    return escaped(phoneme, r"#{}+@/\[\],\"'\\")


@dataclass(frozen=True)
class SystemWords:
    """A lexicon in the user's phonemes, which `update` and the aligner write in the model's.

    Args:
        inventory: the symbols that the model knows; for CTC, its classes in order.
        by_letters: whether words are pronounced by their characters.
        marks_ends: whether a word's last sound has a symbol of its own. That tells `a n` from
            `an` in CTC; a model with `SEPARATOR_SYMBOL` puts that after each word instead.
    """

    lexicon: Lexicon
    inventory: list[str]
    by_letters: bool
    marks_ends: bool

    def symbols(self, phonemes: Sequence[str]) -> tuple[str, ...]:
        *first, last = map(symbol_of, phonemes)
        if self.marks_ends:
            return (*first, last + _WORD_END)
        return (*first, last, *[SEPARATOR_SYMBOL] * (SEPARATOR_SYMBOL in self.inventory))

    def can_say(self, phonemes: Sequence[str]) -> bool:
        return bool(phonemes) and all(map(self.inventory.__contains__, self.symbols(phonemes)))

    def adding(self, words: Pronunciations) -> "SystemWords":
        """A word that is known already loses its old pronunciations."""
        added = {word: list(pronunciations) for word, pronunciations in words.items()}
        return replace(self, lexicon=replace(self.lexicon, words=self.lexicon.words | added))

    def in_symbols(
        self, words: Iterable[str], tokens: Mapping[str, tuple[str, ...]] | None = None
    ) -> Lexicon:
        """Returns those of the words whose sounds the model knows."""
        is_ctc = BLANK_SYMBOL in self.inventory
        result = Lexicon(
            inventory=self.inventory,
            special_phonemes={"blank": BLANK_SYMBOL} if is_ctc else {"silence": SILENCE_SYMBOL},
            tokens=dict(tokens or {}),
            evaluation=self.lexicon.evaluation,
        )
        known = set(self.inventory)
        for word in words:
            for symbols in filter(known.issuperset, map(self.symbols, self.lexicon.words[word])):
                result.add(word, symbols)
        return result

    def write(self, path: Path) -> None:
        stored = vars(self) | {"lexicon": vars(self.lexicon)}
        write_file(path, json.dumps(stored, separators=(",", ":")).encode())

    @classmethod
    def read(cls, path: Path) -> "SystemWords":
        try:
            stored = json.loads(read_text(path, "system's words"))
            given = stored["lexicon"]
            lexicon = Lexicon(
                words={word: list(map(tuple, spoken)) for word, spoken in given["words"].items()},
                aliases=dict(given["aliases"]),
                tokens={word: tuple(tokens) for word, tokens in given["tokens"].items()},
                evaluation={word: tuple(one) for word, one in given.get("evaluation", {}).items()},
            )
            return cls(**stored | {"lexicon": lexicon})
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise DataError(
                f"{path} is damaged ({error}). Remove it, and run `build` again."
            ) from error
