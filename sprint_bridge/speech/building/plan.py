"""Runs a build's stages, each in a folder of its own, and skips those that are up to date."""

import contextlib
import fcntl
import itertools
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sprint_bridge.nn.io.system_files import COMPILED, FOLDER
from sprint_bridge.speech.building.jobs import PARTS, LocalRunner, Runner
from sprint_bridge.speech.building.progress import BuildProgress, build_log, details_in
from sprint_bridge.speech.building.stage import (
    RECORD,
    SCRATCH,
    FileState,
    Record,
    Result,
    Stage,
    Workspace,
)
from sprint_bridge.speech.evaluation.word_errors import ErrorCounts
from sprint_bridge.util.atomic import is_vacant
from sprint_bridge.util.errors import ConfigError, some_of
from sprint_bridge.util.versions import entries, finish_save, next_version, preserve

_LOCK = "build.lock"
_EARLIER = "earlier"
_MIN_REMOVED_BYTES = 2**20


@dataclass(frozen=True)
class StageReport:
    """A row of the table that `build` ends with.

    If the stage recognises the dev set, `dev` has the word errors and `dev_characters` those of
    characters.
    """

    name: str
    seconds: float
    summary: str
    dev: ErrorCounts | None
    dev_characters: ErrorCounts | None


class Plan:
    """The stages of one system, in order.

    A stage is made beside its folder and then takes that one's place, so that a failure leaves
    the old result. Whatever took training or a user's work is moved to `earlier`, never removed.
    Large caches are removed at the end, and made again when a stage that reads them has to run.
    """

    def __init__(self, system: Path, jobs: int, runner: Runner | None = None) -> None:
        self._runner = runner or LocalRunner(jobs)
        self._system = system
        self._jobs = jobs
        self._stages: dict[str, Stage[Any]] = {}
        self._revisions: dict[str, Callable[[], None]] = {}

    def add(self, name: str, stage: Stage[Result]) -> Result:
        self._stages[name] = stage
        return stage.result(self._system / name)

    def revise_after(self, name: str, revise: Callable[[], None]) -> None:
        """`revise` reads that stage's result, and adds later stages again, under the same names."""
        self._revisions[name] = revise

    def run(self, keep_caches: bool = True) -> list[StageReport]:
        progress = BuildProgress(self._stages)
        reports = []
        with self.claimed():
            for name in self._stages:
                record = self._bring_up_to_date(name, progress)
                if name in self._revisions:
                    self._revisions[name]()
                assert record.outcome is not None
                for warning in record.outcome.warnings:
                    build_log.warning("%s: %s", name, warning)
                outcome = record.outcome
                errors = (outcome.dev, outcome.dev_characters)
                reports.append(StageReport(name, record.seconds, outcome.summary, *errors))
            for name in self._stages:
                if keep_caches:
                    self._restore(name, progress)
                else:
                    self._remove_caches(name)
            shutil.rmtree(self._system / COMPILED, ignore_errors=True)
        return reports

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        system = self._system
        if not (system / _LOCK).exists() and not is_vacant(system, FOLDER):
            raise ConfigError(
                f"{system} is neither empty nor a system. Give --output a new folder."
            )
        system.mkdir(parents=True, exist_ok=True)
        with (system / _LOCK).open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ConfigError(f"Another build is writing {system}. Wait for it.") from None
            yield

    def _bring_up_to_date(self, name: str, progress: BuildProgress) -> Record:
        stage = self._stages[name]
        folder = self._system / name
        fingerprint = stage.fingerprint()
        finish_save(folder)
        old = Record.read(folder)
        if old.fingerprint == fingerprint and old.is_whole(folder):
            progress.skip(name, "up to date")
            return old
        new = self._working_folder(name, fingerprint)
        record = Record.read(new)
        if record.is_whole(new):
            progress.skip(name, "made earlier")
        else:
            self._restore_inputs(stage, progress)
            Record(fingerprint).write(new)
            start = time.monotonic()
            with progress.running(name), details_in(new / "stage.log"):
                previous = folder if old.outcome else None
                outcome = stage.make(
                    Workspace(new, self._jobs, progress.show, previous, self._runner)
                )
            made = (path for path in new.iterdir() if path.is_file() and path.name != RECORD)
            files = {path.name: FileState.of(path) for path in made}
            record = Record(fingerprint, files, round(time.monotonic() - start, 1), outcome)
            record.write(new)
        shutil.rmtree(new / PARTS, ignore_errors=True)
        self._swap(name, new)
        return record

    def _remove_caches(self, name: str) -> None:
        """A file that the user has replaced could not be made again."""
        folder = self._system / name
        record = Record.read(folder)
        unwanted = [
            folder / one
            for one in self._stages[name].caches()
            if (folder / one).is_file()
            and record.files[one].size >= _MIN_REMOVED_BYTES
            and FileState.of(folder / one).digest == record.files[one].digest
        ]
        if unwanted:
            removed = sorted({*record.removed, *(path.name for path in unwanted)})
            replace(record, removed=removed).write(folder)
        for path in unwanted:
            path.unlink()

    def _restore_inputs(self, stage: Stage[Any], progress: BuildProgress) -> None:
        for path in stage.inputs():
            name = path.parent.name
            is_ours = name in self._stages and path.parent == self._system / name
            if is_ours and path in Record.read(path.parent).absent_caches(path.parent):
                self._restore(name, progress)

    def _restore(self, name: str, progress: BuildProgress) -> None:
        """The files keep their digests: another processor's rounding must repeat no training."""
        stage = self._stages[name]
        folder = self._system / name
        record = Record.read(folder)
        if not (absent := record.absent_caches(folder)):
            return
        self._restore_inputs(stage, progress)
        new = self._working_folder(name, record.fingerprint)
        Record(record.fingerprint).write(new)
        show = progress.restoring(name)
        with details_in(new / "stage.log"):
            stage.make(Workspace(new, self._jobs, show, folder, self._runner))
        files = dict(record.files)
        for path in absent:
            status = (new / path.name).stat()
            digest = files[path.name].digest
            files[path.name] = FileState(digest, status.st_size, status.st_mtime_ns)
        replace(record, files=files).write(folder)
        for path in absent:
            shutil.move(new / path.name, path)
        shutil.rmtree(new)

    def _working_folder(self, name: str, fingerprint: str) -> Path:
        """It holds what a killed run, or an earlier run with the same inputs, has finished."""
        new = self._system / f"{name}.unfinished"
        record = Record.read(new)
        is_training = self._stages[name].kind == "training"
        if record.fingerprint == fingerprint:
            return new
        if is_training and new.exists():
            self._set_aside(name, new, "the unfinished training with other inputs")
        shutil.rmtree(new, ignore_errors=True)
        for kept in sorted((self._system / _EARLIER).glob(f"{name}.*")) if is_training else ():
            if Record.read(kept).fingerprint == fingerprint:
                return kept.rename(new)
        return new

    def _swap(self, name: str, new: Path) -> None:
        folder = self._system / name
        if not folder.exists():
            new.rename(folder)
            return
        if self._stages[name].is_in_use:
            self._commit(name, new)
            return
        edited, own = _users_work(folder, new)
        is_training = self._stages[name].kind == "training"
        kept = self._free_name(name)
        folder.rename(kept)
        try:
            new.rename(folder)
        except BaseException:
            kept.rename(folder)
            raise
        for path in own:
            (kept / path.name).rename(path)
        if edited or is_training:
            _tell_of(name, edited, kept)
        else:
            shutil.rmtree(kept)
            with contextlib.suppress(OSError):  # It holds others.
                kept.parent.rmdir()

    def _commit(self, name: str, new: Path) -> None:
        """Replaces the files within the folder, so that readers always find a whole version."""
        folder = self._system / name
        with next_version(folder) as draft:
            edited, own = _users_work(folder, new)
            replaced = [path for path in entries(folder) if path not in own]
            if edited:
                kept = self._free_name(name)
                for path in replaced:
                    preserve(path, kept / path.name)
                _tell_of(name, edited, kept)
            draft.removed |= {path.name for path in replaced}
            draft.folder.rmdir()
            shutil.move(new, draft.folder)

    def _set_aside(self, name: str, folder: Path, what: str) -> None:
        build_log.info(
            "%s: %s can be found in %s.", name, what, folder.rename(self._free_name(name))
        )

    def _free_name(self, name: str) -> Path:
        (self._system / _EARLIER).mkdir(exist_ok=True)
        names = (self._system / _EARLIER / f"{name}.{number}" for number in itertools.count(1))
        return next(path for path in names if not path.exists())


def _users_work(folder: Path, new: Path) -> tuple[list[str], list[Path]]:
    """Returns the edited files that `new` replaces, and the user's own, which stay."""
    old = Record.read(folder)
    edited = [path.name for path in old.edited(folder)]
    others = [path for path in entries(folder) if path.name not in (*old.files, *SCRATCH)]
    own = [path for path in others if not (new / path.name).exists()]
    if not old.fingerprint and (folder / RECORD).exists():
        # Release 0.2.0 did not list all its files, but wrote its record after them.
        own = [p for p in own if p.stat().st_mtime > (folder / RECORD).stat().st_mtime]
    return edited + [path.name for path in others if path not in own and path.name != RECORD], own


def _tell_of(name: str, edited: list[str], kept: Path) -> None:
    what = f"its earlier {some_of(edited)}" if edited else "the earlier training"
    build_log.info("%s: %s can be found in %s.", name, what, kept)
