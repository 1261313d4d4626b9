"""The segments of a Bliss corpus, streamed and understood as RASR's parser does."""

import math
import os
import re
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from sprint_bridge.errors import DataError
from sprint_bridge.limits import MAX_CONFIG_NESTING, MAX_CORPUS_BYTES, MAX_CORPUS_FILES
from sprint_bridge.text import file_name, read_blocks

_ANONYMOUS = "ANONYMOUS"  # RASR's name for a speaker who is described without one


@dataclass(frozen=True, slots=True)
class CorpusSegment:
    """A stretch of one recording. Times are in seconds; an open `end` is infinite."""

    name: str
    audio: str  # joined to `audio_dir` or the folder of its corpus file; empty if there is none
    start: float
    end: float
    track: int
    orthography: str  # single blanks and a trailing one, as RASR passes it
    speaker: str | None
    gender: str | None

    @property
    def seconds(self) -> float:
        return self.end - self.start


def read_corpus(path: str | os.PathLike[str], audio_dir: str = "") -> Iterator[CorpusSegment]:
    """Yields the segments in file order, holding only one at a time."""
    return _CorpusReader(audio_dir).segments(os.fspath(path), None, 0)


def normalised_orthography(text: str) -> str:
    """Returns words each followed by one blank. RASR aborts on any other spacing."""
    return "".join(f"{word} " for word in re.findall(r"\S+", text, re.ASCII))


@dataclass(frozen=True)
class _Speaker:
    """The gender is None for a speaker who is named but not described."""

    name: str | None = None
    gender: str | None = None


@dataclass
class _Section:
    """A corpus, subcorpus or recording. Its speakers hold for all that lies within it."""

    name: str
    speakers: ChainMap[str, _Speaker] = field(default_factory=ChainMap)
    default_speaker: _Speaker = field(default_factory=_Speaker)
    audio: str = ""
    taken_names: set[str] = field(default_factory=set)

    def full_name(self, element: Element) -> str:
        """Reserves a child's name. A segment without one is called by its position."""
        name = element.get("name")
        if name is None and element.tag == "segment":
            name = str(len(self.taken_names) + 1)
            while name in self.taken_names:
                name += "+"
        if name is None:
            raise ValueError(f"a <{element.tag}> in {self.name!r} has no name")
        if name in self.taken_names:
            raise ValueError(f"{self.name + '/' + name!r} is defined twice")
        self.taken_names.add(name)
        return f"{self.name}/{name}"

    def subsection(self, element: Element, folder: str) -> "_Section":
        audio = element.get("audio", "")
        return _Section(
            self.full_name(element),
            self.speakers.new_child(),
            self.default_speaker,
            audio and os.path.join(folder, file_name(audio)),
        )

    def speaker(self, element: Element) -> _Speaker:
        """Returns whom a <speaker> or <speaker-description> stands for."""
        name = element.get("name", _ANONYMOUS)
        if element.tag == "speaker":
            return self.speakers.setdefault(name, _Speaker(name))
        gender = (element.findtext("gender") or "").strip()
        return _Speaker(name, gender if gender in ("male", "female") else "unknown")

    def segment(self, element: Element) -> CorpusSegment:
        name, speaker, orthography = self.full_name(element), self.default_speaker, ""
        for child in element:
            if child.tag in ("speaker", "speaker-description"):
                speaker = self.speaker(child)
            elif child.tag == "orth":
                orthography = normalised_orthography(_spoken_text(child))
        try:
            start, end = float(element.get("start", 0)), float(element.get("end", math.inf))
            track = int(element.get("track", 0))
        except ValueError as error:
            raise ValueError(f"{name!r} has a bad time or track ({error})") from None
        if not start <= end:
            raise ValueError(f"{name!r} starts at {start} but ends at {end}")
        return CorpusSegment(
            name, self.audio, start, end, track, orthography, speaker.name, speaker.gender
        )


class _CorpusReader:
    """Follows includes, and holds a corpus with all its files to the limits."""

    def __init__(self, audio_dir: str) -> None:
        self._audio_dir = audio_dir
        self._files = self._bytes = 0

    def segments(
        self, path: str, including: _Section | None, depth: int
    ) -> Iterator[CorpusSegment]:
        try:
            yield from self._segments(path, including, depth)
        except (ParseError, LookupError) as error:
            raise DataError(f"The corpus {path} is not well-formed XML: {error}.") from error
        except ValueError as error:
            raise DataError(f"The corpus {path} cannot be used: {error}.") from error

    def _segments(
        self, path: str, including: _Section | None, depth: int
    ) -> Iterator[CorpusSegment]:
        folder = os.path.dirname(path)
        # The open elements. Sections are the outermost of them.
        elements: list[Element] = []
        sections: list[_Section] = []
        for event, element in self._events(path):
            if event == "start":
                if not elements:
                    if element.tag != "corpus":
                        raise ValueError(f"it starts with <{element.tag}>, not with <corpus>")
                    sections.append(including or _Section(element.get("name", "")))
                elif len(elements) == len(sections) and element.tag in ("subcorpus", "recording"):
                    sections.append(sections[-1].subsection(element, self._audio_dir or folder))
                elements.append(element)
                if depth + len(elements) > MAX_CONFIG_NESTING:
                    raise ValueError(f"it nests deeper than {MAX_CONFIG_NESTING} levels")
                continue
            elements.pop()
            if len(elements) > len(sections):
                continue  # It is read with the element that holds it.
            if elements:
                del elements[-1][:]
            section = sections[-1]
            if len(elements) < len(sections):
                sections.pop()
            elif element.tag == "segment":
                yield section.segment(element)
            elif element.tag == "include":
                included = os.path.join(folder, element.get("file", ""))
                yield from self.segments(included, section, depth + len(elements))
            elif element.tag == "speaker-description" and "name" in element.attrib:
                section.speakers[element.attrib["name"]] = section.speaker(element)
            elif element.tag in ("speaker", "speaker-description"):
                section.default_speaker = section.speaker(element)

    def _events(self, path: str) -> Iterator[tuple[str, Element]]:
        self._files += 1
        if self._files > MAX_CORPUS_FILES:
            raise ValueError(f"it is included after the limit of {MAX_CORPUS_FILES} files")
        parser: XMLPullParser[Element] = XMLPullParser(("start", "end"))
        for index, block in enumerate(read_blocks(path, "corpus", MAX_CORPUS_BYTES)):
            self._bytes += len(block)
            if self._bytes > MAX_CORPUS_BYTES:
                raise ValueError(
                    f"with it the corpus is over the limit of {MAX_CORPUS_BYTES} bytes"
                )
            parser.feed(block if index else block.lstrip())
            yield from parser.read_events()  # type: ignore[misc]
        parser.close()
        yield from parser.read_events()  # type: ignore[misc]


def _spoken_text(orth: Element) -> str:
    """Markup gives way to its text, and <alternatives> to the first of them."""
    parts = [orth.text or ""]
    for child in orth:
        chosen = child.find("orth") if child.tag == "alternatives" else child
        if chosen is None:
            raise ValueError("an <alternatives> holds no <orth>")
        text = _spoken_text(chosen)
        if child.tag in ("alternatives", "optional"):
            text = normalised_orthography(text)
        parts += [text, child.tail or ""]
    return "".join(parts)
