"""Holds utterances against their audio. A fault costs only the utterances that it touches."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from sprint_bridge.audio.files import AudioSize, audio_size
from sprint_bridge.corpus.problems import Problems
from sprint_bridge.corpus.utterances import Utterance

UNREADABLE = "Missing or unreadable audio"
_OVERSHOOT_SECONDS = 0.05  # Ends are often rounded up.


def measured(utterances: Iterable[Utterance], problems: Problems) -> Iterator[Utterance]:
    """Yields those that lie within their audio, with its rate and with a finite end."""
    sizes: dict[str, AudioSize | None] = {}
    for utterance in utterances:
        if utterance.audio not in sizes:
            sizes[utterance.audio] = None
            with problems.caught(UNREADABLE):
                sizes[utterance.audio] = audio_size(Path(utterance.audio))
        if (size := sizes[utterance.audio]) is None:
            continue
        stated_end = size.seconds if utterance.end == math.inf else utterance.end
        end = min(stated_end, size.seconds)
        if stated_end > size.seconds + _OVERSHOOT_SECONDS or not 0 <= utterance.start <= end:
            times = f"{utterance.start:g} to {stated_end:g} s of {size.seconds:g}"
            problems.add("Segments beyond their recording", f"{utterance.name} ({times})")
        elif not 0 <= (utterance.track or 0) < size.tracks:
            example = f"{utterance.name} ({utterance.audio} has {size.tracks})"
            problems.add("Segments on a track that their recording lacks", example)
        else:
            yield replace(utterance, end=end, rate=size.rate)


def by_audio_file(utterances: Iterable[Utterance]) -> list[Utterance]:
    """Puts those of one file in a row, so that a compressed file is decoded once for them all."""
    groups: dict[str, list[Utterance]] = {}
    for utterance in utterances:
        groups.setdefault(utterance.audio, []).append(utterance)
    return [utterance for group in groups.values() for utterance in group]
