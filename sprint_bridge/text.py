"""The one reader of text files, whichever editor or system saved them."""

import codecs
import gzip
import itertools
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from xml.etree import ElementTree

from sprint_bridge.errors import DataError
from sprint_bridge.limits import MAX_TEXT_BYTES, MAX_TEXT_LINES

_BLOCK_BYTES = 2**16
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
# Letters and escaped bytes, but not Windows' dots, quotes, dashes and hard space.
_WORD = re.compile(r"(?:[^\W\d_]|(?![\udc85\udc91-\udc97\udca0\udcab\udcbb])[\udc80-\udcff]){2,}")
_MAX_ACCENTED_SHARE = 2 / 3  # of the letters, as in `été`
_JUDGED_CHARACTERS = 2**20


def file_name(text: str) -> str:
    """Makes a name usable where the locale is plain C, which RASR's Python takes to mean ASCII."""
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        return os.fsdecode(text.encode(errors="replace"))
    return text


def read_blocks(path: str | os.PathLike[str], what: str, limit: int) -> Iterator[bytes]:
    """Yields a file's content, unpacked if it is gzipped. `what` names it in errors."""
    path = file_name(os.fspath(path))
    too_large = DataError(f"The {what} {path} is larger than the limit of {limit} bytes.")
    try:
        if os.path.getsize(path) > limit:
            raise too_large
        with open(path, "rb") as file:
            source = gzip.open(file) if file.peek(3).startswith(b"\x1f\x8b\x08") else file  # noqa: SIM115
            size = 0
            while block := source.read(_BLOCK_BYTES):
                if (size := size + len(block)) > limit:
                    raise too_large
                yield block
    except (OSError, EOFError, zlib.error, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read the {what} {path}: {reason}.") from error


def read_bytes(path: str | os.PathLike[str], what: str, limit: int = MAX_TEXT_BYTES) -> bytes:
    return b"".join(read_blocks(path, what, limit))


def decode(content: bytes, source: str) -> str:
    """Returns text with Unix line ends, from UTF-8, marked UTF-16 or Windows' Latin encoding.

    XML has the encoding that it declares. `source` names it in errors, as in `lexicon words.dic`.
    """
    text = "".join(_decoded([content], source))
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def read_text(path: str | os.PathLike[str], what: str, limit: int = MAX_TEXT_BYTES) -> str:
    blocks = []
    lines = 0
    for block in read_blocks(path, what, limit):
        blocks.append(block)
        if (lines := lines + max(block.count(b"\n"), block.count(b"\r"))) > MAX_TEXT_LINES:
            raise DataError(f"The {what} {path} has more than the limit of {MAX_TEXT_LINES} lines.")
    return decode(b"".join(blocks), f"{what} {path}")


def xml_text(blocks: Iterable[bytes], source: str) -> Iterator[str]:
    """Decodes XML as it declares. Python's parser knows fewer encodings and names than RASR's."""
    texts = _decoded(blocks, source)
    yield next(texts, "").lstrip()
    yield from texts


def read_xml(path: str | os.PathLike[str], what: str) -> ElementTree.Element:
    texts = list(xml_text(read_blocks(path, what, MAX_TEXT_BYTES), f"{what} {path}"))
    try:
        return ElementTree.fromstringlist(texts)
    except (ElementTree.ParseError, ValueError) as error:
        raise DataError(f"The {what} {path} is not well-formed XML: {error}.") from error


def content_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yields (line number, stripped line) for the lines that are neither blank nor comments."""
    stripped = ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1))
    return ((number, line) for number, line in stripped if line and not line.startswith("#"))


def _stated_encoding(start: bytes) -> str:
    marked = (name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark))
    declared = _XML_ENCODING.match(start)
    return next(marked, declared[1].decode() if declared else "utf-8")


def _decoded(blocks: Iterable[bytes], source: str) -> Iterator[str]:
    """Only the bytes that are not of the encoding are read as Windows' Latin."""
    blocks = iter(blocks)
    encoding = _stated_encoding(start := next(blocks, b""))
    try:
        b"-".decode(encoding, "ignore")  # This refuses codecs that are not for text, such as zlib.
        for text in codecs.iterdecode(
            itertools.chain([start], blocks), encoding, "surrogateescape"
        ):
            if "\0" in text:
                raise DataError(
                    f"The {source} is binary, or is UTF-16 without a byte-order mark. "
                    "Save it as plain text in the encoding UTF-8."
                )
            if not text.isascii() and (first := _ESCAPED.search(text)):
                _refuse_other_scripts(text, first.start(), source)
                text = text.translate(_WINDOWS_LATIN)
            yield text
    except (LookupError, UnicodeError) as error:
        raise DataError(f"The {source} cannot be read as {encoding}: {error}.") from error


def _refuse_other_scripts(text: str, first_escaped: int, source: str) -> None:
    """In Latin script a word has few letters beyond ASCII; in other scripts it has no others."""
    start = max(first_escaped - _JUDGED_CHARACTERS // 2, 0)
    words = _WORD.findall(text, start, start + _JUDGED_CHARACTERS)
    letters = "".join(word for word in words if not word.isascii())
    if len(_ESCAPED.findall(letters)) > _MAX_ACCENTED_SHARE * len(letters):
        raise DataError(
            f"The words of the {source} are not UTF-8, but in another encoding, such as a "
            "Cyrillic or Chinese code page. Save it as UTF-8, or convert it by "
            "`iconv -f ENCODING -t UTF-8`."
        )
