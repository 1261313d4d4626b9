"""Runs a build's jobs on a SLURM cluster that shares its file system."""

import contextlib
import getpass
import hashlib
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sprint_bridge import processes
from sprint_bridge.errors import ConfigError, DataError, Stopped, TrainingError
from sprint_bridge.extras import require_extra
from sprint_bridge.formats.atomic import write_file
from sprint_bridge.log import ensure_logging
from sprint_bridge.recipe.jobs import Job, Show
from sprint_bridge.recipe.progress import build_log
from sprint_bridge.signals import terminated_by_signals

_TRIES = 3  # of a job that gets no further
_SECONDS_BETWEEN_LOOKS = (1.0, 30.0)  # at first, and at most
_SECONDS_BETWEEN_NOTES = 10
_SECONDS_TO_APPEAR = 5  # A shared file system shows a new file late.
_SILENT_SECONDS = 600  # The controller may be restarting.
# A job that waits for one of these reasons waits for ever.
_HOPELESS = ("PartitionTimeLimit", "PartitionNodeLimit", "PartitionConfig", "BadConstraints")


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
        if not shutil.which("sbatch"):
            raise ConfigError("--slurm needs `sbatch` on the PATH. Run this on a submit host.")
        if "%" in str(system):
            raise ConfigError(f"SLURM would replace the % in {system}. Give --output another name.")
        self.workers = settings.workers
        self._settings = settings
        self._folder = system / "slurm"
        # By this name a later run finds the jobs of one that was killed.
        self._name = f"sprint-bridge-{hashlib.sha256(os.fsencode(system)).hexdigest()[:10]}"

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
            "srun_args": [f"--cpus-per-task={settings.cpus}"],
        }
        self._run([job], request, show)

    def _run(self, jobs: Sequence[Job], request: dict[str, Any], show: Show) -> None:
        watched = [_Watched(job, self._folder / str(index)) for index, job in enumerate(jobs)]
        pause = _SECONDS_BETWEEN_LOOKS[0]
        with self._cancelling():
            shutil.rmtree(self._folder, ignore_errors=True)
            while (queued := self._queue()) or not all(job.result.exists() for job in jobs):
                left = [one for one in watched if not one.job.result.exists()]
                if lost := [one for one in left if one.is_lost(queued)]:
                    self._submit(lost, request)
                show(sum(one.share for one in watched) / len(watched))
                time.sleep(pause)
                pause = min(1.05 * pause, _SECONDS_BETWEEN_LOOKS[1])
        shutil.rmtree(self._folder, ignore_errors=True)

    def _submit(self, lost: Sequence["_Watched"], request: dict[str, Any]) -> None:
        import submitit

        settings = self._settings
        executor = submitit.SlurmExecutor(self._folder)
        executor.update_parameters(
            job_name=self._name,
            account=settings.account,
            qos=settings.qos,
            constraint=settings.constraint,
            time=settings.minutes,
            mem=settings.memory,
            stderr_to_stdout=True,
            **request,
        )
        try:
            submitted = executor.map_array(
                _work, [one.job for one in lost], [one.notes for one in lost]
            )
        except submitit.core.utils.FailedJobError as error:
            reason = " ".join(str(error).split())
            raise ConfigError(f"SLURM refuses the job: {reason} Check the --slurm flags.") from None
        for one, job in zip(lost, submitted, strict=True):
            one.begin(job.job_id, job.paths.folder / f"{job.job_id}_0_log.out")

    @contextlib.contextmanager
    def _cancelling(self) -> Iterator[None]:
        """Waits until the jobs are gone, as a training that is told to stop still writes."""

        def cancel() -> None:
            processes.run(["scancel", *self._mine()])
            while self._queue(checks=False):
                time.sleep(_SECONDS_BETWEEN_LOOKS[0] / 2)

        cancel()
        try:
            yield
        finally:
            cancel()

    def _mine(self) -> list[str]:
        return [f"--name={self._name}", f"--user={getpass.getuser()}"]

    def _queue(self, checks: bool = True) -> set[str]:
        """Returns the ids of our jobs that wait or run."""
        command = ["squeue", "--noheader", "--array", "--format=%i %r", *self._mine()]
        deadline = time.monotonic() + _SILENT_SECONDS
        while (done := processes.run(command)).returncode:
            if time.monotonic() > deadline or not self._folder.exists():
                raise TrainingError(f"squeue fails: {done.stderr.decode(errors='replace').strip()}")
            time.sleep(_SECONDS_BETWEEN_LOOKS[1])
        rows = [line.partition(" ") for line in done.stdout.decode(errors="replace").splitlines()]
        if checks and (hopeless := [reason for _, _, reason in rows if reason in _HOPELESS]):
            raise ConfigError(
                f"SLURM will never start the job ({hopeless[0]}). Check the --slurm flags."
            )
        return {job_id for job_id, _, _ in rows}


class _Watched:
    """One job through its tries. `notes` is the stem of the files in which it reports."""

    def __init__(self, job: Job, notes: Path) -> None:
        self.job = job
        self.notes = notes
        self._id: str | None = None
        self._log = Path()
        self._last_seen = 0.0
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
        self._id = job_id
        self._log = log
        self._last_seen = time.monotonic()

    def is_lost(self, queued: set[str]) -> bool:
        """Raises if a further try would be in vain."""
        if (error := self.notes.with_suffix(".error")).exists():
            raise DataError(error.read_text(encoding="utf-8"))
        if self._id is None:
            return True
        if self._id in queued:
            self._last_seen = time.monotonic()
        if time.monotonic() - self._last_seen < _SECONDS_TO_APPEAR or self.job.result.exists():
            return False
        self._failures = 1 if self.share > self._furthest else self._failures + 1
        self._furthest = max(self.share, self._furthest)
        if self._failures >= _TRIES:
            raise TrainingError(
                f"SLURM's job {self._id} has ended {_TRIES} times without getting further. See "
                f"{self._log}; it may need more --slurm-memory or --slurm-minutes."
            )
        build_log.warning("SLURM's job %s was lost, and is submitted again.", self._id)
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
