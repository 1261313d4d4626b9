"""What a cluster of one node cannot show: stand-ins answer as SLURM's manual says."""

import os
from pathlib import Path

import pytest

from sprint_bridge import api
from sprint_bridge.speech.building import slurm, slurm_queue
from sprint_bridge.speech.building.jobs import Job


class Cluster:
    """A hidden partition with its own clock. A job stays 120 s, and its file takes 60 more."""

    def __init__(self, monkeypatch):
        self.now = 1000.0
        self.reason = "Priority"
        self.results = [Path(f"{number}.result").absolute() for number in range(4)]
        self.due = {}
        Path("bin").mkdir()
        scripts = dict.fromkeys(["srun", "scancel"], "")
        scripts["scontrol"] = "echo MaxNodes=UNLIMITED MinNodes=0 TotalNodes=3"
        scripts["squeue"] = 'case "$*" in *--states*) ;; *--all*) cat queue;; esac'
        scripts["sbatch"] = """grep -q wckey "$1" && exit 1
            size=$((0$(sed -n 's/.*--array=0-\\([0-9]*\\).*/\\1/p' "$1") + 1))
            if [ $((size + $(wc -l < queue))) -gt $LIMIT ]; then
                echo sbatch: error: QOSMaxSubmitJobPerUserLimit >&2; exit 1; fi
            echo $size >> sizes; echo Submitted batch job $(wc -l < sizes)"""
        for name, body in scripts.items():
            Path("bin", name).write_text(f"#!/bin/sh\n{body}\n")
            Path("bin", name).chmod(0o755)
        Path("queue").touch()
        Path("sizes").touch()
        monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
        monkeypatch.setenv("LIMIT", "4")
        monkeypatch.setattr(slurm, "time", self)
        monkeypatch.setattr(slurm_queue, "time", self)
        monkeypatch.setattr("submitit.core.core.PicklingExecutor._throttle", lambda _: None)

    def monotonic(self):
        return self.now

    def sleep(self, _):
        self.now += 20
        sizes = list(map(int, Path("sizes").read_text().split()))
        ids = [f"{n}_{i}" if s > 1 else f"{n}" for n, s in enumerate(sizes, 1) for i in range(s)]
        assert len(ids) <= len(self.results), "A job was submitted twice."
        ages = {one: self.now - self.due.setdefault(one, self.now) for one in ids}
        waiting = [f"{one} {self.reason}\n" for one, age in ages.items() if age < 120]
        Path("queue").write_text("".join(waiting))
        for result, age in zip(self.results, ages.values(), strict=False):
            if age >= 120 + 60:
                result.touch()

    def run(self):
        runner = slurm.SlurmRunner(api.Slurm("hidden"), Path("system").absolute())
        runner.run_parts([Job(print, result) for result in self.results], lambda _: None)
        return Path("sizes").read_text().split()


@pytest.fixture
def cluster(monkeypatch):
    return Cluster(monkeypatch)


@pytest.mark.parametrize(
    "reason", ["Priority", "PartitionNodeLimit", "PartitionConfig", "QOSMaxJobsPerUserLimit"]
)
def test_jobs_that_wait_and_whose_files_show_late_are_submitted_once(cluster, reason):
    cluster.reason = reason
    assert cluster.run() == ["4"]


def test_a_limit_on_submitted_jobs_is_kept(cluster, monkeypatch):
    monkeypatch.setenv("LIMIT", "2")
    assert cluster.run() == ["2", "2"]


@pytest.mark.parametrize("reason", ["QOSMaxWallDurationPerJobLimit", "AssocMaxCpuPerJobLimit"])
def test_a_job_over_its_accounts_limit_ends_the_build(cluster, reason):
    cluster.reason = reason
    with pytest.raises(api.BridgeError, match=f"never start the job .{reason}"):
        cluster.run()
