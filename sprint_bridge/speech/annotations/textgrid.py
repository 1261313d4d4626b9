"""Praat's TextGrid files, in the long text form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_MIN_INTERVAL_SECONDS = 0.001


class Interval(NamedTuple):
    """Times are in seconds."""

    start: float
    end: float
    text: str


@dataclass(frozen=True)
class Tier:
    """Intervals in order, or for `is_points` their starts alone."""

    name: str
    intervals: Sequence[Interval]
    is_points: bool = False


def textgrid_lines(tiers: Sequence[Tier], seconds: float) -> Iterator[str]:
    tiers = [
        tier if tier.is_points else Tier(tier.name, _in_a_row(tier.intervals)) for tier in tiers
    ]
    ends = (one.end for tier in tiers for one in tier.intervals)
    end = max([seconds, _MIN_INTERVAL_SECONDS, *ends])
    extent = ["xmin = 0", f"xmax = {end}"]
    yield from ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *extent]
    yield from ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, tier in enumerate(tiers, 1):
        kind = "TextTier" if tier.is_points else "IntervalTier"
        head = [f'class = "{kind}"', f"name = {_quoted(tier.name)}", *extent]
        body = _points(tier.intervals) if tier.is_points else _intervals(tier.intervals, end)
        yield f"    item [{number}]:"
        yield from (f"        {line}" for lines in (head, body) for line in lines)


def _in_a_row(given: Sequence[Interval]) -> list[Interval]:
    """Praat needs them without gaps, overlaps or empty spans. No label is lost for that."""
    filled = []
    time = 0.0
    for one in given:
        if one.start > time:
            filled.append(Interval(time, one.start, ""))
            time = one.start
        end = one.end if one.end > time else round(time + _MIN_INTERVAL_SECONDS, 6)
        filled.append(Interval(time, end, one.text))
        time = end
    return filled


def _intervals(given: Sequence[Interval], end: float) -> Iterator[str]:
    time = given[-1].end if given else 0.0
    filled = [*given, Interval(time, end, "")] if end > time else given
    yield f"intervals: size = {len(filled)}"
    for number, one in enumerate(filled, 1):
        yield from [f"intervals [{number}]:", f"    xmin = {one.start}", f"    xmax = {one.end}"]
        yield f"    text = {_quoted(one.text)}"


def _points(given: Sequence[Interval]) -> Iterator[str]:
    """Praat keeps only one point at a time, so those of one time are joined."""
    texts: dict[float, list[str]] = {}
    for one in given:
        texts.setdefault(one.start, []).append(one.text)
    yield f"points: size = {len(texts)}"
    for number, time in enumerate(sorted(texts), 1):
        mark = _quoted(" ".join(texts[time]))
        yield from [f"points [{number}]:", f"    number = {time}", f"    mark = {mark}"]


def _quoted(text: str) -> str:
    return '"' + " ".join(text.split()).replace('"', '""') + '"'
