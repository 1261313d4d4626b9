"""All words that a system can pronounce, and how it writes their sounds."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from sprint_bridge.nn.data.markers import without_markers
from sprint_bridge.nn.io.bliss import escaped
from sprint_bridge.speech.language.alphabet import SPACE, Alphabet
from sprint_bridge.speech.language.letter_to_sound import LetterToSound
from sprint_bridge.speech.language.lexicon import Lexicon, Pronunciations
from sprint_bridge.speech.language.scripts import has_unspaced_script
from sprint_bridge.speech.language.spelling import folded
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.held_file import Readable
from sprint_bridge.util.text import read_text
from sprint_bridge.util.typography import plain

# No user's phoneme can be the same as one of these, as brackets in those are escaped.
SILENCE_SYMBOL = "[silence]"
BLANK_SYMBOL = "[blank]"
SEPARATOR_SYMBOL = "[separator]"
WORD_END = "#"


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
        spelling: gives new words their phones, if the build has taken some from the spelling.
        language: whose rules read numbers.
    """

    lexicon: Lexicon
    inventory: list[str]
    by_letters: bool
    marks_ends: bool
    spelling: LetterToSound | None = None
    language: str | None = None

    @property
    def spells_words(self) -> bool:
        """Whether a word's letters are enough to pronounce it."""
        return self.by_letters or self.spelling is not None

    @cached_property
    def labels(self) -> list[str]:
        """The phonemes or letters of the inventory, as a user writes them."""
        own = (SILENCE_SYMBOL, BLANK_SYMBOL, SEPARATOR_SYMBOL)
        symbols = (one.removesuffix(WORD_END) for one in self.inventory if one not in own)
        return list(dict.fromkeys(map(unquote, symbols)))

    def symbols(self, phonemes: Sequence[str]) -> tuple[str, ...]:
        *first, last = (SEPARATOR_SYMBOL if one == SPACE else symbol_of(one) for one in phonemes)
        if self.marks_ends:
            return tuple(map(self._or_other_form, (*first, last + WORD_END)))
        # A model of Chinese may have that label, and give it seldom or never.
        is_separated = SEPARATOR_SYMBOL in self._known and not has_unspaced_script(phonemes[-1])
        return (*first, last, *[SEPARATOR_SYMBOL] * is_separated)

    def _or_other_form(self, symbol: str) -> str:
        """Training may have had a sound only at the ends of words, or never there."""
        other = symbol.removesuffix(WORD_END) if symbol.endswith(WORD_END) else symbol + WORD_END
        return other if symbol not in self._known and other in self._known else symbol

    def in_phones(self) -> "SystemWords":
        """Returns a CTC model's words as the HMM has them that places their boundaries."""
        phones = {symbol.removesuffix(WORD_END) for symbol in self.inventory} - {BLANK_SYMBOL}
        return replace(self, inventory=[*sorted(phones), SILENCE_SYMBOL], marks_ends=False)

    def can_say(self, phonemes: Sequence[str]) -> bool:
        return bool(phonemes) and self._known.issuperset(self.symbols(phonemes))

    def spelt(self, *forms: str) -> list[tuple[str, ...]]:
        """Returns a word's pronunciations in a model of letters, from the ways to write it."""
        found = dict.fromkeys(one for form in forms for one in self._alphabet.spellings(form))
        return list(filter(self.can_say, found))

    def in_labels(self, phonemes: Sequence[str]) -> tuple[str, ...]:
        """Returns a lexicon's phonemes in the letter case and Unicode form of the model's.

        The lexicons of fairseq and Flashlight end each word with `|`, which is left out.
        """
        if self.can_say(phonemes):
            return tuple(phonemes)
        if SEPARATOR_SYMBOL in self._known and len(phonemes) > 1 and phonemes[-1] == "|":
            phonemes = phonemes[:-1]
        form, table = self._labels_by_form
        return tuple(table.get(form(one), one) for one in phonemes)

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.inventory)

    @cached_property
    def _alphabet(self) -> Alphabet:
        return Alphabet(self.labels, has_space=SEPARATOR_SYMBOL in self._known)

    @cached_property
    def _labels_by_form(self) -> tuple[Callable[[str], str], dict[str, str]]:
        """In a set with both letter cases, such as SAMPA, the case tells phonemes apart."""
        text = "".join(without_markers(self.labels))
        form = folded if text.islower() or text.isupper() else plain
        return form, {form(label): label for label in self.labels}

    def adding(self, words: Pronunciations) -> "SystemWords":
        """A word that is known already loses its old pronunciations."""
        added = {word: list(pronunciations) for word, pronunciations in words.items()}
        return replace(self, lexicon=replace(self.lexicon, words=self.lexicon.words | added))

    def in_symbols(
        self, words: Iterable[str], tokens: Mapping[str, tuple[str, ...]] | None = None
    ) -> Lexicon:
        """Returns those of the words whose sounds the model knows."""
        pauses = {"silence": SILENCE_SYMBOL, "blank": BLANK_SYMBOL}
        result = Lexicon(
            inventory=self.inventory,
            special_phonemes={kind: one for kind, one in pauses.items() if one in self._known},
            tokens=dict(tokens or {}),
            evaluation=self.lexicon.evaluation,
        )
        for word in words:
            spoken = map(self.symbols, self.lexicon.words[word])
            for symbols in filter(self._known.issuperset, spoken):
                result.add(word, symbols)
        return result

    def write(self, path: Path) -> None:
        stored = {field.name: getattr(self, field.name) for field in fields(self)}
        stored["lexicon"] = vars(self.lexicon)
        stored["spelling"] = self.spelling and asdict(self.spelling)
        write_file(path, json.dumps(stored, separators=(",", ":")).encode())

    @classmethod
    def read(cls, path: Readable) -> "SystemWords":
        try:
            stored = json.loads(read_text(path, "system's words"))
            given = stored["lexicon"]
            lexicon = Lexicon(
                words={word: list(map(tuple, spoken)) for word, spoken in given["words"].items()},
                aliases=dict(given["aliases"]),
                tokens={word: tuple(tokens) for word, tokens in given["tokens"].items()},
                evaluation={word: tuple(one) for word, one in given.get("evaluation", {}).items()},
            )
            if rules := stored.get("spelling"):
                table = {letters: tuple(sounds) for letters, sounds in rules["table"].items()}
                rules = LetterToSound(**rules | {"table": table})
            return cls(**stored | {"lexicon": lexicon, "spelling": rules})
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise DataError(
                f"{path} is damaged ({error}). Remove it, and run `build` again."
            ) from error
