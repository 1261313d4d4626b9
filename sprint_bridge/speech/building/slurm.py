"""Runs a build's jobs on a SLURM cluster that shares its file system."""

import contextlib
import hashlib
import math
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sprint_bridge.speech.building.jobs import Job, Show
from sprint_bridge.speech.building.progress import build_log
from sprint_bridge.speech.building.slurm_queue import MAX_POLL_SECONDS, SlurmQueue
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import ConfigError, DataError, Stopped, TrainingError
from sprint_bridge.util.extras import require_extra
from sprint_bridge.util.log import ensure_logging
from sprint_bridge.util.signals import terminated_by_signals

_MAX_TRIES = 3  # of a job that gets no further
_FIRST_POLL_SECONDS = 1.0
_SECONDS_BETWEEN_NOTES = 10
_SECONDS_TO_APPEAR = 90  # By default, NFS may hide a new file for a minute.
_SECONDS_TO_SAVE = 90  # before a job's time limit
# These refusals of sbatch are of the number of jobs, so fewer may pass.
_TOO_MANY = re.compile("MaxSubmit|GrpSubmit|Invalid job array spec")
# Such variables override a job's script. These would break how jobs are run and watched.
_OVERRIDES = "ARRAY_INX ERROR EXPORT JOB_NAME OPEN_MODE OUTPUT PARTITION SIGNAL WAIT".split()
# These stay as the user's defaults, unless the setting is given.
_OVERRIDES_BY_SETTING = {
    "account": ["ACCOUNT"],
    "qos": ["QOS"],
    "constraint": ["CONSTRAINT"],
    "time": ["TIMELIMIT"],
    "mem": ["MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU"],
    "gpus_per_node": ["GPUS", "GPUS_PER_NODE", "GPUS_PER_TASK", "CPUS_PER_GPU", "GRES"],
}
_CLUSTER_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")


@dataclass(frozen=True)
class Slurm:
    """What a build asks of the cluster. What is None is left to the partition's default.

    Args:
        minutes: the time limit of one job. A training that reaches it goes on in the next.
        memory: of each node of a job, such as 8G.
        workers, workers_a_node, cpus, gpus: of a training; CPUs and GPUs are for each worker.
        training_partition: if it is another than that of the parts.
    """

    partition: str
    training_partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    minutes: int | None = None
    memory: str | None = None
    workers: int = 1
    workers_a_node: int | None = None
    cpus: int = 2
    gpus: int = 0

    def __post_init__(self) -> None:
        if min(self.workers, self.cpus) < 1 or self.workers % (self.workers_a_node or 1):
            raise ConfigError("--slurm-workers must be a multiple of --slurm-workers-a-node.")
        if self.gpus not in (0, 1):
            raise ConfigError("--slurm-gpus is for each worker, so 0 or 1. Raise --slurm-workers.")
        for value in vars(self).values():
            if isinstance(value, str) and (not value.isprintable() or " " in value):
                raise ConfigError(f"{value!r} cannot be a setting of SLURM.")


class SlurmRunner:
    """Submits by submitit, but watches `squeue` and the results, as not all have `sacct`."""

    def __init__(self, settings: Slurm, system: Path) -> None:
        require_extra("slurm", "--slurm")
        if not all(map(shutil.which, ("sbatch", "srun", "squeue", "scancel"))):
            raise ConfigError(
                "--slurm needs `sbatch` and SLURM's other commands on the PATH. Run this on a "
                "submit host."
            )
        if "%" in str(system) or "\\" in str(system):
            raise ConfigError(
                f"SLURM would replace the % or \\ in {system}. Give --output another name."
            )
        self.workers = settings.workers
        self._settings = settings
        self._folder = system / "slurm"
        # By this name a later run finds the jobs of one that was killed.
        self._name = f"sprint-bridge-{hashlib.sha256(os.fsencode(system)).hexdigest()[:10]}"
        self._max_active_jobs = math.inf  # as learnt from refusals

    def run_parts(self, jobs: Sequence[Job], show: Show) -> None:
        request = {"partition": self._settings.partition, "cpus_per_task": 1}
        self._run(jobs, request | {"setup": ["export OMP_NUM_THREADS=1"]}, show)

    def run_training(self, job: Job, show: Show) -> None:
        settings = self._settings
        a_node = settings.workers_a_node or settings.workers
        request = {
            "partition": settings.training_partition or settings.partition,
            "nodes": settings.workers // a_node,
            "ntasks_per_node": a_node,
            "cpus_per_task": settings.cpus,
            "gpus_per_node": settings.gpus * a_node or None,
            "setup": [f"export OMP_NUM_THREADS={settings.cpus}"],
            "srun_args": [f"--cpus-per-task={settings.cpus}", "--kill-on-bad-exit=1"],
        }
        self._run([job], request, show)

    def _run(self, jobs: Sequence[Job], request: dict[str, Any], show: Show) -> None:
        watched = [_Watched(job, self._folder / str(index)) for index, job in enumerate(jobs)]
        pause = _FIRST_POLL_SECONDS
        self._max_active_jobs = math.inf
        nodes = request.get("nodes", 1)
        cpus = nodes * request.get("ntasks_per_node", 1) * request["cpus_per_task"]
        queue = SlurmQueue(self._name, request["partition"], nodes, cpus)
        queue.cancel()
        shutil.rmtree(self._folder, ignore_errors=True)
        try:
            while True:
                active = queue.active()
                left = [one for one in watched if not one.job.result.exists()]
                if not active and not left:
                    break
                has_gone = any(one.id and one.id not in active for one in left)
                failed = queue.failed() if has_gone else set()
                if lost := [one for one in left if one.is_lost(active, failed)]:
                    self._submit(lost, request, len(active))
                show(sum(one.share for one in watched) / len(watched))
                time.sleep(pause)
                pause = min(1.05 * pause, MAX_POLL_SECONDS)
        finally:
            queue.cancel()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _submit(self, lost: Sequence["_Watched"], request: dict[str, Any], active: int) -> None:
        """Submits as many as the cluster takes beside the `active` jobs of ours."""
        import submitit

        settings = self._settings
        parameters = request | {
            "job_name": self._name,
            "account": settings.account,
            "qos": settings.qos,
            "constraint": settings.constraint,
            "time": settings.minutes,
            "mem": settings.memory,
            "stderr_to_stdout": True,
            "wckey": None,  # A cluster that checks keys refuses submitit's own.
            # A short job must not be told to stop as soon as it starts.
            "signal_delay_s": min(_SECONDS_TO_SAVE, 10 * (settings.minutes or _SECONDS_TO_SAVE)),
        }
        executor = submitit.SlurmExecutor(self._folder)
        executor.update_parameters(**parameters)
        while lost := lost[: int(max(min(self._max_active_jobs - active, len(lost)), 0))]:
            try:
                with _without_overrides(parameters):
                    submitted = executor.map_array(
                        _work, [one.job for one in lost], [one.notes for one in lost]
                    )
            except submitit.core.utils.FailedJobError as error:
                reason = " ".join(str(error).split())
                if not _TOO_MANY.search(reason) or active + len(lost) == 1:
                    raise ConfigError(
                        f"SLURM refuses the job: {reason} Check the --slurm flags."
                    ) from None
                self._max_active_jobs = active + len(lost) // 2
            else:
                for one, job in zip(lost, submitted, strict=True):
                    one.begin(job.job_id, job.paths.folder / f"{job.job_id}_0_log.out")
                return


