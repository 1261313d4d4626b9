"""Asks RETURNN for its results on cases.py, and stores them beside this file.

Run it with the Python of an environment that has `returnn`, `dm-tree` and `tensorflow`.
Given names of networks, it asks only for those, and keeps the other results.
"""

import json
import sys
import tempfile
from pathlib import Path

import cases
import numpy as np
import returnn.tf.compat as compat
from returnn.config import Config
from returnn.datasets.basic import Dataset
from returnn.learning_rate_control import load_learning_rate_control_from_config
from returnn.log import log
from returnn.pretrain import pretrain_from_config
from returnn.tf.network import TFNetwork
from returnn.tf.updater import Updater

HERE = Path(__file__).parent
tf = compat.v1
STREAMS = {
    "data": {"dim": cases.INPUTS},
    "classes": {"dim": cases.CLASSES, "sparse": True},
    "orth": {"dim": cases.CLASSES, "sparse": True},
}


def built(session, options, training):
    """Returns the network with random values in all variables, and those values."""
    config = Config({"extern_data": STREAMS, **options})
    network = TFNetwork(config=config, train_flag=training)
    network.construct_from_dict(options["network"])
    network.initialize_params(session)
    random, values = np.random.default_rng(0), {}
    for variable in network.get_params_list():
        value = random.normal(0, 0.5, variable.shape).astype(np.float32)
        values[variable.op.name] = np.abs(value) + 0.5 if "variance" in variable.name else value
    assign(session, network, values)
    return config, network, values


def assign(session, network, values):
    for variable in network.get_params_list():
        variable.load(values[variable.op.name], session)


def feed(network, key, rows):
    stream = network.extern_data.data[key]
    padded = np.zeros((len(rows), max(map(len, rows)), *rows[0].shape[1:]))
    for slot, row in zip(padded, rows, strict=True):
        slot[: len(row)] = row
    given = {stream.placeholder: padded, stream.get_sequence_lengths(): [len(row) for row in rows]}
    return given | {network.extern_data.get_batch_info().dim: len(rows)}


def forward(name, layers, features, arrays):
    with tf.Graph().as_default(), tf.Session() as session:
        _, network, values = built(session, {"network": layers}, False)
        arrays |= {f"{name}|variables|{key}": value for key, value in values.items()}
        output = network.get_default_output_layer().output.copy_as_batch_major()
        if name == "nativelstm2":
            with tempfile.TemporaryDirectory() as folder:
                network.save_params_to_file(f"{folder}/returnn.003", session)
                for path in Path(folder).glob("returnn.003.[id]*"):
                    (HERE / path.name).write_bytes(path.read_bytes())
        for length in cases.LENGTHS:
            assign(session, network, values)  # Forwarding moves batch norm's statistics.
            try:
                given = feed(network, "data", [features[:length]])
                values_and_lengths = [output.placeholder, output.get_sequence_lengths()]
                (result,), (frames,) = session.run(values_and_lengths, given)
                arrays[f"{name}|outputs|{length}"] = result[: max(frames, 0)]
            except tf.errors.OpError:
                print(f"RETURNN cannot run {name} on {length} frames.")


def train(name, options, batch, arrays):
    with tf.Graph().as_default(), tf.Session() as session:
        config, network, values = built(session, {"network": cases.TRAINED, **options}, True)
        arrays |= {f"train {name}|variables|{key}": value for key, value in values.items()}
        updater = Updater(config=config, network=network, initial_learning_rate=0.02)
        updater.set_trainable_vars(network.get_trainable_params())
        step = [updater.get_optim_op(), tf.get_collection(tf.GraphKeys.UPDATE_OPS)]
        updater.init_optimizer_vars(session)
        updater.set_learning_rate(0.02, session)
        given = {k: v for key, rows in batch.items() for k, v in feed(network, key, rows).items()}
        for _ in range(3):
            session.run(step, given)
        for variable in network.get_params_list():
            arrays[f"train {name}|trained|{variable.op.name}"] = session.run(variable)


def order(name, epoch):
    dataset = Dataset(seq_ordering=name, partition_epoch=2)
    lengths = cases.ORDER_LENGTHS
    return [
        int(i) for i in dataset.get_seq_order_for_epoch(epoch, len(lengths), lengths.__getitem__)
    ]


def rates(options):
    control, found = load_learning_rate_control_from_config(Config(options)), []
    for epoch, score in enumerate(cases.DEV_SCORES, 1):
        found.append(control.get_learning_rate_for_epoch(epoch))
        control.set_epoch_error(epoch, {"dev_score": score, "train_score": 9.0})
    return found


def stages(options):
    pretrain = pretrain_from_config(
        Config({"network": cases.DEEP, "extern_data": STREAMS, **options})
    )
    epochs = range(1, pretrain.get_train_num_epochs() + 1)
    return [pretrain.get_network_json_for_epoch(epoch)["output"]["from"] for epoch in epochs]


def main():
    log.initialize(verbosity=[0])
    tf.disable_eager_execution()
    random = np.random.default_rng(1)
    features = random.normal(size=(max(cases.LENGTHS), cases.INPUTS)).astype(np.float32)
    labels = random.integers(0, cases.CLASSES, len(features))
    arrays = {"features": features, "labels": labels}
    batch = {
        "data": [features[:9], features[9:]],
        "classes": [labels[:9], labels[9:]],
        "orth": [labels[:3], labels[9:11]],
    }
    if chosen := sys.argv[1:]:
        known = np.load(HERE / "returnn.npz")
        arrays |= {key: known[key] for key in known if key.partition("|")[0] not in chosen}
    for name in chosen or cases.NETWORKS:
        forward(name, cases.NETWORKS[name], features, arrays)
    if chosen:
        np.savez_compressed(HERE / "returnn.npz", **arrays)
        return
    for name, options in cases.UPDATES.items():
        train(name, options, batch, arrays)
    np.savez_compressed(HERE / "returnn.npz", **arrays)
    facts = {
        "orders": {name: [order(name, epoch) for epoch in range(1, 7)] for name in cases.ORDERS},
        "rates": {name: rates(options) for name, options in cases.RATE_CONTROLS.items()},
        "stages": {name: stages(options) for name, options in cases.PRETRAININGS.items()},
    }
    (HERE / "returnn.json").write_text(json.dumps(facts) + "\n")


if __name__ == "__main__":
    main()
