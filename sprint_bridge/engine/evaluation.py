"""Scores the dev and eval sets, each worker its share."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence

from sprint_bridge.data.dataset import Dataset
from sprint_bridge.data.ordering import worker_share
from sprint_bridge.data.segment import Segment
from sprint_bridge.engine.membership import Membership
from sprint_bridge.engine.scores import Scoreboard
from sprint_bridge.engine.team import Team
from sprint_bridge.formats.message import decode, encode, read_message

_IN_MEMORY_BYTES = 2**24


class HeldOut:
    """Keeps the segments of `dev_fraction` on disk until the epoch's end."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 - see close
        self.count = 0

    def add(self, segment: Segment) -> None:
        self._file.write(encode(segment.to_message()))
        self.count += 1

    def drain(self) -> Iterator[Segment]:
        self._file.seek(0)
        for _ in range(self.count):
            yield Segment.from_message(read_message(self._file.read))
        self._file.seek(0)
        self.count = 0

    def close(self) -> None:
        self._file.close()


def own_segments(dataset: Dataset, membership: Membership) -> Iterator[Segment]:
    """Yields this worker's share, short segments first, which wastes the least padding."""

    def choose(names: Sequence[str], lengths: Sequence[float] | None) -> list[int]:
        indices = sorted(range(len(names)), key=lambda i: 0 if lengths is None else lengths[i])
        return worker_share(indices, lengths, membership.index, membership.count)

    return (segment for _, segment in dataset.read(choose))


def interruptible(segments: Iterable[Segment], check: Callable[[], None]) -> Iterator[Segment]:
    for segment in segments:
        check()
        yield segment


def over_all_workers(board: Scoreboard, team: Team) -> Scoreboard:
    total = Scoreboard()
    for payload in team.gather(encode(board.to_message())):
        part = Scoreboard.from_message(decode(payload))
        total.add(part.sums, part.posterior_sum, part.frames)
        total.skips += part.skips
    return total
