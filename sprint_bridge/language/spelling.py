"""Markers, and how the spellings in a text find the words of a lexicon."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping

_MARKER = re.compile(r"\[.+\]|<.+>|\{.+\}|\+\+.+\+\+|!SIL", re.I)
_APOSTROPHES = "\u2018\u2019\u02bc\u2032\u00b4`"
_HYPHENS = "\u2010\u2011"
_INVISIBLE = "\u00ad\u200b\u200e\u200f\u2060\ufeff"
_PLAIN = str.maketrans(
    _APOSTROPHES + _HYPHENS, "'" * len(_APOSTROPHES) + "-" * len(_HYPHENS), _INVISIBLE
)
# Signs that are spoken, such as & and %, and the brackets of markers are not among these.
_NEVER_LETTERS = (
    '.,;"()\u00ab\u00bb\u2039\u203a\u201a\u201c\u201d\u201e\u00a1\u00bf\u2013\u2014\u2026'
    "\u060c\u061b\u061f\u06d4\u0964\u0965\u1362\u1363\u3001\u3002\u300c\u300d"
    "\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f"
)
_SOMETIMES_LETTERS = "!?:-"  # Some alphabets have them for clicks, glottal stops and length.
_PUNCTUATION = _NEVER_LETTERS + _SOMETIMES_LETTERS + "'"
_BETWEEN_WORDS = re.compile(r"[\u2013\u2014\u2026,;]|--|\.\.\.")
_MOST_CLINGING = 6
_REMEMBERED = 2**17
_LETTER_SHARE = 0.02  # A sign at the edge of more of a lexicon's words is one of its letters.


def is_marker(word: str) -> bool:
    """Says whether it is like [noise], <UNK> or !SIL, which are neither printed nor counted."""
    return _MARKER.fullmatch(word) is not None


def without_markers(words: Iterable[str]) -> list[str]:
    return [word for word in words if not is_marker(word)]


def plain(spelling: str) -> str:
    """Removes the differences that only keyboards and typesetting make."""
    if spelling.isascii() and "`" not in spelling:
        return spelling
    return unicodedata.normalize("NFC", spelling.translate(_PLAIN))


def folded(spelling: str) -> str:
    """Also removes letter case. Unlike `str.casefold`, it keeps Maße from becoming Masse."""
    return plain(spelling).replace("\u0130", "i").lower()


def letters(word: str) -> tuple[str, ...]:
    """A marker is one sound."""
    return (folded(word),) if is_marker(word) else tuple(folded(word).replace(" ", ""))


def words_without_lexicon(texts: Iterable[str]) -> list[str]:
    """Returns each spelling once, without punctuation. A sign seen within a word is a letter."""
    parts = dict.fromkeys(part for text in texts for part in text.split())
    inner = {sign for part in parts for sign in plain(part).strip(_PUNCTUATION)}
    signs = _NEVER_LETTERS + "".join(set(_SOMETIMES_LETTERS) - inner)
    pieces = (piece for part in parts for piece in _BETWEEN_WORDS.split(part))
    words = (piece.strip(signs) for piece in pieces if plain(piece).strip(_PUNCTUATION))
    return list(dict.fromkeys(words))


class Spellings:
    """Finds words by their exact spelling, or else regardless of typography and letter case.

    Args:
        aliases: further spellings, each with its word, or with "" if it stands for none.
    """

    def __init__(self, words: Iterable[str], aliases: Mapping[str, str] | None = None) -> None:
        self._exact = {word: word for word in words}
        for alias, word in (aliases or {}).items():
            self._exact.setdefault(alias, word)
        self._similar: dict[str, list[str]] = {}
        for name in self._exact:
            self._similar.setdefault(_coarse(name), []).append(name)
        self._most_parts = 1 + max((name.count(" ") for name in self._exact), default=0)
        edges = Counter(sign for name in self._exact for sign in set(plain(name[:1] + name[-1:])))
        least = max(_LETTER_SHARE * len(self._exact), 1)
        signs = [sign for sign in _SOMETIMES_LETTERS + "'" if edges[sign] <= least]
        self._punctuation = _NEVER_LETTERS + "".join(signs)
        self._match = functools.lru_cache(_REMEMBERED)(self._find)

    def candidates(self, spelling: str) -> list[str]:
        """Returns the words that fit best. POLISH has two if Polish and polish are known."""
        if spelling in self._exact:
            return [self._exact[spelling]]
        wanted = plain(spelling)
        names = {name: plain(name) for name in self._similar.get(_coarse(spelling), ())}
        fitting = (
            [name for name, form in names.items() if form == wanted]
            or [name for name, form in names.items() if form[:1].upper() + form[1:] == wanted]
            or [name for name, form in names.items() if _differ_in_case(form, wanted)]
        )
        return list(dict.fromkeys(self._exact[name] for name in fitting))

    def matches(self, text: str) -> list[tuple[str, list[str]]]:
        """Cuts a text into spellings, each with its candidates. A word may hold spaces.

        Punctuation is left out, unless a word has it.
        """
        parts = text.split()
        found = []
        position = 0
        while position < len(parts):
            for span in range(min(self._most_parts, len(parts) - position), 0, -1):
                match = self._match(" ".join(parts[position : position + span]))
                if match[1]:
                    found.append(match)
                    break
            else:
                found += map(self._match, _BETWEEN_WORDS.split(parts[position]))
            position += span
        return [(spelling, words) for spelling, words in found if spelling and words != [""]]

    def words_of(self, text: str) -> list[str]:
        """Takes the first of several candidates. Unknown words stay as they are."""
        return [words[0] if words else spelling for spelling, words in self.matches(text)]

    def unknown(self, texts: Iterable[str]) -> list[str]:
        """Returns each place where the texts have a spelling without a word."""
        return [one for text in texts for one, words in self.matches(text) if not words]

    def _find(self, spelling: str) -> tuple[str, list[str]]:
        """Takes off as little punctuation as it must, so that `'em,` and `Mr.,` are found."""
        if words := self.candidates(spelling):
            return spelling, words
        form = plain(spelling)
        if not form.strip(_PUNCTUATION):
            return "", []
        before = min(len(form) - len(form.lstrip(self._punctuation)), _MOST_CLINGING)
        after = min(len(form) - len(form.rstrip(self._punctuation)), _MOST_CLINGING)
        cuts = [(left, right) for left in range(before + 1) for right in range(after + 1)]
        for left, right in sorted(cuts, key=sum)[1:]:
            if words := self.candidates(shorter := form[left : len(form) - right]):
                return shorter, words
        bare = form.strip(self._punctuation)
        return bare, self.candidates(bare)


def _coarse(spelling: str) -> str:
    """Is the same for all spellings that may differ in case only."""
    return folded(spelling).upper()


def _differ_in_case(first: str, second: str) -> bool:
    # Capitals lose the sharp s and the dotless i, so that those words are found from that side.
    return folded(first) == folded(second) or first.upper() == second or second.upper() == first
