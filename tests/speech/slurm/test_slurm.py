"""Workers and builds under a real SLURM, against the same work without it."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.jobs import two_worker_variables
from sprint_bridge import api
from sprint_bridge.nn.io.system_files import system_folder
from sprint_bridge.speech.building.jobs import Job
from sprint_bridge.speech.building.slurm import SlurmRunner
from sprint_bridge.speech.building.stage import FileState
from tests.support import assert_same_weights, run, wait_for, write_config
from tests.synthetic_speech import copy_of

BRIDGE = [sys.executable, "-m", "sprint_bridge"]
# On its first run, the job has itself requeued in the middle of its second epoch.
REQUEUE = """
import os, subprocess, time
seen = 0
def segment_transform(segment):
    global seen
    seen += 1
    if seen == 22 and os.environ.get("SLURM_PROCID") == "0" and not os.path.exists("requeued"):
        open("requeued", "w").close()
        subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]], check=True)
    if seen >= 22 and "SLURM_JOB_ID" in os.environ and "SLURM_RESTART_COUNT" not in os.environ:
        time.sleep(0.5)
    return segment
"""


def queue():
    return run("squeue", "--noheader", "--array", "--format=%i %T").stdout.split()


def test_two_workers_reach_the_weights_that_they_reach_without_slurm_across_a_requeue(train_set):
    write_config(code=REQUEUE, train=train_set, distributed=True, num_epochs=3)
    command = [*BRIDGE, "train", "am.config"]
    Path("job").write_text(f"#!/bin/bash\nsrun {shlex.join(command)}\n")
    run("sbatch", "--ntasks=2", "--requeue", "--open-mode=append", "--output=log", "job")
    wait_for(lambda: not queue(), seconds=300)
    log = Path("log").read_text()
    assert (log.count("as worker 1 of 2"), log.count("resume.h5, after")) == (2, 2), log
    options = ["--options", "model:alone/am,learning_rate_file:alone/rates"]
    workers = [
        subprocess.Popen([*command, *options], env=os.environ | variables)
        for variables in two_worker_variables()
    ]
    assert [worker.wait(200) for worker in workers] == [0, 0]
    assert_same_weights("models/am.003.h5", "alone/am.003.h5", tolerance=0)


def start_build(*flags):
    data = "--train data/train --dev data/dev --lexicon data/words.dic --output system".split()
    return subprocess.Popen([*BRIDGE, "build", *data, *flags], stderr=subprocess.PIPE, text=True)


def test_a_build_redoes_a_cancelled_part_alone_and_gives_the_local_files(hybrid):
    copy_of(hybrid)
    for stage in ("train-features", "alignment", "retraining"):
        shutil.rmtree(Path("system", stage))
    with start_build("--slurm", "all", "--slurm-cpus", "1") as build:
        wait_for(lambda: len(queue()) == 4)
        run("scancel", queue()[0])
        log = build.communicate(timeout=400)[1]
    assert (build.returncode, log.count("was lost")) == (0, 1), log
    for name in ("train-features/features.cache", "alignment/alignment.cache"):
        states = [FileState.of(folder / "system" / name) for folder in (Path(), hybrid)]
        assert states[0].digest == states[1].digest
    assert "training: up to date" in log
    assert api.wer(system_folder("system"), "data/dev").total.errors == 0


def test_stopping_a_build_cancels_its_jobs(hybrid):
    copy_of(hybrid)
    shutil.rmtree("system/flat-start")
    with start_build("--slurm", "all", "--slurm-workers", "2", "--slurm-cpus", "1") as build:
        wait_for(lambda: any(Path("system/flat-start.unfinished/models").glob("am.0*.h5")), 200)
        assert "as worker 1 of 2" in "".join(
            map(Path.read_text, Path("system/slurm").glob("*.out"))
        )
        build.send_signal(signal.SIGTERM)
        assert "Ended by SIGTERM" in build.communicate(timeout=100)[1]
    assert not queue()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (api.Slurm("none"), "SLURM refuses the job: .*partition"),
        (api.Slurm("all", minutes=61), "will never start the job .PartitionTimeLimit"),
        (api.Slurm("wide"), "will never start the job .Partition"),
        (api.Slurm("all"), "is no finished system"),
    ],
)
def test_what_can_never_succeed_ends_at_once(settings, message):
    job = Job(lambda _: system_folder("missing"), Path("result").absolute())
    with pytest.raises(api.BridgeError, match=message):
        SlurmRunner(settings, Path("system").absolute()).run_parts([job], print)
    assert not queue()


def test_a_users_defaults_and_an_enclosing_job_do_not_reach_the_jobs(monkeypatch):
    variables = {"SBATCH_PARTITION": "wide", "SBATCH_JOB_NAME": "x", "SBATCH_TIMELIMIT": "99"}
    variables |= {"SQUEUE_PARTITION": "wide", "SQUEUE_STATES": "CD", "SCANCEL_INTERACTIVE": "1"}
    variables |= {"SLURM_JOB_ID": "1", "SLURM_NTASKS": "9", "SBATCH_EXPORT": "NONE", "MINE": "kept"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    result = Path("result").absolute()
    job = Job(lambda _: result.write_text(os.environ["MINE"]), result)
    SlurmRunner(api.Slurm("all", minutes=5), Path("system").absolute()).run_parts([job], print)
    assert (result.read_text(), os.environ["SBATCH_PARTITION"]) == ("kept", "wide")


def test_a_job_waits_for_a_node_that_is_down():
    node = f"NodeName={run('sinfo', '-ho%N', '--partition=all').stdout.strip()}"
    run("scontrol", "update", node, "State=DRAIN", "Reason=repair")
    result = Path("result").absolute()
    looks = []

    def repair_soon(_):
        looks.append(queue())
        if len(looks) == 3:
            run("scontrol", "update", node, "State=RESUME")

    runner = SlurmRunner(api.Slurm("all"), Path("system").absolute())
    runner.run_parts([Job(lambda _: result.touch(), result)], repair_soon)
    assert (looks[2][1], result.exists()) == ("PENDING", True)
