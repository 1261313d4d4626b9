"""Files that are written anew while a job holds their index."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from sprint_bridge.api.datasets import open_data
from sprint_bridge.nn.io import flow_cache
from sprint_bridge.nn.io.archive import Archive, new_archive
from sprint_bridge.util.errors import DataError, SegmentError
from tests.support import write_hdf

# Equally long, so that neither a file's size nor its offsets tell the two orders apart.
ROWS = {f"s{index}": np.full((4, 2), index, np.float32) for index in range(3)}


def write_streams(path, rows):
    with h5py.File(path, "w") as file:
        file["seq_names"] = np.array(list(rows), h5py.string_dtype())
        file.create_group("streams/x").attrs["parser"] = "feature_sequence"
        for name, values in rows.items():
            file[f"streams/x/data/{name}"] = values


def write_cache(path, rows):
    with new_archive(Path(path)) as cache:
        for name, values in rows.items():
            flow_cache.write_features(cache, name, values)


FORMS = {
    "hdf": (write_hdf, {"class": "HDFDataset", "files": ["shard"]}),
    "streams": (
        write_streams,
        {"class": "NextGenHDFDataset", "files": ["shard"], "input_stream_name": "x"},
    ),
    "cache": (write_cache, {"class": "RasrCacheDataset", "features": "shard"}),
    "bundle": (write_cache, {"class": "RasrCacheDataset", "features": "all.bundle"}),
}


@pytest.mark.parametrize("put", [os.replace, shutil.copyfile], ids=["renamed", "in place"])
@pytest.mark.parametrize("segments_before", [0, 1])
@pytest.mark.parametrize("form", FORMS)
def test_a_rewritten_file_stops_the_job(form, segments_before, put):
    write, described = FORMS[form]
    write("shard", ROWS)
    write("new", dict(reversed(ROWS.items())))
    for name in ("shard", "new"):
        os.utime(name, (1, 1))
    Path("all.bundle").write_text("shard\n")
    dataset = open_data(described)
    assert [segment.features[0, 0] for _, segment in dataset.read()] == [0, 1, 2]
    reading = dataset.read()
    for _ in range(segments_before):
        next(reading)
    put("new", "shard")
    with pytest.raises(DataError, match="shard has changed") as caught:
        next(reading)
    assert not isinstance(caught.value, SegmentError)  # `on_bad_segment` would skip that.


def test_a_folder_archive_notices_a_new_entry_but_not_new_permissions():
    Path("folder").mkdir()
    Path("folder/a").write_text("old")
    archive = Archive("folder")
    os.chmod("folder/a", 0o600)
    assert archive.read("a") == b"old"
    Path("folder/a").write_text("newer")
    with pytest.raises(DataError, match="folder/a has changed"):
        archive.read("a")
