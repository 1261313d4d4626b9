import contextlib
import os
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sprint_bridge.nn.config.datasets import CacheSource
from sprint_bridge.nn.data.stored import CacheDataset
from sprint_bridge.nn.io import archive, flow_cache
from sprint_bridge.nn.io.archive import Archive, ArchiveWriter
from sprint_bridge.nn.io.binary import pack_string
from sprint_bridge.nn.io.state_tying import tied_classes
from sprint_bridge.rasr.configs.mixture_set import placeholder_mixture_set
from sprint_bridge.util.errors import DataError
from tests.support import SHARED, needs_shared

FEATURES = np.arange(21, dtype=np.float32).reshape(7, 3)


def write(path, compress=False, finish=True, name="c/rücken/1", features=FEATURES):
    with open(path, "wb") as file:
        writer = ArchiveWriter(file, compress)
        flow_cache.write_features(writer, name, features)
        flow_cache.write_alignment(
            writer, "labels", np.array([1] * 300 + [0]), {0: "a.0", 1: "b.1"}
        )
        if finish:
            writer.finish()
    return Path(path)


def alignment_of(magic, count, items):
    with open("a.cache", "wb") as file:
        writer = ArchiveWriter(file)
        header = pack_string("flow-alignment") + struct.pack("<I8sI", 1, magic, count)
        writer.add("s", header + items + bytes(16))
        writer.finish()
    return flow_cache.read_alignment(Archive("a.cache"), "s")


@needs_shared
def test_reads_what_rasr_wrote():
    digits, expected = SHARED / "digits", np.load(SHARED / "returnn-blstm" / "expected.npz")
    for part, segments, frames in (("train", 519, 128556), ("dev", 65, 16212)):
        names = (f"{part}.features.cache", f"{part}.alignment.cache", "state-tying.txt")
        read = [s for _, s in CacheDataset(CacheSource(*(str(digits / n) for n in names))).read()]
        assert (len(read), sum(len(s.targets["classes"]) for s in read)) == (segments, frames)
    first = next(segment for segment in read if segment.name == "dev/george/1")
    np.testing.assert_array_equal(first.features, expected["features_1"])
    assert np.mean(first.targets["classes"] == expected["posteriors_1"].argmax(1)) > 0.7
    assert len(placeholder_mixture_set(20, 58)) == (digits / "placeholder.mix").stat().st_size


@pytest.mark.parametrize("compress", [False, True])
def test_round_trip(compress):
    with pytest.raises(DataError, match=r"killed\.cache was not finished"):
        Archive(write("killed.cache", compress, finish=False))
    cache = Archive(write("a.cache", compress))
    assert flow_cache.segment_names(cache) == ["c/rücken/1", "labels"]
    features, times = flow_cache.read_features(cache, "c/rücken/1")
    np.testing.assert_array_equal(features, FEATURES)
    np.testing.assert_allclose(times[-1], [0.06, 0.07])
    classes = tied_classes(
        flow_cache.read_alignment(cache, "labels"), {"a.0": 4, "b.1": 9}, None, ""
    )
    assert classes.tolist() == [9] * 300 + [4]


def test_a_relative_bundle_from_another_folder_whose_last_member_wins():
    os.mkdir("my data")
    write("my data/one.cache")
    write("my data/two two.cache", features=FEATURES + 1)
    Path("my data/all.bundle").write_bytes(b"\xef\xbb\xbfone.cache\r\n\r\ntwo two.cache\r\n")
    features, _ = flow_cache.read_features(Archive("my data/all.bundle"), "c/rücken/1")
    np.testing.assert_array_equal(features, FEATURES + 1)


def test_runs_jumps_and_allophone_numbers():
    items = struct.pack("<b2IbIbI", 2, 1, 2 << 26, 0, 5, -2, 1)
    alignment = alignment_of(b"ALIGNRLE", 4, items)
    assert alignment.frames.tolist() == [0, 1, 5, 6]
    assert tied_classes(alignment, {"b.0": 7, "a.2": 8}, ["a", "b"], "").tolist() == [7, 8, 7, 7]
    with pytest.raises(DataError, match="`allophones`"):
        tied_classes(alignment, {}, None, "It")


def test_weighted_alignment():
    items = struct.pack("<BBBfBfBBBf", 3, 4, 1, 0.25, 2, 0.75, 3, 9, 4, 1.0)
    alignment = alignment_of(b"ALIGNEMI", 2**31 + 2, items)
    assert (alignment.frames.tolist(), alignment.labels.tolist()) == ([0, 0, 9], [1, 2, 4])
    assert alignment.weights.tolist() == [0.25, 0.75, 1.0]


def test_an_entry_over_the_limit_is_refused(monkeypatch):
    cache = Archive(write("a.cache"))
    monkeypatch.setattr(archive, "MAX_ENTRY_BYTES", 100)
    with pytest.raises(DataError, match="over the limit of 100"):
        cache.read("c/rücken/1")


@given(st.booleans(), st.floats(0, 0.999))
def test_a_cut_off_archive_is_an_error(compress, share):
    content = write("a.cache", compress).read_bytes()
    Path("a.cache").write_bytes(content[: int(share * len(content))])
    with pytest.raises(DataError, match=r"a\.cache"):
        Archive("a.cache")


@given(st.booleans(), st.randoms(use_true_random=False))
def test_a_damaged_archive_gives_a_data_error_and_never_other_values(compress, random):
    content = write("a.cache", compress).read_bytes()
    for _ in range(20):
        damaged = bytearray(content)
        damaged[random.randrange(len(content))] = random.randrange(256)
        Path("b.cache").write_bytes(damaged)
        with contextlib.suppress(DataError):
            flow_cache.read_alignment(Archive("b.cache"), "labels")
        with contextlib.suppress(DataError):
            features, _ = flow_cache.read_features(Archive("b.cache"), "c/rücken/1")
            # Only a compressed entry has a checksum; a plain one can differ in the damaged byte.
            assert np.sum(features != FEATURES) <= (0 if compress else 1)
