"""Phones from a word's spelling: by a linguist's table, or else one for each letter."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import regex
from anyascii import anyascii

from sprint_bridge.nn.data.markers import is_marker
from sprint_bridge.speech.language.numbers import Sounds, has_digits
from sprint_bridge.speech.language.spelling import SILENT_SIGNS, folded
from sprint_bridge.speech.language.spreadsheets import rows_of
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.text import read_text

# One sign is a syllable. Decomposing takes Korean apart; these are romanised.
_SYLLABLES = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Ethiopic}\p{Cherokee}\p{Canadian_Aboriginal}\p{Yi}\p{Vai}]+"
)
_HAN = regex.compile(r"\p{Han}")
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
# What changes the letter before it: accents, marks of tone and length, nukta and virama.
_MODIFIER = (
    r"[\u0300-\u036f\u1dc0-\u1dff\p{Lm}\p{Sk}\p{No}\d':"
    r"\p{ccc=7}\p{ccc=9}\p{ccc=107}\p{ccc=122}\u0e47\u0e4c]"
)
_LETTER = regex.compile(rf"(?s).{_MODIFIER}*")
_SILENT = regex.compile(rf"[{re.escape(SILENT_SIGNS)}\p{{Cf}}\u110b]")  # the last is Korean's
_MIN_MODIFIED_COUNT = 30  # of a letter with modifiers, for it to be a phone of its own
_MIN_DIGIT_WORD_SHARE = 0.1  # where digits are letters, or the numbers of tones
_COMMENT = re.compile(r"(^|\s)#.*")
_HEADINGS = {"letter", "letters", "grapheme", "graphemes", "spelling", "orthography"}


@dataclass(frozen=True)
class LetterToSound:
    """Pronounces any word that is no number. A system stores it for new words.

    Args:
        table: sounds by their spelling, of which the longest that fits is taken.
        modified: the letters with accents and other modifiers that are phones of their own.
            The others sound as without them.
        reads_digits: whether digits in a word are part of the orthography.
        has_tones: whether the vowels of Chinese characters get the marks of Mandarin's tones.
    """

    table: Mapping[str, Sounds] = field(default_factory=dict)
    modified: Collection[str] = ()
    reads_digits: bool = False
    has_tones: bool = False

    @classmethod
    def fitted(cls, table: Mapping[str, Sounds], words: Iterable[str]) -> "LetterToSound":
        """Takes each occurrence of a word in the training text."""
        counts = Counter(words)
        mixed = sum(has_digits(word) and any(map(str.isalpha, word)) for word in counts)
        reads_digits = mixed > _MIN_DIGIT_WORD_SHARE * len(counts) or any(map(has_digits, table))
        rules = cls(table, reads_digits=reads_digits, has_tones=_is_chinese(counts))
        letters: Counter[str] = Counter()
        for word, count in counts.items():
            for letter in rules.unlisted_letters(word):
                letters[letter] += count
        common = (letter for letter, count in letters.items() if count >= _MIN_MODIFIED_COUNT)
        return replace(rules, modified=sorted(one for one in common if one != _bare(one)))

    def is_number(self, word: str) -> bool:
        return has_digits(word) and not (self.reads_digits and any(map(str.isalpha, word)))

    def sounds(self, word: str) -> Sounds:
        """Returns none for a number, a marker, or a sign such as `%`.

        >>> LetterToSound({"ng": ("ŋ",)}).sounds("Ngá")
        ('ŋ', 'a')
        """
        found: list[str] = []
        for part in self._parts(word):
            if isinstance(part, tuple):
                found += part
            else:
                found.append(part if part in self.modified else _bare(part))
        return tuple(found)

    def unlisted_letters(self, word: str) -> list[str]:
        """Returns those that the table does not cover, each with its modifiers."""
        return [part for part in self._parts(word) if isinstance(part, str)]

    @cached_property
    def _listed(self) -> re.Pattern[str]:
        spellings = sorted(self.table, key=len, reverse=True)
        return re.compile("|".join(map(re.escape, spellings)) or "(?!)")

    def _parts(self, word: str) -> Iterator[Sounds | str]:
        if is_marker(word) or self.is_number(word) or not self._has_letter(word):
            return
        text = _decomposed(word)
        at = 0
        while at < len(text):
            if found := self._listed.match(text, at):
                yield self.table[found[0]]
                at = found.end()
                while text[at : at + 1] and unicodedata.combining(text[at]):  # not in the table
                    if self._listed.match(text, at):
                        break
                    at += 1
                continue
            following = self._listed.search(text, at)
            end = following.start() if following else len(text)
            yield from _letters(_in_pinyin(text[at:end]) if self.has_tones else text[at:end])
            at = end

    def _has_letter(self, word: str) -> bool:
        return any(map(str.isalpha, word)) or _decomposed(word) in self.table


def read_letter_to_sound(path: Path) -> dict[str, Sounds]:
    """A line is a spelling and its sounds. Without sounds, the spelling is silent."""
    lines = read_text(path, "letter-to-sound table").replace("\ufeff", "").split("\n")
    rows = (" ".join(cells).split() for cells in rows_of([_COMMENT.sub("", x) for x in lines]))
    entries = [(number, row[0], tuple(row[1:])) for number, row in enumerate(rows, 1) if row]
    table: dict[str, Sounds] = {}
    for number, spelling, sounds in entries:
        if not table and spelling.lower() in _HEADINGS:
            continue
        if table.setdefault(_decomposed(spelling), sounds) != sounds:
            raise DataError(
                f"Line {number} of the letter-to-sound table {path} gives {spelling!r} other "
                "sounds than an earlier line. Capitals count as small letters. Remove one line, "
                "and put the words that differ into a --lexicon."
            )
    if 2 * sum(map(bool, table.values())) <= len(table):
        raise DataError(
            f"{path} is no letter-to-sound table, whose lines are a spelling, a blank and its "
            "sounds, such as `ng ŋ`."
        )
    return table


def romanised(word: str) -> str:
    """Returns its small Latin letters, as a model of English would spell what it hears."""
    return re.sub("[^a-z]", "", anyascii(word).lower())


def _is_chinese(words: Iterable[str]) -> bool:
    """Japanese has the same characters, but more kana than those."""
    text = "".join(words)
    return len(_HAN.findall(text)) > 10 * len(_KANA.findall(text))


def _in_pinyin(text: str) -> str:
    from pypinyin import Style, lazy_pinyin  # Its dictionaries take long to load.

    return str(_HAN.sub(lambda found: lazy_pinyin(found[0], Style.TONE)[0], text))


def _letters(text: str) -> Iterator[str]:
    composed = unicodedata.normalize("NFC", text)
    alphabetic = _SYLLABLES.sub(lambda found: romanised(found[0]), composed)
    for letter in _LETTER.findall(unicodedata.normalize("NFD", alphabetic)):
        if not _SILENT.match(letter):
            yield unicodedata.normalize("NFC", letter)


def _bare(letter: str) -> str:
    return unicodedata.normalize("NFD", letter)[0]


def _decomposed(word: str) -> str:
    return unicodedata.normalize("NFD", folded(word))
