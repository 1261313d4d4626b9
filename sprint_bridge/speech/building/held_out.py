"""Holds a part of the training data out as the dev set, if the user has none."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from sprint_bridge.speech.building.data_sets import DataSet
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.util.errors import DataError, some_of

_SHARE = 0.06
_MAX_SECONDS = 900
_MAX_OVERSHOOT = 2  # times the wanted length, for the sake of whole speakers or recordings
_MIN_GROUPS = 5
_GROUPINGS: dict[str, Callable[[Utterance], str]] = {
    "speakers": lambda one: one.speaker or "",
    "recordings": lambda one: one.recording,
}


def held_out(data: DataSet) -> tuple[DataSet, DataSet, str]:
    """Returns the training set, the dev set, and which part that is.

    The choice follows from the names alone, so it is the same in each run, and mostly stays when
    data is added.
    """
    wanted = min(_SHARE * 3600 * data.hours, _MAX_SECONDS)
    for kind, group in _GROUPINGS.items():
        if chosen := _chosen(data.utterances, group, wanted, _MIN_GROUPS):
            which = f"the {kind} {some_of(sorted(chosen))}"
            break
    else:
        group = _name
        shortest = min(data.utterances, key=lambda one: one.seconds)
        chosen = _chosen(data.utterances, group, wanted, 2) or {shortest.name}
        which = f"{len(chosen)} segments, as there are too few speakers and recordings"
    train = data.narrowed([pair for pair in data.pairs if group(pair[0]) not in chosen])
    dev = data.narrowed([pair for pair in data.pairs if group(pair[0]) in chosen])
    if not train.utterances:
        raise DataError("One segment is too little to hold a dev set out of. Give more, or --dev.")
    return replace(train, left_out=data.left_out), replace(dev, name="dev", left_out=()), which


def _name(utterance: Utterance) -> str:
    return utterance.name


def _chosen(
    utterances: Sequence[Utterance],
    group: Callable[[Utterance], str],
    wanted_seconds: float,
    min_groups: int,
) -> set[str]:
    """Returns none if no groups come near the wanted length."""
    milliseconds: Counter[str] = Counter()
    for one in utterances:
        milliseconds[group(one)] += round(1000 * one.seconds)
    names = sorted(
        filter(None, milliseconds), key=lambda n: hashlib.sha256(ascii(n).encode()).digest()
    )
    chosen = set()
    seconds = 0.0
    for name in names if len(names) >= min_groups else ():
        longer = seconds + milliseconds[name] / 1000
        if seconds < wanted_seconds and longer <= _MAX_OVERSHOOT * wanted_seconds:
            chosen.add(name)
            seconds = longer
    return chosen if 2 * seconds >= wanted_seconds else set()
