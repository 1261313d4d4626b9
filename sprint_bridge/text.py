"""The one reader of text files, whichever editor or system saved them."""

import codecs
import gzip
import os
import zlib
from pathlib import Path

from sprint_bridge.errors import DataError
from sprint_bridge.limits import MAX_TEXT_BYTES

_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def file_name(text: str) -> str:
    """Makes a name usable where the locale is plain C, which RASR's Python takes to mean ASCII."""
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        return os.fsdecode(text.encode(errors="replace"))
    return text


def read_bytes(path: str | os.PathLike[str], what: str) -> bytes:
    """Returns a small file's content, unpacked if it is gzipped. `what` names it in errors."""
    path = file_name(os.fspath(path))
    too_large = DataError(f"The {what} {path} is larger than the limit of {MAX_TEXT_BYTES} bytes.")
    try:
        if Path(path).stat().st_size > MAX_TEXT_BYTES:
            raise too_large
        content = Path(path).read_bytes()
        if content[:3] == b"\x1f\x8b\x08":
            with gzip.open(path) as file:
                content = file.read(MAX_TEXT_BYTES + 1)
    except (OSError, EOFError, zlib.error, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read the {what} {path}: {reason}.") from error
    if len(content) > MAX_TEXT_BYTES:
        raise too_large
    return content


def decode(content: bytes) -> str:
    """Returns text with Unix line ends, from UTF-8, marked UTF-16 or Windows' Latin encoding."""
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), "utf-8")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def read_text(path: str | os.PathLike[str], what: str) -> str:
    return decode(read_bytes(path, what))


def content_lines(text: str) -> list[tuple[int, str]]:
    """Returns (line number, stripped line) for the lines that are neither blank nor comments."""
    stripped = ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1))
    return [(number, line) for number, line in stripped if line and not line.startswith("#")]
