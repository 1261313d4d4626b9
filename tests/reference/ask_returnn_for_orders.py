"""Writes dataset_orders.json anew. Run it from an empty folder, with RETURNN importable."""

import json
from pathlib import Path

from returnn.datasets import init_dataset
from tests.data import test_datasets as test

from tests.support import REFERENCE, meta_dataset

HDF = test.HDF
CONTROLLED = meta_dataset(classes="labels") | {"seq_order_control_dataset": "labels"}
CONTROLLED["datasets"]["labels"] |= {"seq_ordering": "laplace:.3", "partition_epoch": 2}
DATASETS = [
    HDF | {"seq_ordering": "random", "random_seed_offset": 5, "partition_epoch": 2},
    HDF | {"seq_ordering": "laplace:3", "fixed_random_seed": 0},
    HDF | {"seq_ordering": "random:2", "repeat_epoch": 2},
    HDF | {"seq_ordering": "random", "partition_epoch": 3, "seq_list_filter_file": "list"},
    meta_dataset(classes="labels") | {"seq_ordering": "sorted", "partition_epoch": 2},
    meta_dataset(classes="labels") | {"seq_ordering": "random", "seq_list_file": "some"},
    CONTROLLED | {"random_seed_offset": 3, "seq_ordering": "reverse"},
]


def epochs(options):
    dataset, found = init_dataset(options), []
    for epoch in range(1, 5):
        dataset.init_seq_order(epoch=epoch)
        found.append([test.NAMES.index(dataset.get_tag(i)) for i in range(dataset.num_seqs)])
    return found


test.write_files()
cases = [json.dumps({"dataset": options, "epochs": epochs(options)}) for options in DATASETS]
Path(REFERENCE / "dataset_orders.json").write_text("[\n" + ",\n".join(cases) + "\n]\n")
