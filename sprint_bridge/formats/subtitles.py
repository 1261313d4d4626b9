"""Timed words to cues that can be read, and those to SubRip and WebVTT."""

import html
import itertools
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from sprint_bridge.formats.textgrid import Interval

# The usual limits of subtitling guides.
_LINE_CHARACTERS = 42
_LONGEST_SECONDS = 7.0
_SHORTEST_SECONDS = 1.0
_PAUSE_SECONDS = 0.5
# SubRip has no escapes, and its players take these signs for markup. The full-width ones are safe.
_SRT_SIGNS = str.maketrans("<>{}\\", "\uff1c\uff1e\uff5b\uff5d\uff3c")


def cues(words: Iterable[Interval]) -> Iterator[Interval]:
    """Takes words in order, and yields cues of at most two lines as soon as each is certain."""
    found = (cue for phrase in _phrases(words) for cue in _short_enough(phrase))
    for cue, following in itertools.pairwise(itertools.chain(found, [None])):
        assert cue
        # A short one stays for long enough to be read, if the next lets it.
        room = following.start if following else cue.start + _SHORTEST_SECONDS
        yield cue._replace(end=max(cue.end, min(cue.start + _SHORTEST_SECONDS, room)))


def srt_lines(words: Iterable[Interval]) -> Iterator[str]:
    for number, cue in enumerate(cues(words), 1):
        times = _times(cue).replace(".", ",")
        yield from [str(number), times, *cue.text.translate(_SRT_SIGNS).split("\n"), ""]


def vtt_lines(words: Iterable[Interval]) -> Iterator[str]:
    yield from ["WEBVTT", ""]
    for cue in cues(words):
        yield from [_times(cue), *html.escape(cue.text, quote=False).split("\n"), ""]


def _phrases(words: Iterable[Interval]) -> Iterator[list[Interval]]:
    """Speech without any pause is cut now and then all the same, so that little has to wait."""
    phrase: list[Interval] = []
    for word in words:
        # Where segments overlap, time goes back.
        if phrase and not -0.05 < word.start - phrase[-1].end < _PAUSE_SECONDS:
            yield phrase
            phrase = []
        elif phrase and word.end - phrase[0].start > 4 * _LONGEST_SECONDS:
            cut = _best_cut(phrase) if len(phrase) > 1 else 1
            yield phrase[:cut]
            phrase = phrase[cut:]
        phrase.append(word)
    if phrase:
        yield phrase


def _short_enough(words: Sequence[Interval]) -> Iterator[Interval]:
    text = " ".join(" ".join(word.text for word in words).split())
    # The narrowest width that takes two lines makes them about equal.
    widths = range(min(len(text) // 2, _LINE_CHARACTERS), _LINE_CHARACTERS + 1)
    wrapped = (
        textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
        for width in (widths if len(text) > _LINE_CHARACTERS else [_LINE_CHARACTERS])
    )
    lines = next((lines for lines in wrapped if len(lines) <= 2), None)
    if len(words) == 1 or (lines and words[-1].end - words[0].start <= _LONGEST_SECONDS):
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
    def clock(seconds: float) -> str:
        minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
        return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"

    return f"{clock(cue.start)} --> {clock(cue.end)}"
