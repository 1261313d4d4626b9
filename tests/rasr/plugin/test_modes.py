"""Every way in which RASR trains, through the replay host."""

from pathlib import Path

import numpy as np
import pytest

import sprint_bridge
from sprint_bridge import api
from sprint_bridge.demo import task
from sprint_bridge.nn.io.checkpoint import read_checkpoint
from sprint_bridge.rasr.plugin.bridge import MODES, Handler
from sprint_bridge.util.errors import ConfigError
from tests.host import HostOptions
from tests.support import (
    BLSTM,
    FEED_FORWARD,
    all_segments,
    assert_same_weights,
    scores,
    with_output,
    write_config,
)

CTC = with_output(BLSTM, loss="ctc", target="orth")
RECONSTRUCTION = with_output(BLSTM, loss="mse", target="data", **{"class": "linear"})
ONE_BY_ONE = {"chunking": 0, "max_seqs": 1, "num_epochs": 1}


def falls(key="train_score"):
    return scores(key)[-1] < scores(key)[0] * 0.98


def lattice_run(config, segments):
    """Makes lattice-processor's calls, with cross-entropy in place of a lattice criterion."""
    layer = sprint_bridge.SprintNnPythonLayer(config=config)
    layer.setOutputDimension(size=task.CLASSES)
    layer.setInputDimension(stream=0, size=task.DIMENSION)
    control = sprint_bridge.init(sprint_unit="SegmentwiseNnTrainer", config=config)
    for segment in segments:
        signal = -np.eye(task.CLASSES, dtype=np.float32)[segment.targets["classes"]].T
        loss = np.sum(layer.forward(input=[segment.features.T]) * signal)
        control.init_segment(segment_name=segment.name)
        control.notify_segment_loss(segment_name=segment.name, loss=loss)
        layer.backpropagate(errorSignalIn=signal)
    layer.finalize()


@pytest.mark.parametrize(("action", "mode"), MODES)
def test_every_row_of_the_mode_table(action, mode, dev_host, dev_set, trained):
    handler, network = MODES[action, mode], FEED_FORWARD
    network = {"target-segment-orth": CTC, "unsupervised": RECONSTRUCTION}.get(mode, network)
    config = f"action:{action},configfile:{write_config(network=network, num_epochs=1)}"
    config += ",loss:sprint" * (handler is Handler.LOCK_STEP)
    config = f"action:forward,configfile:{trained}" if handler is Handler.FORWARD else config
    if mode == "lattice":
        lattice_run(config, all_segments(dev_set))
    elif mode == "python-control":
        dev_host.control(config)
    else:
        posteriors = dev_host.train(config, "am.config", HostOptions(mode))
        assert len(posteriors) == 6 * (mode in ("forward-only", "criterion-by-sprint"))
        assert all(np.allclose(frames.sum(axis=1), 1, atol=1e-4) for frames in posteriors)
    assert Path("models/am.001.h5").exists() == (action == "train")


def test_a_pair_outside_the_table_is_refused(host):
    with pytest.raises(ConfigError, match=r"`action:forward` does not go with .* target-alignment"):
        host.train(f"action:forward,configfile:{write_config()}")
    sprint_bridge.exit()
    sprint_bridge.exit()


def test_all_ways_to_the_same_data_give_the_same_weights(host, train_set, capsys):
    config = write_config()
    host.train(f"{config},model:plain,learning_rate_file:rates", config)
    assert falls()
    for name, options in {
        "generic": HostOptions("target-generic", dtype=np.float64),
        "counted": HostOptions(counting_pass=True, with_lengths=True),
    }.items():
        host.train(f"{config},model:{name}", options=options)
    host.control(f"{config},model:control")
    api.train(config, data=train_set, options="model:stored")
    for name in ("generic", "counted", "control", "stored"):
        assert_same_weights("plain.002.h5", f"{name}.002.h5", 0)
    output = capsys.readouterr()
    assert (output.out, "warning" in output.err) == ("", False)
    assert "frames/s" in output.err
    assert "% waiting for RASR" in output.err