@contextlib.contextmanager
def _without_overrides(parameters: dict[str, Any]) -> Iterator[None]:
    """Hides them from sbatch, and also what describes a job that this build itself runs in."""
    given = (names for key, names in _OVERRIDES_BY_SETTING.items() if parameters.get(key))
    hidden = {f"SBATCH_{name}" for names in (_OVERRIDES, *given) for name in names}
    if "SLURM_JOB_ID" in os.environ:
        inherited = {name for name in os.environ if name.startswith(("SLURM_", "SRUN_"))}
        hidden |= inherited.difference(_CLUSTER_VARIABLES)
    kept = {name: os.environ.pop(name) for name in hidden & os.environ.keys()}
    try:
        yield
    finally:
        os.environ.update(kept)


class _Watched:
    """One job through its tries. `notes` is the stem of the files in which it reports."""

    def __init__(self, job: Job, notes: Path) -> None:
        self.job = job
        self.notes = notes
        self.id: str | None = None
        self._log = Path()
        self._gone_since: float | None = None
        self._furthest = 0.0
        self._failures = 0

    @property
    def share(self) -> float:
        with contextlib.suppress(OSError, ValueError):
            return (
                1.0
                if self.job.result.exists()
                else float(self.notes.with_suffix(".done").read_text())
            )
        return 0.0

    def begin(self, job_id: str, log: Path) -> None:
        self.id = job_id
        self._log = log
        self._gone_since = None

    def is_lost(self, active: set[str], failed: set[str]) -> bool:
        """Raises if a further try would be in vain."""
        if (error := self.notes.with_suffix(".error")).exists():
            raise DataError(error.read_text(encoding="utf-8"))
        if self.id is None:
            return True
        if self.id in active:
            self._gone_since = None
            return False
        self._gone_since = self._gone_since or time.monotonic()
        may_appear = time.monotonic() - self._gone_since < _SECONDS_TO_APPEAR
        if (may_appear and self.id not in failed) or self.job.result.exists():
            return False
        self._failures = 1 if self.share > self._furthest else self._failures + 1
        self._furthest = max(self.share, self._furthest)
        if self._failures >= _MAX_TRIES:
            raise TrainingError(
                f"SLURM's job {self.id} has ended {_MAX_TRIES} times without getting further. See "
                f"{self._log}; it may need more --slurm-memory or --slurm-minutes."
            )
        build_log.warning("SLURM's job %s was lost, and is submitted again.", self.id)
        self.id = None
        return True


def _work(job: Job, notes: Path) -> None:
    """Runs in the cluster. A fault that every try would meet is reported in a file."""
    last_note = time.monotonic()

    def show(share: float) -> None:
        nonlocal last_note
        if time.monotonic() - last_note > _SECONDS_BETWEEN_NOTES:
            last_note = time.monotonic()
            write_file(notes.with_suffix(".done"), str(share).encode())

    ensure_logging()
    try:
        with terminated_by_signals(), contextlib.suppress(Stopped):
            job.work(show)
    except (ConfigError, DataError) as error:
        write_file(notes.with_suffix(".error"), str(error).encode(errors="replace"))
        raise
