"""Transcripts from RASR's recognition log."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass

from sprint_bridge.nn.data.markers import without_markers


@dataclass(frozen=True)
class LoggedSegment:
    """What the log says of one segment. `recognised` is None if RASR ended within it."""

    name: str
    speaker: str | None
    reference: list[str]
    recognised: list[str] | None


def logged_segments(log: str) -> Iterator[LoggedSegment]:
    """Without RASR's `progress.channel`, segments have neither name nor speaker."""
    parts = re.split(r"<segment(?=[\s>])", log)[1:]
    unnamed = r'.*?(?:<orth source="recognized"\s*(?:/>|>.*?</orth>)|\Z)'
    for text in parts or [part for part in re.findall(unnamed, log, re.S) if "<orth" in part]:
        name = re.search(r'full-name="([^"]*)"', text)
        speaker = re.search(r'<speaker\b[^>]*\bname="([^"]*)"', text)
        reference = logged_words(text, "reference")
        recognised = logged_words(text)
        yield LoggedSegment(
            name=_attribute(name[1]) if name else "",
            speaker=_attribute(speaker[1]) if speaker else None,
            reference=reference[0] if reference else [],
            recognised=recognised[-1] if recognised else None,
        )


def is_cut(log: str) -> bool:
    """Whether RASR failed, or the log ends before the run did."""
    opened = len(re.findall(r"<(?:sprint|corpus|recording)\b[^>]*(?<!/)>", log))
    closed = len(re.findall(r"</(?:sprint|corpus|recording)>", log))
    return "<critical-error" in log or opened > closed


def logged_words(log: str, source: str = "recognized") -> list[list[str]]:
    """Returns each segment's words from `source`."""
    texts = re.findall(rf'<orth source="{source}"\s*(?:/>|>(.*?)</orth>)', log, re.S)
    return [without_markers(html.unescape(text).split()) for text in texts]


def _attribute(text: str) -> str:
    """RASR's parser leaves each `&` of a corpus's attributes as `&#38;`."""
    return html.unescape(text).replace("&#38;", "&")
