"""Scripts that put no spaces between words, such as Chinese, Japanese and Thai."""

from collections.abc import Iterable

import regex

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Line_Break=Complex_Context}]"
_SIGN = regex.compile(_UNSPACED)
# A character with the vowels that are written before, above and after it, and with small kana.
_CLUSTER = regex.compile(
    rf"(?={_UNSPACED})\p{{Logical_Order_Exception}}?\X"
    r"[\u0e30\u0e32\u0e45\u0eb0\u0eb2\p{Line_Break=Conditional_Japanese_Starter}]*"
)
# Punctuation and other signs stay with the letters before them.
_PIECE = regex.compile(
    rf"[^\w\s]*(?:{_CLUSTER.pattern}(?:(?![\p{{Ps}}\p{{Pi}}])[^\w\s])*|(?:(?!{_UNSPACED}).)+)"
)
_MAX_MEAN_WORD_CLUSTERS = 3.5


def has_unspaced_script(text: str) -> bool:
    return not text.isascii() and _SIGN.search(text) is not None


def lacks_spaces(texts: Iterable[str]) -> bool:
    """Says whether they have such a script, and nobody has put spaces between its words."""
    lines = [[part for part in text.split() if has_unspaced_script(part)] for text in texts]
    parts = [part for line in lines for part in line]
    if not any(len(line) > 1 for line in lines):
        return bool(parts)
    return len(_CLUSTER.findall(" ".join(parts))) > _MAX_MEAN_WORD_CLUSTERS * len(parts)


def is_mostly_unspaced(texts: Iterable[str]) -> bool:
    """Says whether such a script has most of their letters, in either way of spacing."""
    text = "".join(texts)
    return has_unspaced_script(text) and 2 * len(_SIGN.findall(text)) > sum(map(str.isalpha, text))


def split_unspaced(part: str) -> list[str]:
    """Cuts text without blanks into characters of such a script, and the runs between them.

    >>> split_unspaced("买iPhone吗?")
    ['买', 'iPhone', '吗?']
    """
    return _PIECE.findall(part) if has_unspaced_script(part) else [part]


def join_without_space(before: str, after: str) -> bool:
    """Says whether two words are written together, in a language that leaves spaces out."""
    return has_unspaced_script(before[-1:] + after[:1])
