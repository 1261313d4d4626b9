"""Praat's TextGrid files. Both text forms are read, and the long one is written."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sprint_bridge.speech.annotations.tiers import MIN_INTERVAL_SECONDS, Interval, Tier, in_a_row
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.text import read_text

_TIME = re.compile(r"^[ \t]*(xmin|xmax|number|time) ?= ?([-+\d.e]+)[ \t]*$", re.MULTILINE)
# The long form's counts, and the short form's, which follow a tier's class, name and two times.
_COUNT = re.compile(
    r"^[ \t]*(?:(?:intervals|points): size ?= ?|"
    r'"(?:Interval|Text)Tier"\s+".*"(?:\s+\S+){2}\s+)(\d+)',
    re.MULTILINE,
)


def read_textgrid(path: Path, with_empty: bool = False) -> list[Tier]:
    """An empty interval is only what lies between two others, but a copy must keep it."""
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    text = read_text(path, "TextGrid").strip() + "\n"
    try:
        parsed = parseTextgridStr(_TIME.sub(_plain_time, text), includeEmptyIntervals=True)["tiers"]
        tiers = [_tier(one, with_empty) for one in parsed]
    except (PraatioException, LookupError, ValueError, TypeError, AttributeError) as error:
        raise DataError(f"{path} is no TextGrid as Praat saves it as a text file.") from error
    if [len(one["entries"]) for one in parsed] < [int(count) for count in _COUNT.findall(text)]:
        raise DataError(f"The TextGrid {path} has fewer intervals than it says. Is it cut off?")
    return tiers


def _plain_time(found: re.Match[str]) -> str:
    """praatio knows no exponents, nor the old name of a point's time, and drops a minus sign."""
    key = "number" if found[1] == "time" else found[1]
    return f"{key} = {max(float(found[2]), 0.0):.17f}"


def _tier(parsed: Mapping[str, Any], with_empty: bool) -> Tier:
    name, entries, is_points = parsed["name"], parsed["entries"], parsed["class"] == "TextTier"
    found = (Interval(max(float(e[0]), 0.0), max(float(e[-2]), 0.0), e[-1]) for e in entries)
    return Tier(name, [one for one in found if one.text or is_points or with_empty], is_points)


def textgrid_lines(tiers: Sequence[Tier], seconds: float) -> Iterator[str]:
    tiers = [
        tier if tier.is_points else Tier(tier.name, in_a_row(tier.intervals)) for tier in tiers
    ]
    ends = (one.end for tier in tiers for one in tier.intervals)
    end = max([seconds, MIN_INTERVAL_SECONDS, *ends])
    extent = ["xmin = 0", f"xmax = {end}"]
    yield from ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *extent]
    yield from ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, tier in enumerate(tiers, 1):
        kind = "TextTier" if tier.is_points else "IntervalTier"
        head = [f'class = "{kind}"', f"name = {_quoted(tier.name)}", *extent]
        body = _points(tier.intervals) if tier.is_points else _intervals(tier.intervals, end)
        yield f"    item [{number}]:"
        for entry in (*head, *body):
            yield from f"        {entry}".split("\n")


def _intervals(given: Sequence[Interval], end: float) -> Iterator[str]:
    filled = []
    time = 0.0
    for one in (*given, Interval(end, end, "")):  # Praat allows no gaps.
        filled += [Interval(time, one.start, "")] * (one.start > time) + [one] * (
            one.end > one.start
        )
        time = one.end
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
    return '"' + text.replace('"', '""') + '"'
