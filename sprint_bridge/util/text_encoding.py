"""Bytes to text. An encoding is never guessed: it is stated, or else UTF-8 or Windows' Latin."""

import codecs
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from sprint_bridge.util.errors import DataError
from sprint_bridge.util.log import log

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",  # It starts with the mark of UTF-16.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_XML_ENCODING = re.compile(rb"""\s*<\?xml[^>]*\sencoding\s*=\s*["']([\w.:-]+)""")
# `surrogateescape` makes each byte that is not UTF-8 a character from U+DC80 on.
_ESCAPED = re.compile(r"[\udc80-\udcff]")
_WINDOWS_LATIN = {0xDC00 + b: bytes([b]).decode("cp1252", "replace") for b in range(128, 256)}
# Windows' dots, quotes, dashes and hard space, and Spanish's inverted marks.
_WINDOWS_SIGNS = b"\x85\x91\x92\x93\x94\x96\x97\xa0\xab\xbb\xa1\xbf".decode(
    "ascii", "surrogateescape"
)
_WORD = re.compile(r"[A-Za-z\x80-\U0010ffff]+")
# No Latin word holds these bytes. The second byte of such a character may be an ASCII letter.
_SHIFT_JIS_KANA = re.compile(r"[\udc81-\udc83]")
# A last letter of a word with such signs after it, as in `groß“`, happens to be valid UTF-8.
_LETTER_WITH_SIGNS = re.compile(rb"[\xc9\xdf-\xef][\x85\x91-\x97\xa0\xab\xbb]+")
_MAX_ACCENTED_SHARE = 2 / 3  # of the letters, as in `été`
_JUDGED_CHARACTERS = 2**20
_QUOTED_CHARACTERS = 20
_reported_folders: set[str] = set()


def decoded(blocks: Iterable[bytes], source: str) -> Iterator[str]:
    """Reads the bytes that do not fit as Windows' Latin. `source` names the file in errors."""
    blocks = iter(blocks)
    encoding = _stated_encoding(start := next(blocks, b""))
    try:
        b"-".decode(encoding, "ignore")  # This refuses codecs that are not for text, such as zlib.
        decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
        for block, following in itertools.pairwise(itertools.chain([start], blocks, [b""])):
            text = decoder.decode(block, final=not following)
            if "\0" in text:
                raise DataError(
                    f"The {source} is binary, or is UTF-16 without a byte-order mark. "
                    "Save it as plain text in the encoding UTF-8."
                )
            if not text.isascii() and (first := _ESCAPED.search(text)):
                _refuse_other_scripts(text, first.start(), source)
                _report_latin(_as_windows_latin(_word_at(text, first.start())), source)
                text = _as_windows_latin(text)
            yield text
    except (LookupError, UnicodeError) as error:
        raise DataError(f"The {source} cannot be read as {encoding}: {error}.") from error


def _stated_encoding(start: bytes) -> str:
    marked = (name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark))
    declared = _XML_ENCODING.match(start)
    return next(marked, declared[1].decode() if declared else "utf-8")


def _refuse_other_scripts(text: str, first_escaped: int, source: str) -> None:
    """In Latin script a word has few letters beyond ASCII; in other scripts it has no others."""
    start = max(first_escaped - _JUDGED_CHARACTERS // 2, 0)
    words = _WORD.findall(text, start, start + _JUDGED_CHARACTERS)
    all_bytes = foreign_bytes = 0
    for word in (word.strip(_WINDOWS_SIGNS) for word in words):
        if len(word) > 1 and (beyond_ascii := sum(not char.isascii() for char in word)):
            content = word.encode(errors="surrogateescape")
            all_bytes += len(content)
            if _SHIFT_JIS_KANA.search(word, 1):
                foreign_bytes += len(content)
            # Some pairs of bytes are valid UTF-8 by chance.
            elif 2 * len(_ESCAPED.findall(word)) >= beyond_ascii:
                foreign_bytes += sum(byte > 127 for byte in content)
    if foreign_bytes > _MAX_ACCENTED_SHARE * all_bytes:
        raise DataError(
            f"The words of the {source} are not UTF-8, but in another encoding, such as a "
            "Cyrillic or Chinese code page. Save it as UTF-8, or convert it by "
            "`iconv -f ENCODING -t UTF-8`."
        )


def _as_windows_latin(text: str) -> str:
    """Reads the escaped bytes. Where they are the rule, also those that only look like UTF-8."""
    counts = Counter(text)
    valid = [char for char in counts if not char.isascii() and ord(char) not in _WINDOWS_LATIN]
    table = dict(_WINDOWS_LATIN)
    if sum(counts[chr(code)] for code in table) >= sum(counts[char] for char in valid):
        accidents = (char for char in valid if _LETTER_WITH_SIGNS.fullmatch(char.encode()))
        table |= {ord(char): char.encode().decode("cp1252") for char in accidents}
    return text.translate(table)


def _word_at(text: str, place: int) -> str:
    words = _WORD.finditer(text, max(place - _QUOTED_CHARACTERS, 0), place + _QUOTED_CHARACTERS)
    return next(word[0] for word in words if word.end() > place)


def _report_latin(word: str, source: str) -> None:
    """Central European and Turkish code pages look alike, so that only a reader can tell."""
    if (folder := os.path.dirname(source) or source) not in _reported_folders:
        _reported_folders.add(folder)
        message = (
            "The %s is not UTF-8, and is read as Windows' Latin. If `%s` is wrong, convert it."
        )
        log.warning(message, source, word)
