"""Which segments an epoch holds and in what order; the same orders as RETURNN's."""

import zlib
from collections.abc import Sequence

import numpy as np

from sprint_bridge.nn.config.data import Order
from sprint_bridge.util.arrays import Array


def epoch_order(
    order: Order, epoch: int, count: int, lengths: Sequence[float] | None = None
) -> list[int]:
    """Returns the indices of `epoch` (from 1) among `count` segments."""
    indices = _full_pass(
        order, np.random.RandomState(order.seed(epoch)), count, np.asarray(lengths)
    )
    part = (epoch - 1) % order.partitions
    if order.interleaves:
        indices = indices[part :: order.partitions]
    else:
        size, longer = divmod(count, order.partitions)
        start = part * size + min(part, longer)
        indices = indices[start : start + size + int(part < longer)]
    return [int(index) for index in indices] * order.repeats


def worker_share(
    indices: Sequence[int], lengths: Sequence[float] | None, worker: int, workers: int
) -> list[int]:
    """Returns one of `workers` disjoint shares, of about equal total length, in the given order."""
    if lengths is None or workers == 1:
        return list(indices[worker::workers])
    loads = np.zeros(workers)
    own = set()
    # By place, as `repeat_epoch` makes an index occur several times.
    for place in sorted(range(len(indices)), key=lambda place: -lengths[indices[place]]):
        lightest = int(loads.argmin())
        loads[lightest] += max(lengths[indices[place]], 1e-6)
        if lightest == worker:
            own.add(place)
    return [index for place, index in enumerate(indices) if place in own]


def is_held_out(name: str, fraction: float) -> bool:
    """Decides by the name alone, so that every run and worker holds out the same segments."""
    if not fraction:
        return False
    # CRC is linear in similar names; the multiplication spreads it.
    mixed = zlib.crc32(name.encode(errors="surrogateescape")) * 0x9E3779B1 % 2**32
    return mixed < fraction * 2**32


def _full_pass(order: Order, random: np.random.RandomState, count: int, lengths: Array) -> Array:
    def by_length(indices: Array, descending: bool = False) -> Array:
        keys = lengths[indices].astype(np.float64)
        return indices[np.argsort(-keys if descending else keys, kind="stable")]

    if order.kind in ("default", "reverse") or not count:
        return np.arange(count)[:: -1 if order.kind == "reverse" else 1]
    if order.kind in ("sorted", "sorted_reverse"):
        return by_length(np.arange(count), order.kind == "sorted_reverse")
    shuffled = random.permutation(count)
    if order.kind == "random":
        return shuffled
    bins = max(count // order.segments_per_bin, 2) if order.segments_per_bin else order.bins
    cuts = np.arange(1, bins) * count // bins
    if order.kind == "laplace":
        parts = enumerate(np.split(shuffled, cuts))
        return np.concatenate([by_length(part, index % 2 == 1) for index, part in parts])
    sorted_bins = np.split(by_length(shuffled), cuts)
    chosen = [sorted_bins[index] for index in random.permutation(bins)]
    if order.kind == "sort_bin_shuffle_x2":
        chosen = [random.permutation(part) for part in chosen]
    return np.concatenate(chosen)
