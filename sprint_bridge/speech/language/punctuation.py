"""Which signs are punctuation, and which of them a language uses as letters."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

from sprint_bridge.nn.data.markers import is_marker, without_markers
from sprint_bridge.speech.language.scripts import lacks_spaces, split_unspaced
from sprint_bridge.util.typography import INVISIBLE, plain

# Unicode calls these punctuation, but they are spoken, or are the brackets of markers.
_NOT_PUNCTUATION = "#%&/@\\\u00a7\u066a\u2030\uff03\uff05\uff06\uff20[]{}"
PUNCTUATION = INVISIBLE + "".join(
    sign
    for sign in map(chr, range(0x10000))
    if unicodedata.category(sign)[0] == "P" and sign not in _NOT_PUNCTUATION
)
# Some alphabets have these for clicks, glottal stops and length. As punctuation they end a word.
_CLOSING_SIGNS = "!?:\u00b7"
# These also stand at either edge of a word: for elision, for tone, or in a transliteration.
_EDGE_SIGNS = "'-*_\u05f3"
_MIN_LETTER_SHARE = 0.02  # of the words

# Dashes, ellipses and commas part words even without a blank, but not the digits of a number.
_SEPARATORS = "\u2013\u2014\u2015\u2026,;\u060c\u061b\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f"
_SEPARATOR = re.compile(rf"(?!(?<=\d),\d)(?:[{_SEPARATORS}]|-{{2,}}|\.{{3,}})")
_INNER_SIGN = re.compile(rf"[{_CLOSING_SIGNS}](?=[^\W\d_])")


def split_after_separators(part: str) -> list[str]:
    """Cuts `yes—no` into `yes—` and `no`."""
    ends = [] if is_marker(part) else [found.end() for found in _SEPARATOR.finditer(part)]
    pieces = (part[start:end] for start, end in zip([0, *ends], [*ends, len(part)], strict=True))
    return list(filter(None, pieces))


def without_dash(piece: str) -> str:
    """A hyphen at the end may be a letter, but `--` is none."""
    return piece.rstrip("-") if piece.endswith("--") else piece


def punctuation_beside(words: Collection[str]) -> str:
    """Returns the signs that are no letters, in the language of which these are the words."""
    edges = Counter(sign for word in words for sign in set(plain(word[:1] + word[-1:])))
    min_count = max(_MIN_LETTER_SHARE * len(words), 1)
    return _all_but({sign for sign in _CLOSING_SIGNS + _EDGE_SIGNS if edges[sign] > min_count})


def words_without_lexicon(texts: Iterable[str]) -> list[str]:
    """Returns each spelling once, without the punctuation around it.

    A closing sign is a letter if it often stands before one, as in `ta?a`. An edge sign is a
    letter unless it mostly encloses words.
    """
    texts = list(texts)
    parts = dict.fromkeys(part for text in texts for part in text.split())
    if lacks_spaces(texts):
        parts = dict.fromkeys(piece for part in parts for piece in _characters(part))
    forms = without_markers(map(plain, parts))
    pieces = [without_dash(piece) for part in parts for piece in split_after_separators(part)]
    inner = Counter(sign for form in forms for sign in set(_INNER_SIGN.findall(form)))
    letters = {sign for sign in inner if inner[sign] > _MIN_LETTER_SHARE * len(forms)}
    signs = _all_but(letters | {sign for sign in _EDGE_SIGNS if not _encloses(sign, forms)})
    spoken = (piece for piece in pieces if plain(piece).strip(PUNCTUATION))
    return list(dict.fromkeys(one if is_marker(one) else one.strip(signs) for one in spoken))


def _characters(part: str) -> list[str]:
    return [part] if is_marker(part) else split_unspaced(part)


def _encloses(sign: str, forms: Iterable[str]) -> bool:
    """Says whether most words that end with it are like `'go'` or `go,'`, and not like `ka'`."""
    ended = [form for form in (form.rstrip('.,;!?")') for form in forms) if form.endswith(sign)]
    votes = [
        form.startswith(sign) or form[-2] in ".,;!?" for form in ended if form.strip(PUNCTUATION)
    ]
    return 2 * sum(votes) > len(votes)


def _all_but(letters: Collection[str]) -> str:
    return "".join(sign for sign in PUNCTUATION if plain(sign) not in letters)
