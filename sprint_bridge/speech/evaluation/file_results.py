"""Pairs the words of two text or CTM files."""

import re
from collections.abc import Iterator

from sprint_bridge.nn.data.markers import is_marker
from sprint_bridge.speech.annotations.ctm import read_ctm
from sprint_bridge.speech.evaluation.results import Result
from sprint_bridge.util.errors import DataError, some_of
from sprint_bridge.util.text import decode, read_bytes, read_text
from sprint_bridge.util.typography import plain

_CTM_LINE = re.compile(r"\s*(;;|\S+\s+\S+(\s+\d+[.,]\d+){2}\s+\S)")


def of_files(reference: str, recognised: str) -> Iterator[Result]:
    paths = (reference, recognised)
    if any(map(_is_ctm, paths)):
        spoken, found = map(_words_by_channel, paths)
        # A CTM has no line for a recording without words, so only a total mismatch shows.
        unmatched = list(found) if spoken.keys().isdisjoint(found) else []
    else:
        spoken, found = map(_words_by_name, paths)
        unmatched = sorted(spoken.keys() ^ found.keys())
    if unmatched:
        raise DataError(
            f"Only one of {reference} and {recognised} has {some_of(unmatched)}. Both must name "
            "the same segments, at the start of each line."
        )
    for name in spoken | found:
        yield Result(spoken.get(name, ()), found.get(name, ()))


def _is_ctm(path: str) -> bool:
    lines = list(filter(str.strip, text_of(path).split("\n")))
    timed = sum(_CTM_LINE.match(line) is not None for line in lines)
    return path.lower().endswith(".ctm") or 2 * timed > len(lines)


def _words_by_channel(path: str) -> dict[str, list[str]]:
    words: dict[str, list[str]] = {}
    for word in read_ctm(path):
        # A CTM has `_` for each space in a word.
        text = word.word if is_marker(word.word) else word.word.replace("_", " ")
        words.setdefault(f"{word.file} {word.channel}", []).append(text)
    return words


def _words_by_name(path: str) -> dict[str, list[str]]:
    """A name ends at a tab, as `transcribe` writes it, or else at a blank, as in Kaldi's `text`."""
    # Files that were joined have a byte-order mark at each seam.
    text = read_text(path, "transcript file").replace("\ufeff", "")
    lines = [line.lstrip() for line in text.split("\n") if line.strip()]
    has_tabs = any("\t" in line.rstrip() for line in lines)
    words: dict[str, list[str]] = {}
    for line in lines:
        written = line.partition("\t")[0] if has_tabs and "\t" in line else line.split()[0]
        if (name := plain(written.strip())) in words:
            raise DataError(f"{path} has two lines for {name!r}. Each must start with a segment.")
        words[name] = line.removeprefix(written).split()
    return words


def text_of(path: str) -> str:
    return decode(read_bytes(path, "file"), f"file {path}")
