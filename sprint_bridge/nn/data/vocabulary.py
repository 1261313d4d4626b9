"""Lists of the symbols that a text target is made of."""

import ast
import re
from collections import Counter
from collections.abc import Sequence

from sprint_bridge.nn.data.markers import is_marker
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.limits import MAX_SMALL_TEXT_BYTES
from sprint_bridge.util.text import read_text

_FORMS = "one symbol a line, `symbol index` lines, or a dictionary from symbol to index"
_NUMBERED = re.compile(r"(\S*)\s+(\d{1,9})")
_COMMENT = re.compile(r"#\s+[^\d\s]")
_WORD_START = "\u2581"  # SentencePiece's sign for a space
# What models of letters put between words. Where a model has several, the first is the likeliest.
_SEPARATORS = (" ", "<space>", "[space]", "|", _WORD_START, "<sp>", "<spc>", "\u2423")
# Files that look like lists of symbols, by their first characters.
_OTHER_FORMS = {
    r".{0,4096}[\x00-\x08]": "binary, like a pickle or a SentencePiece model",
    r"\s*<(\?xml|lexicon)": "XML, like a Bliss lexicon",
    r"#version": "a list of BPE merges",
    r"\[\s*[\"'].*,.*\]\s*$": "a list in brackets",
    r"\S+\t-?[\d.]+\n(\S+\t-?[\d.]+\n){0,999}?\S+\t-\d": "a table of pieces and scores",
    r"([^\n]*\n)?([^\s,;]+[,;]\d+(\n|$)){2}": "a table with commas or semicolons",
}


def _is_special(symbol: str) -> bool:
    """Tells markers and Kaldi's `#0` from what is spelt."""
    return is_marker(symbol) or re.fullmatch(r"#\d+", symbol) is not None


def is_alphabet(symbols: list[str]) -> bool:
    return all(len(symbol) == 1 or _is_special(symbol) for symbol in symbols)


def has_pieces(symbols: Sequence[str]) -> bool:
    """Says whether they are SentencePiece's parts of words."""
    return any(symbol.startswith(_WORD_START) and symbol != _WORD_START for symbol in symbols)


def separator_labels(symbols: Sequence[str]) -> list[int]:
    """Returns the indices of those that are named like a label between words."""
    small = [symbol.lower() for symbol in symbols]
    names = [name for name in _SEPARATORS if name != _WORD_START or not has_pieces(symbols)]
    # Beside another one, an underscore is rather a letter.
    found = [name for name in names if name in small] or [name for name in "_" if name in small]
    return list(map(small.index, found))


def read_vocabulary(path: str, may_hold_blanks: bool = False) -> list[str]:
    """Returns the symbols by index. Only those that are no words, like names, `may_hold_blanks`."""
    text = read_text(path, "vocabulary", MAX_SMALL_TEXT_BYTES)
    if not text.strip():
        raise DataError(f"The vocabulary {path} is empty.")
    for start, form in _OTHER_FORMS.items():
        if re.match(start, text, re.S):
            raise DataError(f"The vocabulary {path} is {form}, but must be {_FORMS}.")
    if text.lstrip().startswith("{") and text.rstrip().endswith("}") and ":" in text:
        indices = _dictionary(text, path)
    else:
        indices = _lines(text)
    symbols: dict[int, str] = {}
    for symbol, index in indices:
        if len(symbol.split()) > 1 and not may_hold_blanks:
            raise DataError(f"The vocabulary {path} holds {symbol[:80]!r}, but must be {_FORMS}.")
        # RETURNN's tables give <s> and </s> one index; no transcript holds those.
        if index in symbols and not _is_special(symbols[index]):
            raise DataError(
                f"The vocabulary {path} gives {symbols[index]!r} and {symbol!r} the index {index}. "
                "Each symbol needs its own; counts are no indices."
            )
        symbols[index] = symbol
    if not symbols or sorted(symbols) != list(range(len(symbols))):
        raise DataError(f"The vocabulary {path} must number its symbols from 0 without gaps.")
    commonest, count = Counter(symbols.values()).most_common(1)[0]
    if count > 1:
        raise DataError(f"The vocabulary {path} lists {commonest!r} {count} times.")
    return [symbols[index] for index in range(len(symbols))]


def _dictionary(text: str, path: str) -> list[tuple[str, int]]:
    try:
        table = dict(ast.literal_eval(text.strip()))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise DataError(f"The vocabulary {path} is no plain dictionary: {error}.") from error
    if not all(isinstance(index, int) for index in table.values()):
        raise DataError(f"The vocabulary {path} is a dictionary, but not from symbol to index.")
    return [(str(symbol), index) for symbol, index in table.items()]


def _lines(text: str) -> list[tuple[str, int]]:
    lines = [line for line in text.split("\n") if line and not _COMMENT.match(line)]
    # Several blanks on the last line are an editor's indentation, not the symbol for a space.
    if lines and len(lines[-1]) > 1 and not lines[-1].strip(" \t"):
        lines.pop()
    filled = [line for line in lines if line.strip(" \t")]
    # In a numbered table, the blank's own line is blanks and its index.
    rows = [_NUMBERED.fullmatch(x.strip()) or _NUMBERED.fullmatch(x.rstrip()) for x in filled]
    if all(rows):
        return [(row[1] or row[0][0], int(row[2])) for row in rows if row]
    symbols = [" ".join(line.split()) or line.strip(" \t") for line in filled]
    blanks = [place for place, line in enumerate(lines) if not line.strip(" \t")]
    if len(blanks) == 1 and is_alphabet(symbols) and "<space>" not in symbols:
        symbols.insert(blanks[0], " ")
    return [(symbol, index) for index, symbol in enumerate(symbols)]
