"""The one reader of text files, whichever editor or system saved them."""

import gzip
import os
import zlib
from collections.abc import Iterable, Iterator
from xml.etree import ElementTree

from sprint_bridge.util.errors import DataError
from sprint_bridge.util.held_file import AnyFile, HeldFile
from sprint_bridge.util.limits import MAX_TEXT_BYTES, MAX_TEXT_LINES
from sprint_bridge.util.text_encoding import decoded

_BLOCK_BYTES = 2**16


def file_name(text: str) -> str:
    """Makes a name usable where the locale is plain C, which RASR's Python takes to mean ASCII."""
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        return os.fsdecode(text.encode(errors="replace"))
    return text


def read_blocks(path: AnyFile, what: str, limit: int) -> Iterator[bytes]:
    """Yields a file's content, unpacked if it is gzipped. `what` names it in errors."""
    held = path if isinstance(path, HeldFile) else None
    path = file_name(os.fspath(path.path if isinstance(path, HeldFile) else path))
    too_large = DataError(f"The {what} {path} is larger than the limit of {limit} bytes.")
    try:
        if not held and os.path.getsize(path) > limit:
            raise too_large
        with held.open("rb") if held else open(path, "rb") as file:
            source = gzip.open(file) if file.peek(3).startswith(b"\x1f\x8b\x08") else file  # noqa: SIM115
            size = 0
            while block := source.read(_BLOCK_BYTES):
                if (size := size + len(block)) > limit:
                    raise too_large
                yield block
    except (OSError, EOFError, zlib.error, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read the {what} {path}: {reason}.") from error


def read_bytes(path: AnyFile, what: str, limit: int = MAX_TEXT_BYTES) -> bytes:
    return b"".join(read_blocks(path, what, limit))


def decode(content: bytes, source: str) -> str:
    """Returns text with Unix line ends, from UTF-8, marked UTF-16 or Windows' Latin encoding.

    XML has the encoding that it declares. `source` names it in errors, as in `lexicon words.dic`.
    """
    text = "".join(decoded([content], source))
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def read_text(path: AnyFile, what: str, limit: int = MAX_TEXT_BYTES) -> str:
    blocks = []
    lines = 0
    for block in read_blocks(path, what, limit):
        blocks.append(block)
        if (lines := lines + max(block.count(b"\n"), block.count(b"\r"))) > MAX_TEXT_LINES:
            raise DataError(f"The {what} {path} has more than the limit of {MAX_TEXT_LINES} lines.")
    return decode(b"".join(blocks), f"{what} {path}")


def xml_text(blocks: Iterable[bytes], source: str) -> Iterator[str]:
    """Decodes XML as it declares. Python's parser knows fewer encodings and names than RASR's."""
    texts = decoded(blocks, source)
    yield next(texts, "").lstrip()
    yield from texts


def read_xml(path: AnyFile, what: str) -> ElementTree.Element:
    texts = list(xml_text(read_blocks(path, what, MAX_TEXT_BYTES), f"{what} {path}"))
    try:
        return ElementTree.fromstringlist(texts)
    except (ElementTree.ParseError, ValueError) as error:
        raise DataError(f"The {what} {path} is not well-formed XML: {error}.") from error


def content_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yields (line number, stripped line) for the lines that are neither blank nor comments."""
    stripped = ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1))
    return ((number, line) for number, line in stripped if line and not line.startswith("#"))
