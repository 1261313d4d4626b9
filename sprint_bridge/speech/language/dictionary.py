"""Pronunciation dictionaries in text, as CMU, Kaldi, HTK, WikiPron and MFA write them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sprint_bridge.speech.language.spreadsheets import rows_of
from sprint_bridge.util.errors import DataError

_COMMENT = re.compile(r"\s#.*")
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_WIDE_GAP = re.compile(r"\t| {2}")
_FRACTION = re.compile(r"-?(\d*[.,]\d+(e[-+]?\d+)?|\d+e[-+]?\d+)", re.I)
_MAX_MEAN_PHONEME_LENGTH = 3
_SILENCE_COLUMNS = 4  # the probability, and three numbers on pauses around the word


@dataclass(slots=True)
class _Line:
    """`head` counts the fields before the first tab or double space; 0 if there is none."""

    number: int
    fields: list[str]
    head: int
    has_notes: bool


def dictionary_entries(text: str, path: Path) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yields each word with one of its pronunciations."""
    lines = list(_lines(text))
    certain = [line for line in lines if line.fields[0][0] != "#"]
    known = {field for line in certain for field in line.fields[line.head or 1 :]}
    heads = [line.head for line in certain if line.head]
    gaps_end_words = 2 * len(heads) > len(certain) and 1 in heads
    has_numbers = _has_probabilities([line.fields[1:] for line in certain])
    swapped = [line for line in certain if _is_swapped(line)]
    if 2 * len(swapped) > len(certain) and not has_numbers:
        raise _bad_line(swapped[0].number, path, "and most others have the word last")
    entries = []
    for line in lines:
        # In a file that is not set in columns, a wide gap may as well lie between two phonemes.
        others = [field for field in line.fields[1 : line.head] if not _is_number(field)]
        has_spaces = line.head > 1 and (gaps_end_words or not known.issuperset(others))
        length = line.head if has_spaces else 1
        word = _VARIANT.sub("", " ".join(line.fields[:length]))
        phonemes = _phonemes(line.fields[length:], has_numbers)
        # A word may start with `#` too; unlike a comment, it is followed by phonemes.
        if word[0] == "#" and (has_spaces or not phonemes or not known.issuperset(phonemes)):
            continue
        if not phonemes:
            raise _bad_line(line.number, path, f"has no phonemes after {word[:40]!r}")
        if line.has_notes:
            raise _bad_line(line.number, path, "has another column after its phonemes")
        if has_numbers and any(map(_FRACTION.fullmatch, phonemes)):
            raise _bad_line(line.number, path, "has a number among its phonemes")
        entries.append((line.number, word, phonemes))
    spoken = {word: phonemes for _, word, phonemes in reversed(entries)}
    for number, word, phonemes in entries:
        if phonemes[0] in spoken and phonemes[1:] == spoken[word] + spoken[phonemes[0]]:
            raise _bad_line(number, path, f"seems to be for the words `{word} {phonemes[0]}`")
        yield word, phonemes


def word_list(text: str) -> list[tuple[str, tuple[str, ...]]]:
    """Returns one entry a line, which has phonemes only after a tab; nothing for a dictionary."""
    lines = [line for line in _lines(text) if line.fields[0][0] != "#"]
    if 2 * sum(_look_like_phonemes(line.fields[1:]) for line in lines) > len(lines):
        return []
    ends = [line.head or len(line.fields) for line in lines]
    pairs = zip(lines, ends, strict=True)
    return [(" ".join(line.fields[:end]), tuple(line.fields[end:])) for line, end in pairs]


def _lines(text: str) -> Iterator[_Line]:
    # Files that were joined have a byte-order mark at each seam.
    lines = [
        "" if line.lstrip().startswith(";;") else line
        for line in text.replace("\ufeff", "").split("\n")
    ]
    for number, cells in enumerate(rows_of(lines), 1):
        if line := _COMMENT.sub("", "\t".join(cells).strip()).rstrip():
            head, *rest = line.split("\t") if "\t" in line else _WIDE_GAP.split(line, 1)
            yield _Line(number, line.split(), len(head.split()) if rest else 0, _has_notes(rest))


def _is_swapped(line: _Line) -> bool:
    """Says whether several short fields stand before the gap, and one long one after it."""
    *first, last = line.fields
    return 1 < line.head == len(first) and len(last) > max(map(len, first))


def _has_notes(cells: list[str]) -> bool:
    """Says whether a cell follows the one with the phonemes."""
    filled = filter(None, map(str.split, cells[:-1]))
    return any(len(fields) > 1 and not all(map(_is_number, fields[1:])) for fields in filled)


def _look_like_phonemes(fields: list[str]) -> bool:
    """The further words of a name such as `New York` are longer. Kaldi's phonemes may end in _B."""
    lengths = [len(field.partition("_")[0]) for field in fields if not _is_number(field)]
    return bool(fields) and sum(lengths) <= _MAX_MEAN_PHONEME_LENGTH * len(lengths)


def _is_number(field: str) -> bool:
    return field.isdecimal() or _FRACTION.fullmatch(field) is not None


def _has_probabilities(rows: list[list[str]]) -> bool:
    """Whole numbers alone do not show it, as they are also phonemes, in SAMPA for one."""
    has_fraction = any(_FRACTION.fullmatch(field) for field in {f for row in rows for f in row})
    return has_fraction or all(len(row) > 1 and row[0] == "1" for row in rows)


def _phonemes(fields: list[str], has_numbers: bool) -> tuple[str, ...]:
    if len(fields) > 1 and fields[0][0] == "[" and fields[0][-1] == "]":
        fields = fields[1:]  # HTK's output symbol
    if not (has_numbers and fields):
        return tuple(fields)
    # Phonemes that are all numbers, such as a network's classes, follow a single probability.
    are_classes = all(field.isdecimal() for field in fields[1:])
    if not are_classes and all(map(_is_number, fields[:_SILENCE_COLUMNS])):
        return tuple(fields[_SILENCE_COLUMNS:])
    has_column = fields[0] in ("0", "1") or _FRACTION.fullmatch(fields[0])
    return tuple(fields[1:] if has_column else fields)


def _bad_line(number: int, path: Path, fault: str) -> DataError:
    return DataError(
        f"Line {number} of the lexicon {path} {fault}. A line is a word, perhaps probabilities, "
        "and phonemes with blanks between them. A word with spaces needs a tab after it."
    )
