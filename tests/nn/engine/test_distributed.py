"""Several devices and several workers. Each needs a process whose TensorFlow is still unused."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.jobs import two_worker_variables
from sprint_bridge import api
from sprint_bridge.nn.config.runtime import DeviceSettings
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.engine.changes import check_same_run, describe_run
from sprint_bridge.nn.engine.start_point import StartPoint
from sprint_bridge.nn.engine.worker_rank import WorkerRank, find_worker_rank
from sprint_bridge.nn.graph.stages import NetworkStages
from sprint_bridge.nn.io.checkpoint import read_checkpoint
from sprint_bridge.util.errors import ConfigError
from tests.support import (
    BLSTM,
    FEED_FORWARD,
    TASK_OPTIONS,
    assert_same_weights,
    run,
    scores,
    with_output,
    write_config,
)

COMMAND = [sys.executable, "-m", "sprint_bridge", "train", "am.config"]
NORMALISED = with_output(BLSTM, L2=0.01, loss_opts={"use_normalized_loss": True}) | {
    "fw": {**BLSTM["fw"], "batch_norm": True}
}


def start_workers(*options):
    return [
        subprocess.Popen(
            [*COMMAND, *options], env=os.environ | variables, stderr=subprocess.PIPE, text=True
        )
        for variables in two_worker_variables()
    ]


def finish(workers):
    try:
        return [(worker.communicate(timeout=200)[1], worker.returncode) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()


def set_slurm(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))


def test_worker_rank(monkeypatch):
    set_slurm(monkeypatch, STEP_NUM_TASKS=5, STEP_TASKS_PER_NODE="2(x2),1", NODEID=1, LOCALID=1)
    assert find_worker_rank(DeviceSettings(distributed=True)) == WorkerRank(3, 5, local=1)
    assert find_worker_rank(Settings({}).device) == WorkerRank(0, 1)
    described = {
        "cluster": {"chief": ["a:1"], "worker": ["b:1"]},
        "task": {"type": "worker", "index": 0},
    }
    monkeypatch.setenv("TF_CONFIG", json.dumps(described))
    assert find_worker_rank(DeviceSettings()) == WorkerRank(1, 2, local=0)
    assert find_worker_rank(DeviceSettings(distributed=False)) == WorkerRank(0, 1)
    monkeypatch.setenv("TF_CONFIG", "{bad")
    with pytest.raises(ConfigError, match="TF_CONFIG"):
        find_worker_rank(DeviceSettings())


def test_slurms_variables_give_a_cluster(monkeypatch):
    from sprint_bridge.nn.engine.replicas import cluster_resolver

    set_slurm(monkeypatch, STEP_NUM_TASKS=3, STEP_TASKS_PER_NODE="2,1", STEP_NODELIST="n[9-10]")
    set_slurm(monkeypatch, JOB_ID=601, NODEID=1, LOCALID=0)
    resolver = cluster_resolver()
    assert resolver.cluster_spec().as_dict() == {"worker": ["n9:20016", "n9:20017", "n10:20016"]}
    assert resolver.task_id == 2


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        ({"model": "other"}, "`model`"),
        ({"learning_rate": 0.5, "random_seed": 2}, "`learning_rate`, `random_seed`"),
        ({"network": FEED_FORWARD}, "`network`"),
    ],
)
def test_workers_refuse_a_peer_of_another_run(options, difference):
    def described(**changes):
        settings = Settings(TASK_OPTIONS | changes)
        return describe_run(settings, StartPoint(), NetworkStages(settings.network))

    check_same_run([described(), described(log="own.log", device="gpu:1", model="./models/am")])
    with pytest.raises(ConfigError, match=f"Worker 2 differs from worker 0 in {difference}\\."):
        check_same_run([described(), described(), described(**options)])


def test_two_devices_take_the_steps_of_one_on_the_joined_batches(dev_set):
    """Five rows a batch split unevenly, and the sixth segment leaves one device idle."""
    options = {
        "chunking": 0,
        "max_seqs": 5,
        "batch_size": 9999,
        "optimizer": "momentum",
        "momentum": 0.5,
    }
    api.train(write_config(network=NORMALISED, train=dev_set, dev=dev_set, **options))
    log = run(*COMMAND, "--options=device:cpu:0;cpu:1,model:two,learning_rate_file:two").stderr
    assert "CPU 0, CPU 1" in log
    assert_same_weights("models/am.002.h5", "two.002.h5", 1e-6)
    assert scores("dev_score") == pytest.approx(scores("dev_score", "two"), rel=1e-5)


def test_two_workers_use_each_segment_once_survive_a_kill_and_hand_over_to_one(train_set, dev_set):
    code = """
import os, time
def init_train_epoch_posthook(epoch):
    if epoch == 2 and os.path.exists("die") and '"index": 1' in os.environ["TF_CONFIG"]:
        while not os.path.exists("models/am.001.h5"):
            time.sleep(0.1)
        os.kill(os.getpid(), 9)
"""
    options = {"network": NORMALISED, "train": train_set, "dev": dev_set, "worker_timeout": 5}
    config = write_config(
        code=code, chunking=0, batch_size=9999, max_seqs=99, optimizer="sgd", **options
    )
    api.train(config, options="model:alone,learning_rate_file:alone,num_epochs:3")
    Path("die").touch()
    (log, status), (_, killed) = finish(start_workers("--options=num_epochs:2"))
    assert (status, killed) == (1, -signal.SIGKILL), log
    assert "Worker 1 (127.0.0.1" in log
    Path("die").unlink()
    assert [status for _, status in finish(start_workers())] == [0, 0]
    api.train(config, options="num_epochs:3")
    # With one batch an epoch, only a lost or repeated segment could make the runs differ.
    assert_same_weights("alone.003.h5", "models/am.003.h5")
    assert scores("dev_score") == pytest.approx(scores("dev_score", "alone"), rel=1e-4)
    priors = [
        read_checkpoint(Path(name)).log_prior for name in ("alone.002.h5", "models/am.002.h5")
    ]
    assert priors[0] == pytest.approx(priors[1], abs=1e-4)


def test_sigterm_to_one_worker_stops_both_and_they_resume_exactly(train_set):
    code = """
import os
seen = []
def segment_transform(segment):
    seen.append(segment.name)
    if len(seen) == 8 and os.path.exists("stop") and '"index": 1' in os.environ["TF_CONFIG"]:
        os.kill(os.getpid(), 15)
    return segment
"""
    write_config(
        code=code,
        network=FEED_FORWARD,
        train=train_set,
        num_epochs=1,
        batch_size=70,
        buffer_megabytes=0,
    )
    assert [status for _, status in finish(start_workers("--options=model:unbroken"))] == [0, 0]
    Path("stop").touch()
    for log, _ in finish(start_workers()):
        assert "Stopped on request" in log, log
    Path("stop").unlink()
    assert all("resume.h5, after" in log for log, _ in finish(start_workers()))
    assert_same_weights("unbroken.001.h5", "models/am.001.h5", 0)
