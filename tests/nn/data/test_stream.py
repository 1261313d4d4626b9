"""The buffer between the threads, and the checks on what passes through it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sprint_bridge.nn.config.datasets import CacheSource
from sprint_bridge.nn.config.network import Stream
from sprint_bridge.nn.data.buffer import Arrival, Cursor, SprintDataset
from sprint_bridge.nn.data.frame_order import FrameOrderCheck
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.spelling import Speller
from sprint_bridge.nn.data.stored import CacheDataset
from sprint_bridge.nn.data.targets import TargetMaker, TargetNeed
from sprint_bridge.util.errors import ConfigError, SegmentError
from tests.support import SHARED, needs_shared


def arrival(frames):
    return Arrival(Segment("s", np.zeros((frames, 250), np.float32)), Cursor())


def test_the_buffer_is_bounded_in_bytes_and_drains_after_close():
    dataset, third_is_in = SprintDataset(25_000), threading.Event()
    dataset.put(arrival(10))
    dataset.put(arrival(11))
    threading.Thread(target=lambda: (dataset.put(arrival(99)), third_is_in.set())).start()
    assert dataset.get().segment.frames == 10
    assert not third_is_in.wait(0.2)
    assert dataset.get().segment.frames == 11
    assert third_is_in.wait(10)
    dataset.close()
    assert (dataset.get().segment.frames, dataset.get()) == (99, None)


def test_a_failure_wakes_both_ends():
    full, empty, error = SprintDataset(1), SprintDataset(1), ValueError("first")
    full.put(arrival(1))
    with ThreadPoolExecutor() as pool:
        waiting = [pool.submit(full.put, arrival(1)), pool.submit(empty.get)]
        for dataset in (full, empty):
            dataset.fail(error)
            dataset.fail(ValueError("second"))
        assert [future.exception(10) for future in waiting] == [error, error]


@pytest.mark.parametrize(("frames", "fitting"), [(9, 3), (10, 4), (11, 4)])
def test_subsampled_alignments(frames, fitting):
    need = TargetNeed("classes", Stream(20, True), lambda n: -(-n // 3), 3)

    def labels(count, subsample=False):
        segment = Segment("c/r/7", np.zeros((frames, 1)), {"classes": np.arange(count)})
        return TargetMaker([need], {}, [], subsample)(segment).targets["classes"].tolist()

    assert labels(fitting) == list(range(fitting))
    assert labels(frames, subsample=True) == list(range(0, frames, 3))
    for count in (fitting - 1, fitting + 1, frames):
        with pytest.raises(SegmentError, match=f"'c/r/7' has {frames} frames.* but {count} labels"):
            labels(count)


@pytest.mark.parametrize(
    ("symbols", "expected"),
    [
        (None, list("aü b".encode())),
        (["<space>", "a", "b", "ü"], [1, 3, 0, 2]),
        (["b", "<unk>", "other"], [1, 0]),
        (["<eps>", " ", "a", "b", "ü", "#0"], [2, 4, 1, 3]),
    ],
)
def test_transcripts_as_bytes_characters_or_words(symbols, expected):
    need = TargetNeed("orth", Stream(256, True), lambda frames: frames, is_sequence=True)
    maker = TargetMaker([need], {"orth": symbols} if symbols else {}, [])
    segment = Segment("s", np.zeros((9, 1)), texts={"orth": " aü  b "})
    assert maker(segment).targets["orth"].tolist() == expected


def test_a_table_that_does_not_fit_the_transcripts_is_noticed(capsys):
    pieces = Speller("orth", ["<unk>", "C@@", "AT", "A"])
    assert pieces.spell("A C@@ AT", "It") == [3, 1, 2]
    with pytest.raises(ConfigError, match="'CAT', but `target_vocab` holds pieces"):
        pieces.spell("A CAT", "It")
    lower_case = Speller("orth", ["<unk>", " ", "a", "c", "t"])
    assert lower_case.spell("Cat", "It") == [0, 2, 4]
    assert "'C' in `orth`" in capsys.readouterr().err
    with pytest.raises(ConfigError, match="symbols became <unk>"):
        lower_case.spell("CAT " * 60, "It")


@needs_shared
def test_speech_passes_the_frame_order_check_and_shuffled_speech_does_not():
    cache = CacheDataset(CacheSource(str(SHARED / "digits" / "train.features.cache")))
    segments, random = [segment for _, segment in cache.read()], np.random.default_rng(0)

    def observe(start, change):
        check = FrameOrderCheck()
        for segment in segments[start : start + 19]:
            check.observe(segment.replace(features=change(segment.features)))

    for start in range(0, 500, 5):
        observe(start, lambda features: features)
        with pytest.raises(ConfigError, match="shuffle = false"):
            observe(start, random.permutation)
