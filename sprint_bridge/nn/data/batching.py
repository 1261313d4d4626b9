"""Gathers segments into batches, and batches into padded arrays."""

import copy
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from sprint_bridge.nn.config.data import BatchLimits
from sprint_bridge.nn.data.chunking import cut, spans
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.targets import TargetNeed
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError

Batch: TypeAlias = list[Segment]

SHUFFLE_WINDOW = 32


@dataclass(frozen=True)
class BatchLayout:
    """What the network demands of its batches."""

    needs: tuple[TargetNeed, ...] = ()
    context_window: int = 1
    joins_frames: bool = False  # frames are independent, so a batch is one row without padding
    whole_segments: bool = False  # a sequence criterion rules chunking out


class Batcher:
    """Fills batches greedily in data order. Its whole state can be stored and restored."""

    def __init__(
        self, limits: BatchLimits, layout: BatchLayout, seed: int = 0, epoch: int = 1
    ) -> None:
        self._limits = limits
        self._layout = layout
        self._seed = seed
        self._epoch = epoch
        self._chunking = None if layout.whole_segments else limits.chunking
        for need in layout.needs:
            if self._chunking and self._chunking.step_frames % need.stride:
                raise ConfigError(
                    f"The step of `chunking` is {self._chunking.step_frames}, but must be a "
                    f"multiple of {need.stride}, by which the network shortens time."
                )
        self._open: Batch = []
        self._open_frames = self._open_longest = 0
        self._ready: list[Batch] = []
        self._draws = 0

    def add(self, segment: Segment, skips: Counter[str]) -> None:
        if self._layout.joins_frames:
            self._add_frames(segment)
            return
        frame_spans = spans(segment.frames, self._chunking)
        for row in cut(segment, frame_spans, self._layout.needs, self._layout.context_window):
            if self._is_too_long(row):
                skips["max_seq_length"] += 1
            elif self._limits.drop_probability and self._draw() < self._limits.drop_probability:
                skips["seq_drop"] += 1
            else:
                self._add_row(row)

    def flush(self) -> None:
        """Closes the batch that is being filled."""
        if self._open:
            shuffled = self._limits.shuffle
            place = int(self._draw() * (len(self._ready) + 1)) if shuffled else len(self._ready)
            self._ready.insert(place, self._open)
            self._start_batch([])

    def has_batch(self, draining: bool = False) -> bool:
        held_back = SHUFFLE_WINDOW if self._limits.shuffle and not draining else 0
        return len(self._ready) > held_back

    def pop(self) -> Batch:
        place = int(self._draw() * len(self._ready)) if self._limits.shuffle else 0
        return self._ready.pop(place)

    def state(self) -> dict[str, Any]:
        batches = [[row.to_message() for row in batch] for batch in (self._open, *self._ready)]
        return {"batches": batches, "draws": self._draws}

    def copy(self) -> "Batcher":
        """Returns the present state, which shares its rows with this one."""
        twin = copy.copy(self)
        twin._open = list(self._open)
        twin._ready = list(self._ready)
        return twin

    def restore(self, state: dict[str, Any], skips: Counter[str]) -> None:
        """Batches the rows anew if the limits have shrunk, as after running out of memory."""
        batches = [[Segment.from_message(row) for row in batch] for batch in state["batches"]]
        self._draws = state["draws"]
        if all(map(self._fits, batches)):
            self._start_batch(batches[0])
            self._ready = batches[1:]
            return
        left = (self._layout.context_window - 1) // 2
        for row in (row for batch in (*batches[1:], batches[0]) for row in batch):
            if self._layout.joins_frames or not self._fits([row]):
                own_features = row.features[left : left + self._own_frames(row)]
                self.add(row.replace(features=own_features), skips)
            else:
                self._add_row(row)

    def _fits(self, batch: Batch) -> bool:
        """Whether the batch could have been made under the present limits."""
        if self._layout.joins_frames:
            return sum(row.frames for row in batch) <= max(self._limits.frames, 1)
        max_frames = self._chunking.size_frames if self._chunking else math.inf
        if any(self._is_too_long(row) or self._own_frames(row) > max_frames for row in batch):
            return False
        return len(batch) < 2 or self._has_room(len(batch), max(row.frames for row in batch))

    def _has_room(self, rows: int, longest: int) -> bool:
        return rows <= self._limits.rows and rows * longest <= self._limits.frames

    def _own_frames(self, row: Segment) -> int:
        return row.frames - self._layout.context_window + 1

    def _is_too_long(self, row: Segment) -> bool:
        lengths = {key: len(values) for key, values in row.targets.items() if values.ndim}
        lengths["data"] = self._own_frames(row)
        lengths[""] = max(lengths.values())
        growth = self._limits.length_growth * (self._epoch - 1)
        return any(lengths.get(k, 0) > n + growth for k, n in self._limits.max_lengths.items())

    def _add_row(self, row: Segment) -> None:
        if not self._has_room(len(self._open) + 1, max(row.frames, self._open_longest)):
            self.flush()
        self._append(row)

    def _start_batch(self, rows: Batch) -> None:
        self._open = []
        self._open_frames = 0
        self._open_longest = 0
        for row in rows:
            self._append(row)

    def _append(self, row: Segment) -> None:
        self._open.append(row)
        self._open_frames += row.frames
        self._open_longest = max(self._open_longest, row.frames)

    def _draw(self) -> float:
        self._draws += 1
        return float(np.random.default_rng([self._seed, self._epoch, self._draws]).random())

    def _add_frames(self, segment: Segment) -> None:
        start = 0
        while start < segment.frames:
            room = max(self._limits.frames - self._open_frames, 1)
            end = segment.frames if math.isinf(room) else min(start + int(room), segment.frames)
            self._append(cut(segment, [(start, end)], self._layout.needs)[0])
            if room - (end - start) < 1:
                self.flush()
            start = end


