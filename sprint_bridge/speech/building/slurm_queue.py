"""Asks SLURM about one build's jobs, and cancels them."""

import os
import re
import shutil
import subprocess
import time

from sprint_bridge.speech.building.progress import build_log
from sprint_bridge.util import processes
from sprint_bridge.util.errors import ConfigError, TrainingError

MAX_POLL_SECONDS = 30.0
_MAX_SILENT_SECONDS = 600  # The controller may be restarting.
# With these reasons a job waits for ever, as it breaks a limit that holds for each job alone.
_HOPELESS = re.compile(
    r"PartitionTimeLimit|BadConstraints|(Assoc|QOS)Max\w*Per(Job|Node)\w*|QOSMin\w+"
)
# With these it may wait for long, until somebody acts.
_STUCK = re.compile("Partition|NotAvail|Invalid|Held|Down|Drained", re.I)
_FAILED = "BOOT_FAIL,CANCELLED,DEADLINE,FAILED,NODE_FAIL,OUT_OF_MEMORY,PREEMPTED,TIMEOUT"


class SlurmQueue:
    """This user's jobs of one name. It needs no `sacct`, which not all clusters have."""

    def __init__(self, job_name: str, partition: str, nodes: int, cpus: int) -> None:
        """Takes what each job asks for."""
        self._partition, self._nodes, self._cpus = partition, nodes, cpus
        self._filters = [f"--name={job_name}", f"--user={os.getuid()}"]
        self._has_answered = False
        self._said: set[str] = set()

    def active(self) -> set[str]:
        """Returns the ids of those that wait or run. It raises if they can never start."""
        reasons = self._squeue()
        for reason in set(reasons.values()) - self._said:
            self._said.add(reason)
            # These reasons are also given while nodes are down.
            is_too_large = reason in ("PartitionNodeLimit", "PartitionConfig") and not self._fits()
            if is_too_large or _HOPELESS.fullmatch(reason):
                raise ConfigError(
                    f"SLURM will never start the job ({reason}). Check the --slurm flags."
                )
            if _STUCK.search(reason):
                build_log.warning("SLURM holds a job back (%s). The build waits.", reason)
        return set(reasons)

    def failed(self) -> set[str]:
        """Returns the ids of those that ended badly in the last minutes."""
        return set(self._squeue(f"--states={_FAILED}"))

    def cancel(self) -> None:
        """Waits until the jobs are gone, as a training that is told to stop still writes."""
        pause = 0.5
        is_sent = False
        while True:
            is_sent = is_sent or not _run("scancel", *self._filters).returncode
            if not self._squeue():
                return
            time.sleep(pause)
            pause = min(1.2 * pause, MAX_POLL_SECONDS)

    def _squeue(self, *flags: str) -> dict[str, str]:
        """Returns each job's reason by its id. Without --all, hidden partitions are left out."""
        command = ["squeue", "--all", "--noheader", "--array", "--format=%i %r", *flags]
        deadline = time.monotonic() + _MAX_SILENT_SECONDS
        while (done := _run(*command, *self._filters)).returncode:
            if time.monotonic() > deadline or not self._has_answered:
                raise TrainingError(f"squeue fails: {done.stderr.decode(errors='replace').strip()}")
            time.sleep(MAX_POLL_SECONDS)
        self._has_answered = True
        return dict(re.findall(r"^ *(\d\S*) ?(.*)", done.stdout.decode(errors="replace"), re.M))

    def _fits(self) -> bool:
        """Says whether the partition takes such a job when all nodes are up. In doubt it does."""
        if not shutil.which("scontrol"):
            return True
        shown = _run("scontrol", "--all", "show", "partition", self._partition).stdout
        limits = {name: int(count) for name, count in re.findall(rb"(\w+)=(\d+)", shown)}
        needs = {b"MaxNodes": self._nodes, b"TotalNodes": self._nodes, b"TotalCPUs": self._cpus}
        is_within = all(need <= limits.get(name, need) for name, need in needs.items())
        return is_within and self._nodes >= limits.get(b"MinNodes", 0)


def _run(*command: str) -> "subprocess.CompletedProcess[bytes]":
    """A user's defaults, such as SQUEUE_PARTITION, would hide jobs from us."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    if clusters := variables.get("SBATCH_CLUSTERS"):
        variables["SLURM_CLUSTERS"] = clusters
    return processes.run(command, env=variables)
