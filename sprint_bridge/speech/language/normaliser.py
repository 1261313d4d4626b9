"""The one way from written text to words, for training, LM text, alignment and scoring."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sprint_bridge.nn.data.markers import is_marker, without_markers
from sprint_bridge.speech.language.punctuation import (
    PUNCTUATION,
    punctuation_beside,
    split_after_separators,
    without_dash,
    words_without_lexicon,
)
from sprint_bridge.speech.language.scripts import has_unspaced_script, lacks_spaces, split_unspaced
from sprint_bridge.speech.language.spelling import Spellings, caseless
from sprint_bridge.util.typography import plain

# Spellings in a text that stand for no word, as a pause may be anywhere.
NO_WORDS = dict.fromkeys(("<s>", "</s>", "[SILENCE]", "[BLANK]", "!SIL", "<sil>"), "")
# As in `[laughs]`, `[door slams]` and `<noise>`, but not in `ng[a]`, where an editor adds a letter.
_NOTE = re.compile(
    r"(?<![^\W\d_\u3000-\U0003ffff])\[[^\[\]]{1,200}\]|(?<!\S)(<[^\s<>]+>|\{[^\s{}]+\})(?=[.,;!?]*(\s|$))"
)
_MAX_SIGNS_AT_EDGE = 6
_CACHED_SPELLINGS = 2**17


@dataclass(frozen=True, slots=True)
class TextWord:
    """One word of a text.

    Args:
        written: as the text has it, with the punctuation around it.
        spelling: without the punctuation that is no part of the word.
        candidates: the vocabulary's words that fit best; none if it is out of vocabulary (OOV).
        is_joined: whether the text has no blank before it.
    """

    written: str
    spelling: str
    candidates: tuple[str, ...]
    is_joined: bool = False

    @property
    def word(self) -> str:
        return self.candidates[0] if self.candidates else self.spelling


@dataclass(frozen=True)
class TextNormaliser:
    """Finds a vocabulary's words in text as people write it. `Lexicon.normaliser` makes one.

    In a script without spaces, the longest word that fits is taken, or else one character. A note
    in brackets is no word, unless the vocabulary has it.

    >>> TextNormaliser(("go", "new york")).words("“Go,” New York!")
    ['go', 'new york']

    Args:
        vocabulary: the known words. They may hold spaces and punctuation.
        aliases: further spellings, each with its word, or with "" if it stands for none.
        evaluation: what a word counts as in an error rate, if not as itself.
    """

    vocabulary: tuple[str, ...] = field(repr=False)
    aliases: Mapping[str, str] = field(default_factory=dict, repr=False)
    evaluation: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)

    @classmethod
    def without_lexicon(cls, texts: Iterable[str]) -> "TextNormaliser":
        """Takes the words of the texts as the vocabulary."""
        return cls(tuple(without_markers(words_without_lexicon(texts))))

    def read(self, text: str) -> list[TextWord]:
        """What is no word, such as a dash, joins the word before it, or else the first."""
        words: list[TextWord] = []
        written: list[list[str]] = [[]]
        for stretch, found in self._matches(text):
            if found.spelling:
                written += [[]] if words else []
                words.append(found)
            written[-1].append(stretch)
        texts = ["".join(stretches) for stretches in written]
        return [
            replace(word, written=own.lstrip(), is_joined=own[0] != " ")
            for word, own in zip(words, texts, strict=False)
        ]

    def words(self, text: str) -> list[str]:
        """Spells them as the vocabulary does. OOV words lose only punctuation and typography."""
        return [found.word for _, found in self._matches(text) if found.spelling]

    def oov_words(self, texts: Iterable[str]) -> list[str]:
        """Returns each occurrence of a word that the vocabulary lacks."""
        matches = (found for text in texts for _, found in self._matches(text))
        return [found.spelling for found in matches if found.spelling and not found.candidates]

    def scored(self, words: Iterable[str]) -> list[str]:
        """Returns what an error rate counts: no markers, and each part of a word with spaces."""
        tokens = (token for word in words for token in self.evaluation.get(word, (word,)))
        return [part for token in without_markers(tokens) for part in plain(token).split()]

    @functools.cached_property
    def _index(self) -> "_Index":
        return _Index(Spellings(self.vocabulary, NO_WORDS | dict(self.aliases)))

    def _matches(self, text: str) -> Iterator[tuple[str, TextWord]]:
        """Yields the whole text in stretches, each with what it stands for."""
        text = _NOTE.sub(self._index.known_note, text)
        splits = has_unspaced_script(text) and lacks_spaces([text])
        pieces = [piece for part in text.split() for piece in self._index.pieces(part, splits)]
        start = 0
        while start < len(pieces):
            found, count = self._index.longest_match(pieces, start)
            yield "".join(pieces[start : start + count]), found
            start += count


class _Index:
    """Looks pieces of text up. A piece starts with a blank if it follows one."""

    def __init__(self, spellings: Spellings) -> None:
        self._spellings = spellings
        names = list(spellings)
        self._punctuation = punctuation_beside([name for name in names if not is_marker(name)])
        # Only text that starts like an entry of several pieces is tried as one.
        phrases = (
            tuple(_phrase_key(piece) for part in name.split() for piece in split_unspaced(part))
            for name in names
            if " " in name or has_unspaced_script(name)
        )
        self._phrase_starts = {keys[:end] for keys in phrases for end in range(1, len(keys))}
        cached = functools.lru_cache(_CACHED_SPELLINGS)
        self.pieces = cached(self._pieces)
        self._match = cached(self._look_up)
        self._key = cached(_phrase_key)

    def longest_match(self, pieces: Sequence[str], start: int) -> tuple[TextWord, int]:
        """Returns the word that starts there, and how many pieces it takes."""
        keys: tuple[str, ...] = ()
        while self._phrase_starts and start + len(keys) + 1 < len(pieces):
            longer = (*keys, self._key(pieces[start + len(keys)]))
            if longer not in self._phrase_starts:
                break
            keys = longer
        for count in range(len(keys) + 1, 1, -1):
            if (found := self._match("".join(pieces[start : start + count]))).candidates:
                return found, count
        return self._match(pieces[start]), 1

    def known_note(self, note: re.Match[str]) -> str:
        return f" {note[0]} " if self._spellings.candidates(note[0]) else " "

    def _pieces(self, part: str, splits_unspaced: bool) -> list[str]:
        pieces = split_after_separators(part)
        if splits_unspaced:
            pieces = [piece for longer in pieces for piece in split_unspaced(longer)]
        first, *rest = pieces
        return [f" {part}"] if not rest or self._known(part) else [f" {first}", *rest]

    def _look_up(self, stretch: str) -> TextWord:
        """What stands for no word gets an empty spelling."""
        written = stretch.lstrip()
        if found := self._known(written):
            return TextWord(written, "", ()) if found.candidates == ("",) else found
        form = plain(without_dash(written))
        bare = form.strip(self._punctuation) if form.strip(PUNCTUATION) else ""
        return TextWord(written, bare, ())

    def _known(self, written: str) -> TextWord | None:
        for spelling in self._with_less_punctuation(written):
            if candidates := self._spellings.candidates(spelling):
                return TextWord(written, spelling, tuple(candidates))
        return None

    def _with_less_punctuation(self, written: str) -> Iterator[str]:
        """Takes off as little as it can first, so that `'em,` and `Mr.,` are found."""
        yield written
        form = plain(without_dash(written))
        if form.strip(PUNCTUATION):
            before = min(len(form) - len(form.lstrip(self._punctuation)), _MAX_SIGNS_AT_EDGE)
            after = min(len(form) - len(form.rstrip(self._punctuation)), _MAX_SIGNS_AT_EDGE)
            cuts = [(left, right) for left in range(before + 1) for right in range(after + 1)]
            yield from (form[left : len(form) - right] for left, right in sorted(cuts, key=sum))
            yield form.strip(self._punctuation)


def _phrase_key(piece: str) -> str:
    return caseless(piece).strip(PUNCTUATION + " ")
