import errno
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sprint_bridge import api
from sprint_bridge.nn.io.checkpoint import (
    FORMAT_VERSION,
    Checkpoint,
    Position,
    read_checkpoint,
    write_checkpoint,
)
from sprint_bridge.nn.io.hdf import HdfReader
from sprint_bridge.nn.io.lazy import read_all
from sprint_bridge.nn.io.tf_checkpoint import open_tf_checkpoint
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import ConfigError, DataError
from tests.support import REFERENCE, assert_same_weights

FIRST = REFERENCE / "format-1" / "tiny.001.h5"


def test_every_format_version_has_a_reference():
    assert all((REFERENCE / f"format-{v}").is_dir() for v in range(1, FORMAT_VERSION + 1))


def test_the_order_of_the_weights_changes_no_byte():
    weights = {"a/W": np.ones((2, 3), np.float32), "b/W": np.zeros(4, np.float32)}
    write_checkpoint(Path("one.h5"), Checkpoint({}, weights, Position(0)))
    write_checkpoint(Path("other.h5"), Checkpoint({}, dict(reversed(weights.items())), Position(0)))
    assert Path("one.h5").read_bytes() == Path("other.h5").read_bytes()


def test_format_2_scores_as_the_model_did_before_it_was_quantised():
    data = np.load(REFERENCE / "format-2" / "data.npz")
    scored = api.AcousticModel(REFERENCE / "format-2" / "tiny.h5").log_posteriors(data["features"])
    np.testing.assert_allclose(scored, data["log_posteriors"], atol=0.02)


@pytest.mark.parametrize("lazily", [False, True])
def test_quantised_weights_are_within_half_a_step_of_their_own_block(lazily):
    random = np.random.default_rng(0)
    sizes = 10.0 ** random.integers(-6, 6, (3, 200, 1)) * np.repeat([1, 1e-3, 0], [64, 64, 22])
    large = (random.uniform(-1, 1, (3, 200, 150)) * sizes).astype(np.float32)
    exact = {"bias": large.ravel(), "small": large[0, :5], "broken": large + np.float32("inf")}
    checkpoint = Checkpoint(None, {"a/W": large, **exact}, Position(1))
    for name, in_int8, version in (("exact.h5", False, 1), ("small.h5", True, 2)):
        write_checkpoint(Path(name), checkpoint, in_int8=in_int8)
        with h5py.File(name) as file:
            assert file.attrs["format_version"] == version
            assert file["weights/a%2FW"].dtype == ("int8" if in_int8 else "float32")
    read = read_all(read_checkpoint(Path("small.h5"), lazily=lazily).lazy_weights)
    assert read["a/W"].dtype == np.float32
    assert (np.abs(read.pop("a/W") - large) <= sizes / 253).all()
    np.testing.assert_equal(read, exact)


def test_quantised_weights_without_their_scales_are_damage():
    shutil.copy(REFERENCE / "format-2" / "tiny.h5", "bad.h5")
    with h5py.File("bad.h5", "r+") as file:
        del file["scales"]
    with pytest.raises(DataError, match="damaged"):
        read_checkpoint(Path("bad.h5"))


def test_format_1_scores_and_resumes():
    """The folder holds epoch 1, a stop within epoch 2, and what the unbroken run made of it."""
    shutil.copytree(REFERENCE / "format-1", ".", dirs_exist_ok=True)
    data = np.load("data.npz")
    scored = api.AcousticModel("tiny.001.h5").log_posteriors(data["features"][0])
    np.testing.assert_allclose(scored, data["log_posteriors"], atol=1e-5)
    assert not read_checkpoint(Path("tiny.resume.h5")).position.finished
    api.train("tiny.config", data=list(zip(data["features"], data["labels"], strict=True)))
    assert_same_weights("tiny.002.h5", "unbroken.h5")


def test_a_newer_version_is_refused_by_name():
    shutil.copy(FIRST, "new.h5")
    with h5py.File("new.h5", "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(ConfigError, match=r"new\.h5 has format version 99"):
        read_checkpoint(Path("new.h5"))


@given(st.randoms(use_true_random=False), st.booleans())
def test_damage_never_gives_other_weights(random, is_cut):
    content, whole = bytearray(FIRST.read_bytes()), read_checkpoint(FIRST)
    place = random.randrange(len(content))
    content[place] ^= 0x55
    Path("bad.h5").write_bytes(content[:place] if is_cut else content)
    try:
        read = read_checkpoint(Path("bad.h5"))
    except DataError:
        return
    np.testing.assert_equal(vars(read), vars(whole))


def test_a_theano_model_is_refused_with_the_reason():
    with h5py.File("old.005", "w") as file:
        file.attrs.update(json="{}", n_in=3)
    for model in ("old.005", {"model": "old"}, {"load": "old.005"}):
        with pytest.raises(ConfigError, match="Theano"):
            api.AcousticModel(model)


def test_tensorflow_checkpoints_read_as_tensorflow_reads_them():
    from sprint_bridge.nn.backends.tensorflow.framework import tf

    theirs = tf.train.load_checkpoint(str(REFERENCE / "returnn.003"))
    expected = {name: theirs.get_tensor(name) for name in theirs.get_variable_to_shape_map()}
    np.testing.assert_equal(read_all(open_tf_checkpoint(REFERENCE / "returnn.003")), expected)


@given(st.randoms(use_true_random=False), st.sampled_from(["index", "data-00000-of-00001"]))
def test_a_cut_off_tensorflow_checkpoint_is_an_error(random, ending):
    for path in REFERENCE.glob("returnn.003.*"):
        shutil.copy(path, ".")
    os.truncate(f"returnn.003.{ending}", random.randrange(os.path.getsize(f"returnn.003.{ending}")))
    with pytest.raises(DataError, match=r"returnn\.003"):
        open_tf_checkpoint(Path("returnn.003"))


@pytest.mark.parametrize("full_for", [2, 1000])
def test_a_full_disk_is_retried_for_a_bounded_time(monkeypatch, full_for):
    tries, real = [], Path.write_bytes
    write_file(Path("out/file"), b"old")

    def write_bytes(path, content):
        tries.append(real(path, content[:1]))
        if len(tries) <= full_for:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    if full_for == 2:
        write_file(Path("out/file"), b"new", retry_seconds=2)
    else:
        with pytest.raises(DataError, match="out/file: No space left"):
            write_file(Path("out/file"), b"new", retry_seconds=0.2)
    assert Path("out/file").read_bytes() == (b"new" if full_for == 2 else b"old")
    assert os.listdir("out") == ["file"]


@pytest.mark.parametrize("lengths", [[2, 3], [[2, 2], [3, 3]]], ids=["old", "dump"])
def test_hdf_layouts(lengths):
    with h5py.File("a.hdf", "w") as file:
        file["inputs"], file["targets/data/classes"] = np.arange(10.0).reshape(5, 2), np.arange(5)
        file["seqLengths"], file["seqTags"] = lengths, np.array([b"a", "ü/2".encode()], "S9")
    reader = HdfReader("a.hdf")
    streams, _ = reader.read(1)
    reader.close()
    assert (reader.tags, streams["data"][0].tolist(), streams["classes"].tolist()) == (
        ["a", "ü/2"],
        [4, 5],
        [2, 3, 4],
    )
    with h5py.File("a.hdf", "r+") as file:
        file["seqLengths"][1] = 9
    with pytest.raises(DataError, match="add up to 11, but inputs holds 5"):
        HdfReader("a.hdf")