def test_rasrs_cross_entropy_gives_our_gradient(dev_host, dev_set):
    def weights(segment):
        return np.linspace(0, 2, segment.frames, dtype=np.float32)

    network = with_output(BLSTM, L2=0.01)
    options = {"optimizer": "sgd", "learning_rate": 0.003, "accum_grad_multiple_step": 2}
    config = write_config(network=network, learning_rate_file=None, **ONE_BY_ONE, **options)
    dev_host.train(
        f"{config},model:own,learning_rate_file:own", options=HostOptions(weights=weights)
    )
    for pairing in (True, False):
        host_options = HostOptions("criterion-by-sprint", natural_pairing=pairing, weights=weights)
        dev_host.train(
            f"{config},model:{pairing},loss:sprint,learning_rate_file:rates", options=host_options
        )
        assert_same_weights("own.001.h5", f"{pairing}.001.h5")
        assert scores() == pytest.approx(scores(path="own"), rel=1e-5)
    dev_host.train(f"{config},model:unweighted,batching:default")
    lattice_run(f"{config},model:lattice,loss:sprint", all_segments(dev_set))
    assert_same_weights("unweighted.001.h5", "lattice.001.h5")
    with pytest.raises(AssertionError):
        assert_same_weights("own.001.h5", "unweighted.001.h5")


def test_a_discarded_segment_changes_nothing(dev_set, capsys):
    first, second = list(all_segments(dev_set))[:2]
    config = write_config(network=FEED_FORWARD, loss="sprint", **ONE_BY_ONE)
    for model, discarded in (("with", [second]), ("without", [])):
        sprint_bridge.init(
            task.DIMENSION, task.CLASSES, f"{config},model:{model}", "criterion-by-sprint"
        )
        for segment in discarded:
            sprint_bridge.feedInput(features=segment.features.T, segmentName=segment.name)
            sprint_bridge.finishDiscard()
        posteriors = sprint_bridge.feedInput(features=first.features.T, segmentName=first.name)
        assert (type(posteriors), posteriors.flags.f_contiguous) == (np.ndarray, True)
        sprint_bridge.finishError(
            error=1.0, errorSignal=posteriors - 0.1, naturalPairingType="softmax"
        )
        sprint_bridge.exit()
    assert_same_weights("with.001.h5", "without.001.h5", 0)
    assert "1 (discarded by RASR)" in capsys.readouterr().err


def test_all_generic_targets_at_once(host):
    def head(loss, target, source):
        return {"class": "softmax", "loss": loss, "target": target, "from": source}

    network = BLSTM | {
        "words": head("ctc", "orth", ["fw", "bw"]),
        "mean": {"class": "reduce", "mode": "avg", "axes": "T", "from": "fw"},
        "speaker": head("ce", "speaker_name", "mean"),
        "gender": head("ce", "speaker_gender", "bw"),
    }
    Path("words.txt").write_text("\n".join(task.LEXICON))
    sizes = {"classes": task.CLASSES, "speaker_name": 3}
    config = write_config(
        network=network, num_outputs=sizes, target_vocab="words.txt", num_epochs=4
    )
    host.train(config, options=HostOptions("target-generic"))
    assert all(falls(f"train_score_{layer}") for layer in ("output", "words", "speaker", "gender"))
    description = read_checkpoint(Path("models/am.004.h5")).description
    assert sorted(description["speakers"]) == ["high", "low", "middle"]


@pytest.mark.parametrize(
    ("mode", "network"), [("target-segment-orth", CTC), ("unsupervised", RECONSTRUCTION)]
)
def test_training_without_alignments(mode, network, host):
    host.train(write_config(network=network), options=HostOptions(mode, with_alignment=False))
    assert falls()


def test_a_transcript_that_is_too_long_is_a_counted_skip(capsys):
    sprint_bridge.init(
        task.DIMENSION, 0, write_config(network=CTC, check_frame_order=False), "target-segment-orth"
    )
    for text in ("ab ", "aa "):
        features = np.ones((task.DIMENSION, 2))
        sprint_bridge.feedInputAndTargetSegmentOrth(features, text, segmentName=text)
    sprint_bridge.exit()
    assert "1 (transcript too long)" in capsys.readouterr().err


def test_one_hot_soft_alignments_train_as_hard_ones(dev_set):
    for model in ("hard", "soft"):
        config = write_config(num_epochs=1, model=model)
        control = sprint_bridge.init(
            sprint_unit="NnTrainer.pythonControl", config=config, callback=None
        )
        control.init_processing(input_dim=task.DIMENSION, output_dim=task.CLASSES)
        for segment in all_segments(dev_set):
            labels = segment.targets["classes"].astype(np.uint32)
            halves = (
                np.arange(len(labels)).repeat(2),
                labels.repeat(2),
                np.full(2 * len(labels), 0.5),
            )
            given = {"alignment": labels} if model == "hard" else {"soft_alignment": halves}
            control.process_segment(name=segment.name, features=segment.features.T, **given)
        control.exit()
    assert_same_weights("hard.001.h5", "soft.001.h5", 1e-4)


