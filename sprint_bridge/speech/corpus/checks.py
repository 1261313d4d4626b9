"""Holds utterances against their audio. A fault costs only the utterances that it touches."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from sprint_bridge.speech.audio.files import AudioSize
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.utterances import Utterance

Result = TypeVar("Result")

UNREADABLE = "Missing or unreadable audio"
_OVERSHOOT_SECONDS = 0.05  # Ends are often rounded up.


def measured(utterances: Iterable[Utterance], problems: Problems) -> Iterator[Utterance]:
    """Yields those that lie within their audio, with its rate and with a finite end."""
    sizes: dict[str, AudioSize | None] = {}
    for utterance in utterances:
        if utterance.audio not in sizes:
            sizes[utterance.audio] = None
            with problems.caught(UNREADABLE):
                sizes[utterance.audio] = utterance.open_audio().size
        if (size := sizes[utterance.audio]) is None:
            continue
        stated_end = size.seconds if utterance.end == math.inf else utterance.end
        end = min(stated_end, size.seconds)
        # A cue's margin may pass the end, and so may the last cue, which stays to be read.
        needed_end = utterance.cues[-1].start if utterance.cues else stated_end
        if needed_end > size.seconds + _OVERSHOOT_SECONDS or not 0 <= utterance.start <= end:
            times = f"{utterance.start:g} to {stated_end:g} s of {size.seconds:g}"
            problems.add("Segments beyond their recording", f"{utterance.name} ({times})")
        elif not 0 <= (utterance.track or 0) < size.tracks:
            example = f"{utterance.name} ({utterance.audio} has {size.tracks})"
            problems.add("Segments on a track that their recording lacks", example)
        else:
            yield replace(utterance, end=end, rate=size.rate)


def by_audio_file(utterances: Iterable[Utterance]) -> list[Utterance]:
    """Puts those of one file in a row, so that a compressed file is decoded once for them all."""
    listed = list(utterances)
    return [listed[place] for place in _places_by_file(listed)]


def file_by_file(
    utterances: Sequence[Utterance], work: Callable[[Utterance], Iterable[Result]]
) -> Iterator[Result]:
    """Works in the order of `by_audio_file`, but yields the results in the order given."""
    early: dict[int, list[Result]] = {}
    due = 0
    for place in _places_by_file(utterances):
        if place != due:
            early[place] = list(work(utterances[place]))
            continue
        yield from work(utterances[place])
        while (due := due + 1) in early:
            yield from early.pop(due)


def _places_by_file(utterances: Sequence[Utterance]) -> list[int]:
    groups: dict[str, list[int]] = {}
    for place, utterance in enumerate(utterances):
        groups.setdefault(utterance.audio, []).append(place)
    return [place for group in groups.values() for place in group]
