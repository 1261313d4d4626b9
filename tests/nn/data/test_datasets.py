"""Dataset dictionaries as recipes write them."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.ordering import epoch_order, worker_share
from sprint_bridge.rasr.children.datasets import open_dataset
from sprint_bridge.util.errors import BridgeError, ConfigError, SegmentError
from tests.support import REFERENCE, meta_dataset, write_hdf

NAMES = [f"c/r/{index}" for index in range(11)]
FEATURES = {name: np.full((2 + 7 * i % 11, 3), i, np.float32) for i, name in enumerate(NAMES)}
LABELS = {name: np.arange(len(rows), dtype=np.uint16) for name, rows in FEATURES.items()}
# Dataset dictionaries, and the order in which RETURNN reads their first four epochs.
ORDERS = json.loads((REFERENCE / "dataset_orders.json").read_text())


def write_files():
    write_hdf("features.hdf", FEATURES)
    write_hdf("labels.hdf", {name: LABELS[name][:, None] for name in reversed(NAMES)})
    Path("list").write_text("\n".join([*NAMES[2:9], "c/other/1"]))
    Path("some").write_text("\n".join(NAMES[8:1:-1]))


@pytest.fixture(autouse=True)
def files():
    write_files()


def opened(value, name="train", **config):
    return open_dataset(Settings(config).dataset(value, name))


def segments(value):
    return {segment.name: segment for _, segment in opened(value).read()}


@pytest.mark.parametrize("case", ORDERS, ids=range(len(ORDERS)))
def test_epochs_hold_the_segments_that_returnn_reads(case):
    order, dataset = Settings({"train": case["dataset"]}).order, opened(case["dataset"])

    def numbers(epoch):
        read = dataset.read(lambda names, lengths: epoch_order(order, epoch, len(names), lengths))
        return [NAMES.index(segment.name) for _, segment in read]

    assert [numbers(epoch) for epoch in range(1, 5)] == case["epochs"]


def test_workers_share_a_repeated_epoch():
    shares = [worker_share([0, 1, 2] * 3, [5, 4, 3], worker, 2) for worker in range(2)]
    assert sorted(shares[0] + shares[1]) == sorted([0, 1, 2] * 3)


def test_a_partitioned_dev_set_is_scored_part_by_part():
    dataset = opened(
        {"class": "HDFDataset", "files": ["features.hdf"], "partition_epoch": 2}, "dev"
    )
    lengths = [[s.frames for _, s in dataset.of_epoch(epoch).read()] for epoch in (1, 2, 3)]
    assert lengths == [[2, 3, 4, 5, 6, 7], [8, 9, 10, 11, 12], [2, 3, 4, 5, 6, 7]]


def test_streams_are_joined_by_tag_by_frame_or_by_segment():
    write_hdf("vectors.hdf", {name: rows[:1] + 0.5 for name, rows in FEATURES.items()})
    write_hdf("speakers.hdf", {name: np.array([i % 2]) for i, name in enumerate(NAMES[:-1])})
    joined = segments(meta_dataset(classes="labels", ivector="vectors", speaker="speakers"))
    assert {key: value.tolist() for key, value in joined["c/r/3"].targets.items()} == {
        "classes": LABELS["c/r/3"].tolist(),
        "ivector": [3.5] * 3,
        "speaker": 1,
    }
    np.testing.assert_array_equal(joined["c/r/3"].features, FEATURES["c/r/3"])
    with pytest.raises(SegmentError, match="'c/r/10' is missing from the dataset `speakers`"):
        joined["c/r/10"].check_not_missing("speaker")


def test_one_label_among_longer_alignments_stays_an_alignment():
    write_hdf("short.hdf", LABELS | {"c/r/3": np.array([1])})
    assert segments(meta_dataset(classes="short"))["c/r/3"].targets["classes"].shape == (1,)


def test_order_keys_that_returnn_passes_over_are_reported(capsys):
    dataset = meta_dataset(classes="labels") | {"seq_order_control_dataset": "labels"}
    dataset["datasets"]["features"]["seq_list_filter_file"] = "list"
    assert list(segments(dataset)) == NAMES[::-1]
    assert "effect: `seq_list_filter_file` in the dataset `features`." in capsys.readouterr().err


def test_next_gen_hdf():
    with h5py.File("next.hdf", "w") as file:
        file["seq_names"] = np.array(NAMES, h5py.string_dtype())
        for stream, parser, rows in (
            ("mfcc", "feature_sequence", FEATURES),
            ("classes", "sparse", LABELS),
        ):
            file.create_group(f"streams/{stream}").attrs["parser"] = parser
            for name in NAMES:
                file[f"streams/{stream}/data/" + name.replace("/", "\\")] = rows[name]
    read = segments(
        {"class": "NextGenHDFDataset", "files": "next.hdf", "input_stream_name": "mfcc"}
    )
    assert list(read) == NAMES
    np.testing.assert_array_equal(read["c/r/4"].features, FEATURES["c/r/4"])
    np.testing.assert_array_equal(read["c/r/4"].targets["classes"], LABELS["c/r/4"])


def test_a_cache_dataset_takes_further_streams(dev_set):
    labeling = {"silence_phone": "si", "state_tying_file": dev_set["state_tying"]}
    alignment = {"filename": dev_set["alignment"], "allophone_labeling": labeling}
    features = {"filename": dev_set["features"]}
    streams = {"data": features, "classes": alignment, "other": alignment, "more": features}
    plain = segments(dev_set)
    for name, segment in segments({"class": "SprintCacheDataset", "data": streams}).items():
        np.testing.assert_array_equal(segment.targets["more"], plain[name].features)
        for key in ("classes", "other"):
            np.testing.assert_array_equal(segment.targets[key], plain[name].targets["classes"])


HDF = {"class": "HDFDataset", "files": ["features.hdf"]}
LABELING = {"filename": "a", "allophone_labeling": {"phoneme_file": "p"}}


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (HDF | {"chunking": "50:25"}, "`chunking`.*top level"),
        (HDF | {"unique_seq_tags": True}, "`unique_seq_tags`"),
        (HDF | {"seq_list_filter_file": "list.pkl"}, "nothing is unpickled"),
        (HDF | {"seq_list_filter_file": __file__}, "names none of the dataset's"),
        (HDF | {"repeat_epoch": 2, "partition_epoch": 2}, "`repeat_epoch` is 2"),
        ({"class": "SprintCacheDataset", "data": {"classes": LABELING}}, "`state_tying_file`"),
        ({"class": "SprintCacheDataset", "data": {"data": {"file": "a"}}}, "`filename`"),
        (meta_dataset() | {"seq_order_control_dataset": "feature"}, "mean `features`"),
        (meta_dataset() | {"seq_list_file": "list"}, "lists 'c/other/1'"),
        (meta_dataset() | {"data_map": {"data": ("features", "x")}}, "but that has only data"),
    ],
)
def test_what_is_not_honoured_is_refused(dataset, message):
    with pytest.raises(BridgeError, match=message):
        segments(dataset)


def test_a_dataset_may_repeat_the_top_level_and_neutral_values():
    repeated = HDF | {"chunking": "50:25", "window": 3, "min_chunk_size": 0, "repeat_epoch": None}
    assert len(list(opened(repeated, chunking="50:25", window=3).read())) == len(NAMES)
    with pytest.raises(ConfigError, match="`window`"):
        opened(HDF | {"window": 1}, window=3)


def test_a_childs_command_may_have_a_wrapper_and_variables(monkeypatch):
    monkeypatch.setenv("FLAGS", "--a=1 '--b=2 3'")
    child = {"sprintTrainerExecPath": ["env", "X=1", "nn"], "sprintConfigStr": "$FLAGS --c=$(D)"}
    command = Settings({}).dataset({"class": "ExternSprintDataset", **child}, "x").source.command
    assert (command.executable, command.first_arguments) == ("env", ("X=1", "nn"))
    assert command.arguments == ("--a=1", "--b=2 3", "--c=$(D)")
