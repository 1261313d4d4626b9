"""Transcripts as people type them, with speaker labels, time stamps and remarks."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_CLOCK = r"\d{1,3}:[0-5]\d(?::[0-5]\d)?(?:[.,:-]\d{1,3})?"
_SPAN = rf"{_CLOCK}(?:\s*(?:-->|->|-|\u2013)\s*{_CLOCK})?"
# Within a sentence, `10:30` is spoken. Brackets or f4's hashes show that it is not.
_ENCLOSED_STAMP = re.compile(rf"[\[(<{{#]\s*{_SPAN}\s*[\])>}}#]")
_FIRST_STAMP = re.compile(rf"^\s*{_SPAN}(?:\s+[-\u2013|]\s|\s+|$)")
_FULL_STAMP = re.compile(r"(?<!\S)\d\d:[0-5]\d:[0-5]\d(?:[.,:-]\d{1,3})?(?!\S)")
_NAME = r"[^\W\d_][^\s:;\uff1a,!?()\[\]\u3002\uff0c]*(?: [^\s:;\uff1a,!?()\[\]]+){0,3}"
_LABEL = re.compile(
    rf"^\s*(?:>> *|- |\*+)?\[?({_NAME})\]?(?: *\([^()]*\))? *\**(?::\**(?=\s|$)|\uff1a)"
)
# As in `Speaker 1  0:03`, above what is said.
_HEADING = re.compile(rf"^\s*({_NAME}?)\s+{_SPAN}\s*$")
_CODE = re.compile(r"[A-Z][A-Z_ .]*\d*|(?i:speaker|interviewer|respondent|participant)[ _]?\d*")
_COURT_LABEL = re.compile(r"^\s*([QA])[.\t]\s*")
_OTHER_COLON = re.compile(r"[^\W\d_]:")
_MAX_NAME_CHARACTERS = 40
_MIN_LABELLED_SHARE = 0.2  # of the lines, as a turn may have several
_PARENTHESIS = re.compile(r"(?<![^\W\d_\u3000-\U0003ffff])[(\uff08]+([^()\uff08\uff09]*)[)\uff09]+")
_STARRED = re.compile(r"(?<!\S)\*([^*\s][^*]*)\*(?!\w)")
_REMARK = re.compile(
    r"audib|intelligib|unclear|indistinct|laugh|chuckl|pause|silen|cough|sigh|throat|cross.?talk|"
    r"overlap|nois|music|applau|background|phone ring|rires?\b|risas?\b|lach|unverständ|\d:\d\d",
    re.IGNORECASE,
)
_MAX_REMARK_WORDS = 6
_MAX_UNSPACED_REMARK_CHARACTERS = 4


class Turn(NamedTuple):
    """What one speaker says, or one cue of subtitles. The text keeps its lines."""

    speaker: str | None
    text: str


def turns(text: str) -> list[Turn]:
    """A label holds until the next one. Square brackets are left to the lexicon, which has some.

    >>> turns("[00:01] Q: Where? (laughs)\\nA: Here.")
    [Turn(speaker='Q', text='Where?'), Turn(speaker='A', text='Here.')]
    """
    found: list[tuple[str | None, list[str]]] = []
    for label, line in labelled_lines([line for line in text.split("\n") if line.strip()]):
        if label or not found:
            found.append((label, []))
        found[-1][1].extend(filter(None, [without_remarks(line)]))
    return [Turn(speaker, "\n".join(lines)) for speaker, lines in found if lines]


def labelled_lines(lines: Sequence[str]) -> list[tuple[str | None, str]]:
    """Returns each line's speaker label if it has one, and the rest without time stamps."""
    headings = [_HEADING.match(line) for line in lines]
    if sum(map(bool, headings)) > max(_MIN_LABELLED_SHARE * len(lines), 1):
        lines = [f"{one[1]}:" if one else line for one, line in zip(headings, lines, strict=True)]
    lines = [_FULL_STAMP.sub(" ", _ENCLOSED_STAMP.sub(" ", line)) for line in lines]
    is_stamped = sum(bool(_FIRST_STAMP.match(line)) for line in lines) > max(0.1 * len(lines), 1)
    lines = [
        _FIRST_STAMP.sub("", line) if is_stamped or _FIRST_STAMP.fullmatch(line) else line
        for line in lines
    ]
    if {one[1] for one in map(_COURT_LABEL.match, lines) if one} == {"Q", "A"}:
        lines = [_COURT_LABEL.sub(r"\1: ", line) for line in lines]
    names = _speakers(lines)
    result: list[tuple[str | None, str]] = []
    for line in lines:
        name, _, rest = line.strip().partition(";")  # the colon's key, without shift
        if (label := _LABEL.match(line)) and label[1] in names:
            name, rest = label[1], line[label.end() :]
        result.append((name, rest) if name in names else (None, line))
    return result


def without_remarks(text: str) -> str:
    """Takes out `(laughs)` and the like. A longer phrase in parentheses may well be spoken."""

    def kept(found: re.Match[str]) -> str:
        words = found[1].split()
        is_word = len(words) < 2 and (
            found[0][0] != "\uff08" or len(found[1]) <= _MAX_UNSPACED_REMARK_CHARACTERS
        )
        is_remark = found[0].startswith("((") or (
            len(words) <= _MAX_REMARK_WORDS and _REMARK.search(found[1])
        )
        return " " if is_remark or (is_word and found[0][0] != "*") else found[0]

    text = _STARRED.sub(kept, _PARENTHESIS.sub(kept, _ENCLOSED_STAMP.sub(" ", text)))
    return " ".join(re.sub("[\u266a\u266b]|(?<!\\S)>>", " ", text).split())


def _speakers(lines: Sequence[str]) -> set[str]:
    """A colon may also follow `he said`, or mark a long vowel. So labels must look like a habit."""
    labels = [one for one in map(_LABEL.match, lines) if one and len(one[1]) < _MAX_NAME_CHARACTERS]
    counts = Counter(label[1] for label in labels)
    codes = {name for name in counts if _CODE.fullmatch(name)}
    colons = sum(len(_OTHER_COLON.findall(line)) for line in lines)
    if colons > 2 * len(labels) or len(labels) < max(_MIN_LABELLED_SHARE * len(lines), 2):
        return codes
    is_dialogue = 2 * len(labels) > len(lines)
    titles = {name for name in counts if name[0].isupper() and not name.split()[-1].islower()}
    repeated = {name for name, count in counts.items() if count > 1}
    if is_dialogue or repeated & (titles | codes):
        return codes | titles | (repeated if is_dialogue else set())
    return codes
