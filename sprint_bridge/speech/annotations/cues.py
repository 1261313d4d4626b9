"""Reads the cues of SubRip and WebVTT files."""

import html
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sprint_bridge.util.errors import DataError
from sprint_bridge.util.text import read_text

SUBTITLE_SUFFIXES = (".srt", ".vtt")
# These mark what `transcribe` writes. SubRip has no comments, so it ends in more empty lines.
RECOGNISED_NOTE = "NOTE Recognised by sprint-bridge"
RECOGNISED_EMPTY_LINES = 3
_TIMING_LINE = re.compile(r"^([^\S\n]*\d[\d:.,]*[^\S\n]*-->[^\S\n]*[\d:.,]*)", re.MULTILINE)
_OTHER_KIND = re.compile(r"^kind: *(descriptions|chapters|metadata)", re.MULTILINE | re.IGNORECASE)
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]+)>")
# The times of single words, and readings above Chinese characters.
_UNSPOKEN_MARKUP = re.compile(r"<[\d:.]+>|<rt>.*?</rt>")


class Cue(NamedTuple):
    """Times are in seconds. The text keeps its lines, but no markup."""

    start: float
    end: float
    text: str
    voice: str | None


def in_order(cues: Sequence[Cue]) -> list[int]:
    """Returns the places of those with text, by their starts."""
    return sorted((at for at, cue in enumerate(cues) if cue.text), key=lambda at: cues[at].start)


def cue_times(cue: Cue, kind: str) -> str:
    """`kind` is srt or vtt. A cue must end after it starts."""

    def clock(time_ms: int) -> str:
        minutes, milliseconds = divmod(time_ms, 60_000)
        return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"

    start_ms = round(1000 * cue.start)
    times = f"{clock(start_ms)} --> {clock(max(round(1000 * cue.end), start_ms + 1))}"
    return times.replace(".", ",") if kind == "srt" else times


class SubtitleFile:
    """Its `cues` are in the file's order. A voice holds until the next one is named."""

    def __init__(self, path: Path) -> None:
        text = read_text(path, "subtitle file")
        self.format = "vtt" if text.lstrip().startswith("WEBVTT") else "srt"
        self.is_recognised = f"\n{RECOGNISED_NOTE}\n" in text or (
            self.format == "srt" and text.endswith("\n" * (2 + RECOGNISED_EMPTY_LINES))
        )
        # The header, and then by turns a cue's times and all that follows them.
        self._parts = _TIMING_LINE.split(text)
        if len(self._parts) == 1 and self.format == "srt" and text.strip():
            raise DataError(f"{path} has no cue with times such as `00:00:01,000 --> ...`.")
        if kind := _OTHER_KIND.search(self._parts[0]):
            raise DataError(f"{path} says that it holds {kind[1]}, which are not what is said.")
        self.cues: list[Cue] = []
        for times, rest in zip(self._parts[1::2], self._parts[2::2], strict=True):
            if not (cue := self._cue(times, rest)) or cue.end < cue.start:
                raise DataError(f"A cue of {path} has the bad times {times.strip()!r}.")
            self.cues.append(cue)

    def with_times(self, moved: Mapping[int, Cue]) -> str:
        """Returns the file's text, in which the cues at these places have other times."""
        parts = list(self._parts)
        for place, cue in moved.items():
            parts[2 * place + 1] = cue_times(cue, self.format)
        return "".join(parts)

    def _cue(self, times: str, rest: str) -> Cue | None:
        """pysubs2 gets one cue at a time, as it would take WebVTT's notes and names for text."""
        import pysubs2

        payload = rest[rest.find("\n") :] if "\n" in rest else ""
        if self.format == "vtt":
            payload = payload.split("\n\n")[0]
        if self.format == "vtt" or len(self.cues) + 1 == len(self._parts) // 2:
            payload += "\n\n0"  # pysubs2 drops a last line of digits, as the next cue's number.
        form = "srt" if "," in times else "vtt"
        events = pysubs2.SSAFile.from_string(times + _UNSPOKEN_MARKUP.sub("", payload), form)
        if len(events) != 1:
            return None
        voices = dict.fromkeys(html.unescape(name).strip() for name in _VOICE.findall(payload))
        voice = " + ".join(voices) or (self.cues[-1].voice if self.cues else None)
        text = html.unescape(events[0].plaintext).strip()
        return Cue(events[0].start / 1000, events[0].end / 1000, text, voice)
