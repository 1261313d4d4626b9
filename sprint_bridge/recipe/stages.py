"""Runs stages, each in a folder of its own, and skips those whose inputs have not changed."""

import contextlib
import fcntl
import hashlib
import json
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from sprint_bridge.errors import ConfigError
from sprint_bridge.formats.atomic import write_file
from sprint_bridge.log import log
from sprint_bridge.recipe.workspace import Workspace

Result: TypeAlias = dict[str, Any]

_RECORD, _LOCK = "stage.json", "build.lock"
_SECONDS_BETWEEN_LINES = 30


@dataclass(frozen=True)
class Stage:
    """`inputs` are patterns for the files that it reads, and `settings` all else it depends on."""

    name: str
    make: Callable[[Workspace], Result]
    inputs: Sequence[str]
    settings: object
    cost: float  # about the seconds that it takes on one core
    resumes: bool = False  # whether it can go on from what a killed run left


@contextlib.contextmanager
def claimed(system: Path) -> Iterator[None]:
    """Makes sure that the folder is ours, as stages remove their old results."""
    is_free = not system.exists() or (system.is_dir() and not any(system.iterdir()))
    if not is_free and not (system / _LOCK).exists():
        raise ConfigError(f"{system} is neither empty nor a system. Give --output a new folder.")
    system.mkdir(parents=True, exist_ok=True)
    with (system / _LOCK).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"Another build is writing {system}. Wait for it.") from None
        yield


def stored_result(folder: Path) -> Result:
    return dict(json.loads((folder / _RECORD).read_bytes())["result"])


class StageRunner:
    """Runs a build's stages in order, and tells how long the rest will take."""

    def __init__(self, system: Path, stages: Sequence[Stage], jobs: int) -> None:
        self._system, self._stages, self._jobs = system, stages, jobs
        self._cost_done, self._cost_left = 0.0, sum(stage.cost for stage in stages)
        self._start = self._last_line = time.monotonic()
        self._digests: dict[Path, str] = {}

    def run(self) -> dict[str, Result]:
        """Returns each stage's result, with the `seconds` that it took."""
        results = {}
        for number, stage in enumerate(self._stages, 1):
            title = f"Stage {number} of {len(self._stages)}, {stage.name}"
            results[stage.name] = result = self._result_of(stage, title)
            self._cost_left -= stage.cost
            for note in result.get("notes", ()):
                log.info("%s: %s", stage.name, note)
            for warning in result.get("warnings", ()):
                log.warning("%s: %s", stage.name, warning)
        return results

    def _result_of(self, stage: Stage, title: str) -> Result:
        folder, inputs = self._system / stage.name, self._fingerprint(stage)
        record = _record_in(folder)
        is_same = record.get("inputs") == inputs
        is_whole = all((folder / name).exists() for name in record.get("files", ()))
        if is_same and is_whole and "result" in record:
            log.info("%s: up to date.", title)
            return dict(record["result"])
        if folder.exists() and not (is_same and is_whole and stage.resumes):
            (folder / _RECORD).unlink(missing_ok=True)
            shutil.rmtree(folder)
        write_file(folder / _RECORD, json.dumps({"inputs": inputs}).encode())
        start = time.monotonic()
        self._show(title, stage, 0.0)
        result = stage.make(
            Workspace(folder, self._jobs, lambda done: self._show(title, stage, done))
        )
        result["seconds"] = round(time.monotonic() - start, 1)
        files = sorted(path.name for path in folder.iterdir() if _is_output(path))
        record = {"inputs": inputs, "files": files, "result": result}
        write_file(folder / _RECORD, json.dumps(record, indent=1).encode())
        self._cost_done += stage.cost
        return result

    def _show(self, title: str, stage: Stage, done: float) -> None:
        now = time.monotonic()
        if done and now - self._last_line < _SECONDS_BETWEEN_LINES:
            return
        self._last_line = now
        # The costs count as a minute of evidence, so that the first estimates are not wild.
        pace = (now - self._start + 60) / (self._cost_done + done * stage.cost + 60)
        minutes = pace * (self._cost_left - done * stage.cost) / 60
        log.info("%s: %.0f %%, about %.0f min left in all.", title, 100 * done, max(minutes, 1))

    def _fingerprint(self, stage: Stage) -> Mapping[str, str]:
        """Goes by content, so that a moved system is up to date, and an edited file is seen."""
        paths = [path for pattern in stage.inputs for path in sorted(self._system.glob(pattern))]
        for path in set(paths) - self._digests.keys():
            digest = hashlib.sha256()
            with path.open("rb") as file:
                while block := file.read(2**20):
                    digest.update(block)
            self._digests[path] = digest.hexdigest()
        files = {str(path.relative_to(self._system)): self._digests[path] for path in paths}
        return {"settings": hashlib.sha256(repr(stage.settings).encode()).hexdigest(), **files}


def _record_in(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / _RECORD).read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def _is_output(path: Path) -> bool:
    """Logs and subfolders, which hold audio and checkpoints, may be removed to save space."""
    return path.is_file() and path.suffix != ".log" and not path.name.startswith(".")
