"""A job destroys nothing that is not its own, and goes on only with what was interrupted."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import sprint_bridge
from sprint_bridge import api
from sprint_bridge.demo import task
from sprint_bridge.util.atomic import write_file, written_aside
from sprint_bridge.util.errors import ConfigError, DataError, Stopped
from sprint_bridge.util.signals import STOP_SIGNALS, Terminated, terminated_by_signals
from tests.support import assert_same_weights, learner_of, write_config

OUTPUT = {"class": "softmax", "loss": "ce"}
TINY = {"network": {"output": OUTPUT}, "num_inputs": 2, "num_outputs": 2, "model": "m/am"}
TINY |= {"batch_size": 5, "learning_rate": 0.01, "num_epochs": 1, "segment_transform": lambda s: s}
DATA = [
    api.Segment(f"s{i}", np.full((5 + i % 3, 2), i / 10), {"classes": np.full(5 + i % 3, i % 2)})
    for i in range(12)
]


def stop_at(name, number=signal.SIGTERM):
    def transform(segment):
        if segment.name == name:
            signal.raise_signal(number)  # to this thread, while the main one waits for it
            time.sleep(0.5)
        return segment

    return {"segment_transform": transform}


def test_a_change_in_mid_epoch_is_refused_by_name():
    with pytest.raises(Stopped):
        api.train(TINY | stop_at("s6", signal.SIGXCPU), data=DATA)
    saved = Path("m/am.resume.h5").read_bytes()
    shorter = DATA[0].replace(features=DATA[0].features[1:])
    for message, options, data in (
        ("`batching` has changed from default to sorted", {"batching": "sorted"}, DATA),
        ("`dev_fraction` has changed from 0.0 to 0.1", {"dev_fraction": 0.1}, DATA),
        ("`partition_epoch`", {"partition_epoch": 2}, DATA),
        ("`network` has changed in 'output'", {"network": {"output": OUTPUT | {"L2": 1}}}, DATA),
        ("its 12 segments have become 11", {}, DATA[1:]),
        ("names, lengths or order", {}, DATA[::-1]),
        ("names, lengths or order", {}, [shorter, *DATA[1:]]),
    ):
        with pytest.raises(ConfigError, match=f"interrupted, .*{message}.*resume.h5"):
            api.train(TINY | options, data=data)
        assert Path("m/am.resume.h5").read_bytes() == saved
    with pytest.raises(ConfigError, match="was trained with a `segment_transform`"):
        api.train(TINY | {"segment_transform": None}, data=DATA)
    api.train(TINY, data=DATA)
    api.train(TINY | {"model": "unbroken"}, data=DATA)
    assert_same_weights("m/am.001.h5", "unbroken.001.h5", 0)


def test_a_changed_corpus_is_refused_without_the_python_order_too():
    def host(segments):
        sprint_bridge.init(2, 2, config)
        for segment in segments:
            labels = segment.targets.get("classes")
            sprint_bridge.feedInputAndTarget(segment.features.T, None, segment.name, labels)
        sprint_bridge.exit()

    config = write_config(**TINY | {"segment_transform": None})
    with pytest.raises(DataError, match="no target"):
        host([*DATA[:6], DATA[6].replace(targets={})])
    for message, segments in (("order of its", DATA[::-1]), ("shrunk to 3", DATA[:3])):
        with pytest.raises(ConfigError, match=message):
            host(segments)


def test_the_loss_scale_is_saved():
    first, second = (
        learner_of({"lstm": "keras", "dtype": "float16"}, network={"output": OUTPUT}).step
        for _ in "12"
    )
    first.restore({"loss_scale": np.array([8.0])}, 0)
    second.restore(first.state(), 0)
    assert second.state()["loss_scale"] == [8.0]


def test_what_cannot_be_read_or_used_is_not_trained_over(monkeypatch):
    def failing(method, name):
        def call(path, *arguments, **keywords):
            if path.name == name:
                raise OSError(errno.ESTALE, "Stale file handle")
            return method(path, *arguments, **keywords)

        return call

    api.train(TINY | {"num_epochs": 2}, data=DATA[:1])
    for method, name in (("open", "am.002.h5"), ("iterdir", "m")):
        with monkeypatch.context() as patch:
            patch.setattr(Path, method, failing(getattr(Path, method), name))
            with pytest.raises(DataError, match="Stale file handle"):
                api.train(TINY | {"num_epochs": 3}, data=DATA)
    later = Path("m/am.002.h5").rename("m/am.resume.h5").read_bytes()
    Path("m/am.001.h5").unlink()
    api.train(TINY | {"sprint_interface_dataset_opts": {"input_stddev": 3}}, data=DATA[:1])
    assert Path("m/am.resume.h5.unused-1").read_bytes() == later
    with pytest.raises(api.BridgeError, match=r"`input_stddev` 3\.0, not 1\.0"):
        api.train(TINY | {"num_epochs": 2}, data=DATA[:1])


def test_only_a_dead_writers_leftovers_are_removed():
    for name in (".am.0a.partial", ".am.0a.lock", ".am.77.partial", ".am.v2.0a.partial"):
        Path(name).touch()
    with written_aside(Path("am")) as alive:
        alive.write_text("slow")
        write_file(Path("am"), b"quick")
    assert (sorted(os.listdir()), Path("am").read_text()) == ([".am.v2.0a.partial", "am"], "slow")
    os.mkfifo("pipe")
    with pytest.raises(DataError, match="device or a pipe"):
        write_file(Path("pipe"), b"")


def test_a_command_answers_signals_and_leaves_nothing_behind():
    code = """
def segment_transform(segment):
    import time
    time.sleep(60)
"""
    config = write_config(code=code, allow_random_model_init=True, scorer_backend="native")
    task.write_task(Path("task"), train_segments=1, dev_segments=1)
    command = ["forward", config, "--data", task.source(Path("task"), "dev").features]
    with subprocess.Popen(
        [sys.executable, "-m", "sprint_bridge", *command, "--output", "out/x.hdf"],
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        while process.poll() is None and not list(Path("out").glob(".*.partial")):
            time.sleep(0.05)
        process.send_signal(signal.SIGUSR1)
        time.sleep(0.2)
        process.send_signal(signal.SIGXCPU)
        log = process.communicate(timeout=30)[1]
    assert (process.returncode, os.listdir("out")) == (1, []), log
    assert "most recent call first" in log
    assert log.endswith("error: Ended by SIGXCPU.\n")


def test_a_signal_is_not_lost_in_a_finaliser_and_an_ignored_one_stays_so():
    class Finalised:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def command():
        signal.raise_signal(signal.SIGHUP)
        Finalised()
        time.sleep(5)

    before = [signal.getsignal(number) for number in STOP_SIGNALS]
    hangup = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with pytest.raises(Terminated, match="SIGTERM"), terminated_by_signals():
        command()
    signal.signal(signal.SIGHUP, hangup)
    assert [signal.getsignal(number) for number in STOP_SIGNALS] == before
