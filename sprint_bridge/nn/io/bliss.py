"""Bliss corpora: the one writer, and a reader that streams and understands them as RASR does."""

import itertools
import math
import os
import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, XMLPullParser
from xml.sax.saxutils import escape, quoteattr

from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.limits import MAX_CONFIG_NESTING, MAX_CORPUS_BYTES, MAX_CORPUS_FILES
from sprint_bridge.util.text import file_name, read_blocks, xml_text

_ANONYMOUS = "ANONYMOUS"  # RASR's name for a speaker who is described without one


@dataclass(frozen=True, slots=True)
class CorpusSegment:
    """A stretch of one recording. Times are in seconds; an open `end` is infinite."""

    name: str
    audio: str  # joined to `audio_dir` or the folder of its corpus file; empty if there is none
    start: float = 0.0
    end: float = math.inf
    track: int = 0
    orthography: str = ""  # single blanks and a trailing one, as RASR passes it
    speaker: str | None = None
    gender: str | None = None
    is_transcribed: bool = True  # whether it has an <orth>, which may be empty


def read_corpus(path: str | os.PathLike[str], audio_dir: str = "") -> Iterator[CorpusSegment]:
    """Yields the segments in file order, holding only one at a time."""
    return _CorpusReader(audio_dir).segments(os.fspath(path), None, 0)


def write_corpus(path: Path, segments: Sequence[CorpusSegment]) -> None:
    """Takes segments called `corpus/recording/segment`, those of a recording in a row."""
    corpus = segments[0].name.partition("/")[0]
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', f"<corpus name={quoteattr(corpus)}>"]
    for speaker, gender in {s.speaker: s.gender for s in segments if s.speaker}.items():
        content = f"<gender>{gender}</gender>" if gender else ""
        lines.append(
            f"  <speaker-description name={quoteattr(speaker)}>{content}</speaker-description>"
        )
    recordings = itertools.groupby(segments, lambda s: (s.name.split("/")[1], s.audio))
    for (recording, audio), members in recordings:
        lines.append(f"  <recording name={quoteattr(recording)} audio={quoteattr(audio)}>")
        lines += map(_segment_line, members)
        lines.append("  </recording>")
    write_file(path, "\n".join([*lines, "</corpus>", ""]).encode(errors="surrogateescape"))


def _segment_line(segment: CorpusSegment) -> str:
    name = quoteattr(segment.name.rpartition("/")[2])
    end = f' end="{round(segment.end, 6)}"' if segment.end < math.inf else ""
    place = f'start="{round(segment.start, 6)}"{end} track="{segment.track}"'
    speaker = f"<speaker name={quoteattr(segment.speaker)}/>" if segment.speaker else ""
    orth = f"<orth>{escape(segment.orthography)}</orth>" if segment.is_transcribed else ""
    return f"    <segment name={name} {place}>{speaker}{orth}</segment>"


def escaped(name: str, syntax: str) -> str:
    """Writes characters that are syntax to RASR, or that XML cannot hold, as in a URL."""
    return re.sub(rf"[%\s\x00-\x1f{syntax}]", lambda found: f"%{ord(found[0]):02X}", name)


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
            name=self.full_name(element),
            speakers=self.speakers.new_child(),
            default_speaker=self.default_speaker,
            audio=audio and os.path.join(folder, file_name(audio)),
        )

    def speaker(self, element: Element) -> _Speaker:
        """Returns whom a <speaker> or <speaker-description> stands for."""
        name = element.get("name", _ANONYMOUS)
        if element.tag == "speaker":
            return self.speakers.setdefault(name, _Speaker(name))
        gender = (element.findtext("gender") or "").strip()
        return _Speaker(name, gender if gender in ("male", "female") else "unknown")

    def segment(self, element: Element) -> CorpusSegment:
        name = self.full_name(element)
        speaker = self.default_speaker
        orthography = None
        for child in element:
            if child.tag in ("speaker", "speaker-description"):
                speaker = self.speaker(child)
            elif child.tag == "orth":
                orthography = normalised_orthography(_spoken_text(child))
        try:
            start = float(element.get("start", 0))
            end = float(element.get("end", math.inf))
            track = int(element.get("track", 0))
        except ValueError as error:
            raise ValueError(f"{name!r} has a bad time or track ({error})") from None
        if not start <= end:
            raise ValueError(f"{name!r} starts at {start} but ends at {end}")
        return CorpusSegment(
            name=name,
            audio=self.audio,
            start=start,
            end=end,
            track=track,
            orthography=orthography or "",
            speaker=speaker.name,
            gender=speaker.gender,
            is_transcribed=orthography is not None,
        )


class _CorpusReader:
    """Follows includes, and holds a corpus with all its files to the limits."""

    def __init__(self, audio_dir: str) -> None:
        self._audio_dir = audio_dir
        self._files = 0
        self._bytes = 0

    def segments(
        self, path: str, including: _Section | None, depth: int
    ) -> Iterator[CorpusSegment]:
        try:
            yield from self._segments(path, including, depth)
        except ParseError as error:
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
        for text in xml_text(self._counted_blocks(path), f"corpus {path}"):
            parser.feed(text)
            yield from parser.read_events()  # type: ignore[misc]
        parser.close()
        yield from parser.read_events()  # type: ignore[misc]

    def _counted_blocks(self, path: str) -> Iterator[bytes]:
        for block in read_blocks(path, "corpus", MAX_CORPUS_BYTES):
            self._bytes += len(block)
            if self._bytes > MAX_CORPUS_BYTES:
                raise ValueError(
                    f"with it the corpus is over the limit of {MAX_CORPUS_BYTES} bytes"
                )
            yield block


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
