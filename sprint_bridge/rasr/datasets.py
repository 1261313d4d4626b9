"""Opens any dataset, among them the one that a RASR child extracts (`ExternSprintDataset`)."""

import contextlib
import math
from collections.abc import Mapping, Sequence

from typing_extensions import override

from sprint_bridge.config.datasets import CacheSource, ChildSource, DatasetSpec, HdfSource
from sprint_bridge.data.segment import Segment
from sprint_bridge.data.stored import (
    CacheDataset,
    Choice,
    Dataset,
    HdfDataset,
    ListedDataset,
    Reading,
    everything,
)
from sprint_bridge.errors import ConfigError, some_of
from sprint_bridge.log import log
from sprint_bridge.rasr.child import Child, ChildError, executable_of, note_failure

# A config's own keys win over these.
_ARGUMENTS = (
    "--*.trainer=python-trainer",
    "--*.buffer-type=utterance",
    "--*.shuffle=false",
    "--*.python-segment-order-with-segment-info=true",
)


def open_dataset(spec: DatasetSpec) -> Dataset:
    dataset: Dataset
    if isinstance(spec.source, HdfSource):
        dataset = HdfDataset(spec.source)
    elif isinstance(spec.source, CacheSource):
        dataset = CacheDataset(spec.source)
    else:
        dataset = ExternSprintDataset(spec.source)
    return ListedDataset(dataset, spec.segment_list) if spec.segment_list else dataset


def segment_lengths(
    names: Sequence[str], info: Mapping[str, Mapping[str, float]] | None
) -> list[float] | None:
    """Returns frames, or else seconds, from RASR's `segmentsInfo`; None if it has neither."""
    for key in ("nframes", "time"):
        lengths = [(info or {}).get(name, {}).get(key, math.inf) for name in names]
        # A segment without an end lasts as long as RASR's largest number.
        if all(length < 1e30 for length in lengths):
            return lengths
    return None


class ExternSprintDataset(Dataset):
    """Starts one child for each reading. A child that fails is replaced where it stopped."""

    def __init__(self, source: ChildSource) -> None:
        self._source = source
        executable_of(source.command)  # A wrong path should not wait for the first epoch's end.

    @override
    def read(self, choose: Choice = everything) -> Reading:
        chosen: list[str] | None = None
        rank = failures = 0
        missing: list[str] = []
        while True:
            try:
                with contextlib.closing(
                    Child(self._source.command, "dataset", _ARGUMENTS)
                ) as child:
                    corpus = child.ask("its start")
                    if chosen is None:
                        chosen = [
                            corpus["names"][i] for i in choose(corpus["names"], corpus["lengths"])
                        ]
                    order = {"names": chosen[rank:]}
                    while rank < len(chosen):
                        answer = child.ask(f"segment {chosen[rank]!r}", **order)
                        order, failures, rank = {}, 0, rank + 1
                        if answer["segment"] is None:
                            missing.append(chosen[rank - 1])
                        else:
                            segment = Segment.from_message(answer["segment"])
                            yield rank - 1, segment.replace(input_stddev=self._source.input_stddev)
                break
            except ChildError as error:
                failures += 1
                note_failure(error, failures, self._source.command)
        if chosen and len(missing) == len(chosen):
            raise ConfigError(
                "The RASR child sent no segment. Its config needs `buffer-type = utterance`, a "
                "`buffer-size` above the longest segment, and an `action` that trains."
            )
        if missing:
            log.warning("%s", never_arrived_warning(missing))


def never_arrived_warning(names: Sequence[str]) -> str:
    return (
        f"{len(names)} segments were ordered but never arrived: {some_of(names)}. RASR drops those "
        "longer than `buffer-size`; raise it. If a segment list filters them out, all is well."
    )
