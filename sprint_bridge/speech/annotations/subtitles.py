"""Timed words to cues that can be read, and those to SubRip and WebVTT."""

import html
import itertools
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from sprint_bridge.speech.annotations.textgrid import Interval

# The usual limits of subtitling guides.
_MAX_LINE_CHARACTERS = 42
_MAX_CUE_SECONDS = 7.0
_MIN_CUE_SECONDS = 1.0
_PAUSE_SECONDS = 0.5
# SubRip has no escapes, and its players take these signs for markup. The full-width ones are safe.
_SRT_SIGNS = str.maketrans("<>{}\\", "\uff1c\uff1e\uff5b\uff5d\uff3c")


def cues(*segments: Iterable[Interval]) -> Iterator[Interval]:
    """Takes each segment's words in order, and yields cues of at most two lines by their starts.

    Segments may overlap, so only a single one's cues come as soon as they are certain.
    """
    phrases = (phrase for words in segments for phrase in _phrases(words))
    found: Iterable[Interval] = (cue for phrase in phrases for cue in _short_enough(phrase))
    if len(segments) > 1:
        found = sorted(found)
    for cue, following in itertools.pairwise(itertools.chain(found, [None])):
        assert cue
        # A short one stays for long enough to be read, if the next lets it.
        room = following.start if following else cue.start + _MIN_CUE_SECONDS
        yield cue._replace(end=max(cue.end, min(cue.start + _MIN_CUE_SECONDS, room)))


def srt_lines(*segments: Iterable[Interval]) -> Iterator[str]:
    for number, cue in enumerate(cues(*segments), 1):
        times = _times(cue).replace(".", ",")
        yield from [str(number), times, *cue.text.translate(_SRT_SIGNS).split("\n"), ""]


def vtt_lines(*segments: Iterable[Interval]) -> Iterator[str]:
    yield from ["WEBVTT", ""]
    for cue in cues(*segments):
        yield from [_times(cue), *html.escape(cue.text, quote=False).split("\n"), ""]


def _phrases(words: Iterable[Interval]) -> Iterator[list[Interval]]:
    """Speech without any pause is cut now and then all the same, so that little has to wait."""
    phrase: list[Interval] = []
    for word in words:
        if phrase and round(word.start - phrase[-1].end, 3) >= _PAUSE_SECONDS:
            yield phrase
            phrase = []
        elif phrase and word.end - phrase[0].start > 4 * _MAX_CUE_SECONDS:
            cut = _best_cut(phrase) if len(phrase) > 1 else 1
            yield phrase[:cut]
            phrase = phrase[cut:]
        phrase.append(word)
    if phrase:
        yield phrase


def _short_enough(words: Sequence[Interval]) -> Iterator[Interval]:
    text = " ".join(" ".join(word.text for word in words).split())
    # The narrowest width that takes two lines makes them about equal.
    widths = range(min(len(text) // 2, _MAX_LINE_CHARACTERS), _MAX_LINE_CHARACTERS + 1)
    wrapped = (
        textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
        for width in (widths if len(text) > _MAX_LINE_CHARACTERS else [_MAX_LINE_CHARACTERS])
    )
    lines = next((lines for lines in wrapped if len(lines) <= 2), None)
    if len(words) == 1 or (lines and words[-1].end - words[0].start <= _MAX_CUE_SECONDS):
        yield Interval(words[0].start, words[-1].end, "\n".join(lines or [text]))
    else:
        cut = _best_cut(words)
        yield from _short_enough(words[:cut])
        yield from _short_enough(words[cut:])


def _best_cut(words: Sequence[Interval]) -> int:
    """Prefers the longest gap, and of like ones that nearest to the middle."""

    def merit(cut: int) -> float:
        return words[cut].start - words[cut - 1].end - 0.3 * abs(cut / len(words) - 0.5)

    return max(range(1, len(words)), key=merit)


def _times(cue: Interval) -> str:
    """A cue must end after it starts."""

    def clock(time_ms: int) -> str:
        minutes, milliseconds = divmod(time_ms, 60_000)
        return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"

    start_ms = round(1000 * cue.start)
    return f"{clock(start_ms)} --> {clock(max(round(1000 * cue.end), start_ms + 1))}"