def pad_rows(rows: Sequence[Array]) -> tuple[Array, Array]:
    """Returns rows [N_i, ...] padded with zeros to [B, max N_i, ...], and their lengths [B]."""
    lengths = np.array([len(row) for row in rows], np.int32)
    padded = np.zeros((len(rows), max(lengths.max(), 1), *rows[0].shape[1:]), rows[0].dtype)
    for slot, row in zip(padded, rows, strict=True):
        slot[: len(row)] = row
    return padded, lengths


def collate(batch: Batch, layout: BatchLayout) -> dict[str, Array]:
    """Returns `data` [B, T, D], `weights` [B, T], each target, and `<key>:lengths` [B] of each."""
    context = layout.context_window - 1
    columns = {
        "data": [row.features for row in batch],
        "weights": [
            np.ones(row.frames - context, np.float32)
            if row.weights is None
            else row.weights.astype(np.float32)
            for row in batch
        ],
    }
    for need in layout.needs:
        if not need.is_optional:
            columns[need.key] = _target_rows(batch, need, context)
    arrays = {}
    for key, rows in columns.items():
        joined = [np.concatenate(rows)] if layout.joins_frames else rows
        arrays[key], arrays[f"{key}:lengths"] = pad_rows(joined)
    if automata := [row.automaton for row in batch if row.automaton]:
        arrays["edges"], arrays["edges:lengths"] = pad_rows([a.edges.T for a in automata])
        arrays["edge_costs"] = pad_rows([automaton.costs for automaton in automata])[0]
    return arrays


def _target_rows(batch: Batch, need: TargetNeed, context: int) -> list[Array]:
    rows = [row.targets[need.key] for row in batch]
    if rows[0].ndim == 0:
        frames = (need.output_frames(row.frames - context) for row in batch)
        return [np.full(count, label) for count, label in zip(frames, rows, strict=True)]
    if len({row.ndim for row in rows}) > 1:  # Hard alignments among soft ones.
        classes = np.arange(need.stream.dim)
        return [r if r.ndim == 2 else (r[:, None] == classes).astype(np.float32) for r in rows]
    return rows


def idle_row(layout: BatchLayout, input_dim: int) -> Segment:
    """Returns a row of the right kind for a replica that has no data in this step."""
    frames = 1 + layout.context_window
    targets = {}
    for need in layout.needs:
        shape = (1,) if need.stream.sparse else (1, need.stream.dim)
        targets[need.key] = np.zeros(shape, np.int32 if need.stream.sparse else np.float32)
    return Segment(None, np.zeros((frames, input_dim), np.float32), targets)
