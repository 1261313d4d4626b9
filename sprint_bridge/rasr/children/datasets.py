"""Opens any dataset, among them the one that a RASR child extracts (`ExternSprintDataset`)."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from typing_extensions import override

from sprint_bridge.nn.config.data import Order
from sprint_bridge.nn.config.datasets import (
    ChildSource,
    DatasetSpec,
)
from sprint_bridge.nn.data.dataset import Choice, Dataset, Reading, everything
from sprint_bridge.nn.data.opening import opened
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.rasr.children.child import Child, ChildError, executable_of, note_failure
from sprint_bridge.util.errors import ConfigError, some_of
from sprint_bridge.util.log import log

# They replace the identical keys of the child's config, and lose to more specific ones.
_ARGUMENTS = (
    "--*.trainer=python-trainer",
    "--*.buffer-type=utterance",
    "--*.shuffle=false",
    "--*.python-segment-order-with-segment-info=true",
)
_ONLY_NAMES = ("use-data-source=false",)
_CORPUS_ORDER = (
    "segment-order=",
    "segment-order-shuffle=false",
    "segment-order-sort-by-time-length=false",
)


def open_dataset(spec: DatasetSpec) -> Dataset:
    return opened(spec, ExternSprintDataset)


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
        self._reported: set[str] = set()
        executable_of(source.command)  # A wrong path should not wait for the first epoch's end.

    @override
    def read(self, choose: Choice = everything, seed: int = 1) -> Reading:
        # RASR's own shuffling falls back on this key, and RETURNN counts it from 0.
        return self._read(choose, (f"--*.seed={(seed - 1) % 2**31}",))

    @override
    def training_order(self, configured: Order) -> Order:
        if configured.kind == "default" or self._has_own_order:
            return configured.left_to_rasr()
        return configured

    @cached_property
    def _has_own_order(self) -> bool:
        """RASR does not say whether its config shuffles or sorts, so it is started both ways."""
        if self._names(_ONLY_NAMES) == self._names(_ONLY_NAMES + _CORPUS_ORDER):
            return False
        log.info("RASR's config orders the segments, so `batching` does not.")
        return True

    def _names(self, corpus_keys: tuple[str, ...]) -> list[str]:
        # These two forms are the most specific ones, and RASR ranks them equally.
        arguments = tuple(f"--{at}corpus.{key}" for key in corpus_keys for at in ("", "*."))
        offered: list[str] = []

        def choose_none(names: Sequence[str], _: object) -> list[int]:
            offered.extend(names)
            return []

        list(self._read(choose_none, arguments))
        return offered

    def _read(self, choose: Choice, last_arguments: tuple[str, ...]) -> Reading:
        command = self._source.command
        command = replace(command, arguments=command.arguments + last_arguments)
        chosen: list[str] | None = None
        rank = 0
        failures = 0
        missing: list[str] = []
        lengths: dict[str, float] = {}
        longest = 0.0
        while True:
            try:
                with contextlib.closing(Child(command, "dataset", _ARGUMENTS)) as child:
                    corpus = child.ask("its start")
                    if chosen is None:
                        names = corpus["names"]
                        chosen = [names[index] for index in choose(names, corpus["lengths"])]
                        lengths = dict(zip(names, corpus["lengths"] or (), strict=False))
                    order = {"names": chosen[rank:]}
                    while rank < len(chosen):
                        answer = child.ask(f"segment {chosen[rank]!r}", **order)
                        order = {}
                        failures = 0
                        rank += 1
                        if answer["segment"] is None:
                            missing.append(chosen[rank - 1])
                        else:
                            longest = max(longest, lengths.get(chosen[rank - 1], 0))
                            segment = Segment.from_message(answer["segment"])
                            yield rank - 1, segment.replace(input_stddev=self._source.input_stddev)
                break
            except ChildError as error:
                failures += 1
                note_failure(error, failures, command)
        if chosen and len(missing) == len(chosen):
            raise ConfigError(
                "The RASR child sent no segment. Its config needs `buffer-type = utterance`, a "
                "`buffer-size` above the longest segment, and an `action` that trains."
            )
        # A segment list in RASR's config leaves out the same ones in every epoch.
        if not self._reported.issuperset(missing):
            report_absent(missing, lengths, longest)
            self._reported.update(missing)


def report_absent(names: Sequence[str], lengths: Mapping[str, float], longest: float) -> bool:
    """Logs segments that RASR did not send, and returns whether its buffer may be the cause.

    RASR offers all names before its segment list applies. A buffer drops only those that are longer
    than the `longest` that arrived.
    """
    longer = [name for name in names if lengths.get(name, math.inf) > longest]
    if len(longer) < len(names):
        doubt = (
            f" {len(longer)} are longer than all that came; RASR logs any that its buffer drops."
        )
        log.info("RASR's config leaves out %d segments.%s", len(names), doubt if longer else "")
        return False
    log.warning(
        "%d segments were ordered but never arrived: %s. If a segment list filters them out, all "
        "is well. Else they are longer than RASR's `buffer-size`; raise it.",
        *(len(names), some_of(names)),
    )
    return True