def test_mini_batches_lose_no_frame(host, train_set, monkeypatch):
    from sprint_bridge.nn.engine.step import TrainingStep

    frames, train = [], TrainingStep.update
    monkeypatch.setattr(
        TrainingStep,
        "update",
        lambda self, batch, *others: (
            frames.extend(r.frames for r in batch.rows),
            train(self, batch, *others),
        ),
    )
    options = HostOptions(buffer_frames=512, mini_batch_frames=128, shuffle=True)
    host.train(write_config(network=FEED_FORWARD), options=options)
    assert falls()
    assert sum(frames) == 2 * sum(segment.frames for segment in all_segments(train_set))


def test_without_an_order_each_run_is_one_epoch(host):
    config = write_config(batching="default")
    for _ in range(3):
        host.train(config, options=HostOptions(python_order=False))
    host.train(f"{config},model:ordered")
    assert_same_weights("models/am.002.h5", "ordered.002.h5", 0)
    assert not Path("models/am.003.h5").exists()


def test_overrides_reach_the_order_that_only_got_the_file(host):
    config = write_config(network=FEED_FORWARD, num_epochs=1)
    host.train(config)
    host.train(f"{config},num_epochs:3,batching:reverse", config)
    host.train(f"{config},model:direct")
    host.train(f"{config},model:direct,num_epochs:3,batching:reverse")
    assert_same_weights("models/am.003.h5", "direct.003.h5", 0)


def test_a_network_that_shortens_time(host, dev_host):
    pool = {"class": "pool", "mode": "avg", "pool_size": (3,), "padding": "same"}
    network = {**FEED_FORWARD, "pool": pool, "hidden": {**FEED_FORWARD["hidden"], "from": "pool"}}
    config = write_config(network=network, chunking="42:21", subsample_alignment=True)
    host.train(config)
    assert falls()
    with pytest.raises(ConfigError, match="shortens time, but RASR's criteria"):
        sprint_bridge.init(
            task.DIMENSION, task.CLASSES, f"{config},model:new,loss:sprint", "criterion-by-sprint"
        )
    sprint_bridge.exit()
    forward = f"action:forward,configfile:{config}"
    allowed = HostOptions("forward-only", python_order=False, allow_downsampling=True)
    with pytest.raises(ConfigError, match="trainer-allow-downsampling"):
        dev_host.train(forward, options=HostOptions("forward-only"))
    sprint_bridge.exit()
    full = [
        segment.frames
        for segment, _ in dev_host.score(
            "action:forward,allow_random_model_init:1,"
            + f"configfile:{write_config('full.config', model=None)}"
        )
    ]
    assert [len(p) for p in dev_host.train(forward, options=allowed)] == [-(-n // 3) for n in full]


def test_max_segment_length_multiplies_the_outputs(trained):
    sprint_bridge.init(
        task.DIMENSION, task.CLASSES // 2, trained, "forward-only", maxSegmentLength=2
    )
    assert sprint_bridge.feedInputForwarding(np.ones((task.DIMENSION, 3))).shape == (
        task.CLASSES,
        3,
    )


def test_a_function_that_returns_a_keras_model(host, dev_host):
    code = """
def network(inputs, outputs):
    import keras
    layers = [keras.layers.Conv1D(16, 3, padding="same"), keras.layers.Dropout(0.1)]
    return keras.Sequential([keras.Input((None, inputs)), *layers, keras.layers.Dense(outputs)])
"""
    config = write_config(code=code)
    host.train(f"{config},num_epochs:1")
    host.train(config)
    assert falls()
    host.train(f"{config},model:unbroken")
    assert_same_weights("models/am.002.h5", "unbroken.002.h5", 0)
    (_, alone), (_, configured) = (
        next(dev_host.score(c)) for c in ("load:models/am.002.h5", config)
    )
    np.testing.assert_array_equal(alone, configured)


def test_sub_epochs_cover_each_segment_once_also_after_resuming(host):
    code = """
def segment_transform(segment):
    with open("seen", "a") as file:
        print(segment.name, file=file)
    return segment
"""
    config = write_config(network=FEED_FORWARD, code=code, partition_epoch=4)
    host.train(f"{config},num_epochs:1")
    assert len(Path("seen").read_text().split()) == 8
    host.train(f"{config},num_epochs:4")
    assert sorted(Path("seen").read_text().split()) == [f"train/{i:03d}/1" for i in range(30)]
