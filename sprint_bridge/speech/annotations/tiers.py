"""Text with times, as ELAN, Praat and subtitles all hold it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

# What `transcribe` calls its tiers, after a speaker's name and ` - ` if it knows one.
RECOGNISED = "recognised"
MIN_INTERVAL_SECONDS = 0.001
_GENERATED = re.compile(rf"(?:(.+) - )?(words|phones|not said|{RECOGNISED})(?: \d+)?")


class Interval(NamedTuple):
    """Times are in seconds."""

    start: float
    end: float
    text: str


def in_a_row(given: Sequence[Interval]) -> list[Interval]:
    """A tier may have no overlaps or empty spans. No label is lost for that."""
    found = []
    time = 0.0
    for one in given:
        start = max(one.start, time)
        time = one.end if one.end > start else round(start + MIN_INTERVAL_SECONDS, 6)
        found.append(Interval(start, time, one.text))
    return found


@dataclass(frozen=True)
class Tier:
    """Intervals in order, or for `is_points` their starts alone. The last fields are ELAN's."""

    name: str
    intervals: Sequence[Interval]
    is_points: bool = False
    participant: str = ""
    linguistic_type: str = ""
    is_dependent: bool = False

    @property
    def annotated(self) -> list[Interval]:
        return [one for one in self.intervals if one.text.strip()]

    @property
    def speaker(self) -> str:
        """Toolbox and FLEx name tiers as in `tx@ann`, and aligners as in `ann - words`."""
        generated = _GENERATED.fullmatch(self.name)
        named = (generated and generated[1]) or self.name.rpartition("@")[2]
        return " ".join((self.participant.strip() or named or self.name).split())

    @property
    def generated_kind(self) -> str | None:
        """Such as `words`, if it has a name that recognisers and aligners give their tiers."""
        found = _GENERATED.fullmatch(self.name)
        return found[2] if found else None
