"""Streams from several datasets, joined by segment name: RETURNN's `MetaDataset`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing

import numpy as np
from typing_extensions import override

from sprint_bridge.nn.config.data import Order
from sprint_bridge.nn.config.datasets import JoinedSource
from sprint_bridge.nn.data.dataset import Choice, Dataset, Reading, everything, read_segment_list
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.stored import as_target
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError, DataError, some_of
from sprint_bridge.util.log import log


class JoinedDataset(Dataset):
    """The leading member gives the names and lengths; the others are read in step with it."""

    def __init__(self, source: JoinedSource, members: Mapping[str, Dataset]) -> None:
        self._source = source
        self._members = members
        self._listed = read_segment_list(source.list_path) if source.list_path else None
        if source.idle_keys:
            log.warning(
                "As in RETURNN, only `seq_order_control_dataset`, or without one the `MetaDataset` "
                "itself, chooses and orders the segments. Without effect: %s.",
                ", ".join(source.idle_keys),
            )

    @override
    def read(self, choose: Choice = everything, seed: int = 1) -> Reading:
        leader = self._source.leader
        chosen_names: list[str] = []
        uniform: set[str] = set()

        def lead(names: Sequence[str], lengths: Sequence[float] | None) -> list[int]:
            offered = self._offered(names)
            offered_lengths = None if lengths is None else [lengths[index] for index in offered]
            chosen = [offered[i] for i in choose([names[i] for i in offered], offered_lengths)]
            chosen_names.extend(names[index] for index in chosen)
            if _all_equal(lengths):
                uniform.add(leader)
            return chosen

        with ExitStack() as stack:
            leading = stack.enter_context(closing(self._members[leader].read(lead, seed)))
            followers = {
                name: stack.enter_context(closing(_Follower(member, chosen_names)))
                for name, member in self._members.items()
                if name != leader
            }
            for place, first in leading:
                parts: dict[str, Segment | None] = {leader: first}
                parts |= {name: follower.at(place) for name, follower in followers.items()}
                uniform.update(name for name, follower in followers.items() if follower.is_uniform)
                yield place, self._joined(chosen_names[place], parts, uniform)

    @override
    def training_order(self, configured: Order) -> Order:
        if self._listed is not None:
            return configured
        return self._members[self._source.leader].training_order(configured)

    def _offered(self, names: Sequence[str]) -> Sequence[int]:
        if self._listed is None:
            return range(len(names))
        indices = {name: index for index, name in enumerate(names)}
        if absent := [name for name in self._listed if name not in indices]:
            raise DataError(
                f"{self._source.list_path} (`seq_list_file`) lists {some_of(absent)}, which the "
                f"dataset `{self._source.leader}` lacks."
            )
        return [indices[name] for name in self._listed]

    def _joined(self, name: str, parts: Mapping[str, Segment | None], uniform: set[str]) -> Segment:
        """`uniform` names the members whose segments are equally long, as i-vectors are."""
        arrays: dict[str, Array] = {}
        texts = {}
        missing = {}
        counts = {}
        for key, (member, stream) in self._source.data_map.items():
            part = parts[member]
            if part and stream in part.class_counts:
                counts[key] = part.class_counts[stream]
            if part is None or stream in part.missing:
                missing[key] = part.missing[stream] if part else f"the dataset `{member}`"
            elif stream == "data" and key == "data":
                arrays[key] = part.features
            elif stream == "data":
                arrays[key] = as_target(part.features, member in uniform)
            elif stream in part.texts:
                texts[key] = part.texts[stream]
            else:
                arrays |= _renamed_targets(part, member, stream, key)
        features = arrays.pop("data", np.zeros((0, 0), np.float32))
        base = parts[self._source.data_map["data"][0]] or Segment(name, features)
        return base.replace(
            features=features, targets=arrays, texts=texts, missing=missing, class_counts=counts
        )


class _Follower:
    """Reads a member's segments for `names`, which the leader fills in before the first `at`."""

    def __init__(self, dataset: Dataset, names: Sequence[str]) -> None:
        self._names = names
        self._places: list[int] = []
        self._reading = dataset.read(self._choose)
        self._place = -1
        self._segment = Segment(None, np.zeros((0, 0)))
        self.is_uniform = False

    def at(self, place: int) -> Segment | None:
        """Returns the segment at that place of `names`, if the member has it. Places only rise."""
        while self._place < place and (item := next(self._reading, None)):
            self._place = self._places[item[0]]
            self._segment = item[1]
        return self._segment if self._place == place else None

    def close(self) -> None:
        self._reading.close()

    def _choose(self, names: Sequence[str], lengths: Sequence[float] | None) -> list[int]:
        self.is_uniform = _all_equal(lengths)
        indices = {name: index for index, name in enumerate(names)}
        self._places = [place for place, name in enumerate(self._names) if name in indices]
        return [indices[self._names[place]] for place in self._places]


def _all_equal(lengths: Sequence[float] | None) -> bool:
    return lengths is not None and len(set(lengths)) == 1


def _renamed_targets(part: Segment, member: str, stream: str, key: str) -> dict[str, Array]:
    """A soft alignment is several arrays, named `<stream>:<part>`."""
    found = {
        key + name.removeprefix(stream): values
        for name, values in part.targets.items()
        if name == stream or name.startswith(f"{stream}:")
    }
    if not found:
        raise ConfigError(
            f"`data_map` takes `{key}` from `{stream}` of the dataset `{member}`, but that has "
            f"only {', '.join(['data', *part.targets, *part.texts])}."
        )
    return found
