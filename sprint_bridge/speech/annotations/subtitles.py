"""Timed words to cues that can be read, and those to SubRip and WebVTT."""

import html
import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sprint_bridge.speech.annotations.cues import (
    RECOGNISED_EMPTY_LINES,
    RECOGNISED_NOTE,
    Cue,
    cue_times,
)

# The usual limits of subtitling guides. A Chinese or Japanese character counts twice.
_MAX_LINE_WIDTH = 42
_MAX_CUE_SECONDS = 7.0
_MIN_CUE_SECONDS = 1.0
_PAUSE_SECONDS = 0.5
# SubRip has no escapes, and its players take these signs for markup. The full-width ones are safe.
_SRT_SIGNS = str.maketrans("<>{}\\", "\uff1c\uff1e\uff5b\uff5d\uff3c")


class TimedWord(NamedTuple):
    """Times are in seconds. `is_joined` says that no blank stands before it."""

    start: float
    end: float
    text: str
    is_joined: bool = False
    speaker: str | None = None


def cues(*segments: Iterable[TimedWord]) -> Iterator[Cue]:
    """Takes each segment's words in order, and yields cues of at most two lines by their starts.

    Segments may overlap, so only a single one's cues come as soon as they are certain.
    """
    spoken = (phrase for words in segments for phrase in phrases(words))
    found: Iterable[Cue] = (cue for phrase in spoken for cue in _short_enough(phrase))
    return readable(sorted(found, key=lambda cue: cue[:3]) if len(segments) > 1 else found)


def readable(given: Iterable[Cue]) -> Iterator[Cue]:
    """A short cue stays for long enough to be read, if the next lets it."""
    for cue, following in itertools.pairwise(itertools.chain(given, [None])):
        assert cue
        room = following.start if following else cue.start + _MIN_CUE_SECONDS
        yield cue._replace(end=max(cue.end, min(cue.start + _MIN_CUE_SECONDS, room)))


def cue_lines(given: Iterable[Cue], kind: str, is_recognised: bool = False) -> Iterator[str]:
    """`kind` is srt or vtt. Only the latter has voices."""
    if kind == "vtt":
        yield from ["WEBVTT", "", *[RECOGNISED_NOTE, ""] * is_recognised]
    for number, cue in enumerate(given, 1):
        if kind == "vtt":
            voice = f"<v {html.escape(cue.voice, quote=False)}>" if cue.voice else ""
            text = voice + html.escape(cue.text, quote=False)
        else:
            yield str(number)
            text = cue.text.translate(_SRT_SIGNS)
        yield from [cue_times(cue, kind), *text.split("\n"), ""]
    if kind == "srt" and is_recognised:
        yield from [""] * RECOGNISED_EMPTY_LINES


def phrases(words: Iterable[TimedWord]) -> Iterator[list[TimedWord]]:
    """Speech without any pause is cut now and then all the same, so that little has to wait."""
    phrase: list[TimedWord] = []
    for word in words:
        if phrase and (
            round(word.start - phrase[-1].end, 3) >= _PAUSE_SECONDS
            or word.speaker != phrase[-1].speaker
        ):
            yield phrase
            phrase = []
        elif phrase and word.end - phrase[0].start > 4 * _MAX_CUE_SECONDS:
            cut = _best_cut(phrase) if len(phrase) > 1 else 1
            yield phrase[:cut]
            phrase = phrase[cut:]
        phrase.append(word)
    if phrase:
        yield phrase


def _short_enough(words: Sequence[TimedWord]) -> Iterator[Cue]:
    lines = [one_line(words)]
    if _MAX_LINE_WIDTH < _width(lines[0]) <= 2 * _MAX_LINE_WIDTH + 1:
        halves = (
            [one_line(words[:cut]), one_line(words[cut:])] for cut in range(len(words) - 1, 0, -1)
        )
        lines = min(halves, key=lambda two: max(map(_width, two)), default=lines)
    fits = max(map(_width, lines)) <= _MAX_LINE_WIDTH
    if len(words) == 1 or (fits and words[-1].end - words[0].start <= _MAX_CUE_SECONDS):
        yield Cue(words[0].start, words[-1].end, "\n".join(lines), words[0].speaker)
    else:
        cut = _best_cut(words)
        yield from _short_enough(words[:cut])
        yield from _short_enough(words[cut:])


def one_line(words: Iterable[TimedWord]) -> str:
    return " ".join("".join(" " * (not word.is_joined) + word.text for word in words).split())


def _width(text: str) -> int:
    spacing = (sign for sign in text if unicodedata.category(sign) != "Mn")
    return sum(1 + (unicodedata.east_asian_width(sign) in "WF") for sign in spacing)


def _best_cut(words: Sequence[TimedWord]) -> int:
    """Prefers the longest gap, and of like ones that nearest to the middle."""

    def merit(cut: int) -> float:
        return words[cut].start - words[cut - 1].end - 0.3 * abs(cut / len(words) - 0.5)

    return max(range(1, len(words)), key=merit)
