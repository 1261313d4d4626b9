"""The segments of a Bliss corpus file, with transcripts and speakers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from sprint_bridge.errors import DataError
from sprint_bridge.limits import MAX_CONFIG_NESTING
from sprint_bridge.text import read_bytes


@dataclass(frozen=True)
class CorpusSegment:
    name: str
    seconds: float
    orthography: str  # single blanks and a trailing one, as RASR passes it
    speaker: str | None
    gender: str | None


def read_corpus(path: str | Path) -> tuple[str, list[CorpusSegment]]:
    """Returns the corpus's name and its segments in file order."""
    root = _parse(Path(path))
    name = root.get("name", "")
    try:
        return name, list(_segments(root, name, Path(path).parent, {}, None, 0))
    except ValueError as error:
        raise DataError(f"The corpus {path} has a bad segment time: {error}.") from error


def normalised_orthography(text: str) -> str:
    """Returns words each followed by one blank. RASR aborts on any other spacing."""
    return "".join(f"{word} " for word in re.findall(r"\S+", text, re.ASCII))


def _parse(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(read_bytes(path, "corpus").lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise DataError(f"The corpus {path} is not well-formed XML: {error}.") from error


def _segments(
    section: ElementTree.Element,
    prefix: str,
    folder: Path,
    genders: dict[str, str | None],
    speaker: str | None,
    depth: int,
) -> Iterator[CorpusSegment]:
    if depth > MAX_CONFIG_NESTING:
        raise DataError(f"The corpus nests deeper than {MAX_CONFIG_NESTING} levels at {prefix!r}.")
    count = 0
    for element in section:
        name = element.get("name", "")
        if element.tag == "speaker-description":
            genders[name] = (element.findtext("gender") or "").strip() or None
        elif element.tag == "speaker":
            speaker = name
        elif element.tag in ("subcorpus", "recording"):
            yield from _segments(element, f"{prefix}/{name}", folder, genders, speaker, depth + 1)
        elif element.tag == "include":
            included = _parse(folder / element.get("file", ""))
            yield from _segments(included, prefix, folder, genders, speaker, depth + 1)
        elif element.tag == "segment":
            count += 1
            own, orth = element.find("speaker"), element.find("orth")
            who = speaker if own is None else own.get("name")
            yield CorpusSegment(
                f"{prefix}/{name or count}",
                float(element.get("end", "inf")) - float(element.get("start", "0")),
                normalised_orthography("" if orth is None else "".join(orth.itertext())),
                who,
                genders.get(who or ""),
            )
