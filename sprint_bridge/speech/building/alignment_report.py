"""Says whether an alignment of the training data can be trusted."""

import itertools
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sprint_bridge.nn.io.cart import PhoneState
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import some_of
from sprint_bridge.util.text import read_text

ALIGNMENT_REPORT = "report.txt"
_MIN_PHONE_FRAMES = 3
# Where a frame counts as quiet or loud, between a segment's low and high levels.
_QUIET_SHARE = 0.1
_LOUD_SHARE = 0.7
_WORST_UTTERANCES = 10


class AlignmentReport:
    """Counts over an alignment. The frames' energy is evidence that no network has a part in."""

    def __init__(self) -> None:
        self.durations: dict[str, Counter[int]] = {}  # how often each phone has how many frames
        self.failed: list[str] = []
        self._frames: Counter[str] = Counter()
        self._segments = 0
        self._misfits: dict[str, float] = {}

    def add_failure(self, name: str) -> None:
        self._segments += 1
        self.failed.append(name)

    def add(
        self,
        name: str,
        states: Sequence[PhoneState],
        silence: PhoneState,
        energies: Array,
        excess: Array,
    ) -> None:
        """Takes each frame's state, its energy [T], and its cost over its best class [T]."""
        self._segments += 1
        starts = [0] + [
            frame
            for frame, (before, state) in enumerate(itertools.pairwise(states), 1)
            if state[:-1] != before[:-1] or state.state < before.state
        ]
        for start, end in itertools.pairwise([*starts, len(states)]):
            if states[start] != silence:
                self.durations.setdefault(states[start].phone, Counter())[end - start] += 1
        silent = np.array([state == silence for state in states])
        self._misfits[name] = float(excess.sum()) / max(int((~silent).sum()), 1)
        low, high = np.quantile(energies, [0.05, 0.95])
        quiet = energies <= low + _QUIET_SHARE * (high - low)
        loud = energies > low + _LOUD_SHARE * (high - low)
        masks = {"silent": silent, "quiet": quiet, "loud": loud}
        masks |= {"quiet and silent": quiet & silent, "loud and silent": loud & silent}
        self._frames.update({kind: int(mask.sum()) for kind, mask in masks.items()})
        self._frames["all"] += len(states)

    def as_bytes(self) -> bytes:
        return json.dumps(vars(self)).encode()

    def join(self, content: bytes) -> None:
        """Adds the counts that `as_bytes` has given of another part."""
        other = json.loads(content)
        for phone, counts in other["durations"].items():
            own = self.durations.setdefault(phone, Counter())
            own.update({int(frames): count for frames, count in counts.items()})
        self.failed += other["failed"]
        self._frames.update(other["_frames"])
        self._segments += other["_segments"]
        self._misfits |= other["_misfits"]

    def summary(self) -> str:
        durations = sum(self.durations.values(), Counter[int]())
        low, median, high = (10 * _quantile(durations, share) for share in (0.05, 0.5, 0.95))
        return (
            f"{100 * self._share('silent', 'all'):.0f} % silence, phones of {median} ms "
            f"({low} to {high}), {len(self.failed)} of {self._segments} segments failed"
        )

    def warnings(self) -> list[str]:
        phones = sum(self.durations.values(), Counter[int]())
        shortest = sum(n for frames, n in phones.items() if frames <= _MIN_PHONE_FRAMES)
        signs = (
            (1 - self._share("quiet and silent", "quiet"), 0.6, "quietest frames are in phones"),
            (self._share("loud and silent", "loud"), 0.1, "loudest frames are in silence"),
            (shortest / max(phones.total(), 1), 0.4, "phones are as short as the HMM allows"),
            (
                len(self.failed) / self._segments,
                0.1,
                f"segments failed ({some_of(self.failed, 3)})",
            ),
        )
        return [
            f"The alignment looks degenerate: {100 * share:.0f} % of the {what}. Check that "
            "transcripts and pronunciations fit the audio."
            for share, limit, what in signs
            if share > limit
        ]

    def worst(self) -> list[tuple[str, float]]:
        """Returns the utterances that fit their transcripts worst, with their misfits."""
        return sorted(self._misfits.items(), key=lambda item: -item[1])[:_WORST_UTTERANCES]

    def table(self) -> str:
        rows = [
            f"{phone}\t{frames.total()}\t{10 * _quantile(frames, 0.5)}\t{10 * max(frames)}"
            for phone, frames in sorted(self.durations.items())
        ]
        failed = [f"failed\t{name}" for name in self.failed]
        failed += [f"fits worst\t{name}\t{misfit:.2f}" for name, misfit in self.worst()]
        header = "phone\tcount\tmedian ms\tlongest ms"
        return "\n".join([self.summary(), *self.warnings(), header, *rows, *failed, ""])

    def _share(self, part: str, whole: str) -> float:
        return self._frames[part] / max(self._frames[whole], 1)


def worst_utterances(folder: Path) -> list[str]:
    """Reads from a stage's table those that failed, and then those that fit worst."""
    rows = (line.split("\t") for line in read_text(folder / ALIGNMENT_REPORT, "report").split("\n"))
    return [row[1] for row in rows if row[0] in ("failed", "fits worst")][:_WORST_UTTERANCES]


def _quantile(counts: Counter[int], share: float) -> int:
    values = sorted(counts)
    sums = np.cumsum([counts[value] for value in values])
    return values[np.searchsorted(sums, share * sums[-1])] if values else 0
