import io
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sprint_bridge.nn.config.data import BatchLimits, Chunking, Order
from sprint_bridge.nn.config.network import Stream
from sprint_bridge.nn.data.batching import Batcher, BatchLayout, collate
from sprint_bridge.nn.data.chunking import cut, spans
from sprint_bridge.nn.data.ordering import epoch_order, is_held_out, worker_share
from sprint_bridge.nn.data.preprocessing import stack_window
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.targets import TargetNeed
from sprint_bridge.nn.io.message import encode, read_message
from tests.reference import cases
from tests.support import reference_facts

NEEDS = (TargetNeed("classes", Stream(10**6, True), lambda frames: frames),)
LENGTHS = st.lists(st.integers(1, 40), min_size=1, max_size=40)


def numbered(lengths):
    """Every frame's feature and label is its number in the corpus."""
    parts = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    return [Segment("s", p[:, None].astype(np.float32), {"classes": p}) for p in parts]


def batches_of(batcher, segments, skips=None, flush=True):
    batches = []
    for segment in segments:
        batcher.add(segment, Counter() if skips is None else skips)
        while batcher.has_batch():
            batches.append(batcher.pop())
    if flush:
        batcher.flush()
    while flush and batcher.has_batch(draining=True):
        batches.append(batcher.pop())
    return [[row.targets["classes"].tolist() for row in batch] for batch in batches]


def test_chunks_are_returnns():
    assert spans(120, Chunking(50, 25)) == [(0, 50), (25, 75), (50, 100), (75, 120), (100, 120)]


@given(
    st.integers(1, 60), st.integers(1, 9), st.integers(0, 9), st.integers(1, 3), st.integers(1, 5)
)
def test_chunks_cover_all_frames_with_labels_and_context_in_step(
    frames, step, more, stride, context
):
    need = TargetNeed("classes", Stream(99, True), lambda n: -(-n // stride), stride)
    segment = Segment(
        "s", np.arange(1.0, frames + 1)[:, None], {"classes": np.arange(1, frames + 1, stride)}
    )
    rows = cut(
        segment, spans(frames, Chunking((step + more) * stride, step * stride)), [need], context
    )
    covered = set()
    for row in rows:
        own = row.features[(context - 1) // 2 : row.frames - context // 2, 0]
        around = np.arange(row.frames) + own[0] - (context - 1) // 2
        assert row.targets["classes"].tolist() == own[::stride].tolist()
        assert (
            row.features[:, 0].tolist()
            == np.where((around > 0) & (around <= frames), around, 0).tolist()
        )
        covered.update(own)
    assert len(covered) == frames


@given(LENGTHS, st.integers(1, 90), st.integers(1, 6), st.booleans(), st.booleans())
def test_batches_keep_their_limits_and_every_frame_once(lengths, frames, rows, shuffle, joins):
    batcher = Batcher(BatchLimits(frames, rows, shuffle=shuffle), BatchLayout(NEEDS, 1, joins))
    batches = batches_of(batcher, numbered(lengths))
    seen = [frame for batch in batches for row in batch for frame in row]
    assert (sorted(seen) if shuffle else seen) == list(range(sum(lengths)))
    for batch in batches:
        assert all(batch)
        if joins:
            assert sum(map(len, batch)) <= frames
        else:
            assert len(batch) == 1 or (
                len(batch) <= rows and len(batch) * max(map(len, batch)) <= frames
            )


@given(LENGTHS, st.integers(0, 40), st.booleans())
def test_a_restored_batcher_goes_on_as_an_unbroken_one(lengths, stop, shuffle):
    def new():
        limits = BatchLimits(20, 3, Chunking(8, 4), drop_probability=0.2, shuffle=shuffle)
        return Batcher(limits, BatchLayout(NEEDS), seed=3, epoch=2)

    segments, first, second = numbered(lengths), new(), new()
    before = batches_of(first, segments[:stop], flush=False)
    second.restore(read_message(io.BytesIO(encode(first.state())).read), Counter())
    assert before + batches_of(second, segments[stop:]) == batches_of(new(), segments)


def test_shuffling_and_dropping_happen_and_skips_are_counted():
    skips, segments = Counter(), numbered([5] * 200 + [9, 12])
    limits = BatchLimits(
        5, max_lengths={"": 8}, length_growth=2, drop_probability=0.25, shuffle=True
    )
    batches = batches_of(Batcher(limits, BatchLayout(NEEDS), epoch=2), segments, skips)
    assert batches != sorted(batches)
    assert skips["max_seq_length"] == 1
    assert 30 < skips["seq_drop"] == 201 - len(batches) < 70


def test_padding_and_mixed_hard_and_soft_labels():
    layout = BatchLayout((TargetNeed("classes", Stream(2, True), lambda frames: frames),))
    hard = Segment("a", np.ones((2, 1), np.float32), {"classes": np.array([1, 0])})
    soft = Segment("b", np.ones((1, 1), np.float32), {"classes": np.float32([[0.25, 0.75]])})
    arrays = collate([hard, soft], layout)
    assert arrays["classes"].tolist() == [[[0, 1], [1, 0]], [[0.25, 0.75], [0, 0]]]
    assert arrays["weights"].tolist() == [[1, 1], [1, 0]]


def test_window_is_oldest_first_with_zeros_beyond():
    assert stack_window(np.array([[1], [2]]), 3).tolist() == [[0, 1, 2], [1, 2, 0]]


@pytest.mark.parametrize("name", cases.ORDERS)
def test_orders_are_returnns(name):
    order, lengths = Order.parse(name, partitions=2), cases.ORDER_LENGTHS
    ours = [epoch_order(order, epoch, len(lengths), lengths) for epoch in range(1, 7)]
    assert ours == reference_facts("orders")[name]


@given(LENGTHS, st.sampled_from(cases.ORDERS), st.integers(1, 5), st.integers(1, 4), st.booleans())
def test_partitions_and_workers_cover_each_segment_once(lengths, name, partitions, workers, known):
    order, seen = Order.parse(name, partitions), []
    for epoch in range(partitions + 1, 2 * partitions + 1):
        indices = epoch_order(order, epoch, len(lengths), lengths)
        shares = [
            worker_share(indices, lengths if known else None, w, workers) for w in range(workers)
        ]
        loads = [sum(lengths[index] if known else 1 for index in share) for share in shares]
        assert max(loads) - min(loads) <= (max(lengths) if known else 1)
        seen += [index for share in shares for index in share]
    assert sorted(seen) == list(range(len(lengths)))


def test_the_held_out_share_is_as_asked():
    names = [f"train/{speaker}/{take}" for speaker in range(50) for take in range(100)]
    assert np.mean([is_held_out(name, 0.1) for name in names]) == pytest.approx(0.1, abs=0.015)
