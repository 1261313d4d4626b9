"""What a stage of a build is, and the record that it leaves in its folder."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from sprint_bridge.nn.io.system_files import COMPILED
from sprint_bridge.speech.building.jobs import LocalRunner, Runner
from sprint_bridge.speech.evaluation.word_errors import ErrorCounts
from sprint_bridge.util.atomic import write_file

Result = TypeVar("Result")

RECORD = "stage.json"
# Subfolders that hold nothing that could not be made again.
SCRATCH = ("models", COMPILED, "audio")


@dataclass(frozen=True)
class Workspace:
    """What a stage gets while it runs."""

    folder: Path
    jobs: int
    show: Callable[[float], None]  # takes the share of the stage that is done
    previous: Path | None = None  # the folder of its last run, which the user may have changed
    runner: Runner = field(default_factory=lambda: LocalRunner(1))


@dataclass(frozen=True)
class Outcome:
    """What a stage has to tell. `dev` is set if it recognises that set."""

    summary: str = ""
    warnings: Sequence[str] = ()
    dev: ErrorCounts | None = None


class Stage(ABC, Generic[Result]):
    """A frozen dataclass whose fields are all that its result depends on; files count by content.

    Raise `version` with any change that makes the same fields give another result.
    """

    version: ClassVar[int] = 1

    @property
    def kind(self) -> str:
        """Stages of one kind share a speed. One of the kind `training` is never lost."""
        return "files"

    @abstractmethod
    def result(self, folder: Path) -> Result:
        """Returns the files that the stage leaves in `folder`, for later stages to take."""

    @abstractmethod
    def make(self, space: Workspace) -> Outcome:
        """Writes those files."""

    @abstractmethod
    def cost(self) -> float:
        """Returns about the seconds that it takes on one core."""

    def fingerprint(self) -> str:
        digest = hashlib.sha256(f"{type(self).__name__} {self.version}".encode())
        digest.update(repr(_described(self)).encode())
        return digest.hexdigest()


@dataclass(frozen=True)
class FileState:
    """A file's digest, with the size and time that tell whether it still holds."""

    digest: str
    size: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> "FileState":
        status = path.stat()
        known = Record.read(path.parent).files.get(path.name)
        if known and (known.size, known.modified_ns) == (status.st_size, status.st_mtime_ns):
            return known
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
        return cls(digest.hexdigest(), status.st_size, status.st_mtime_ns)


@dataclass(frozen=True)
class Record:
    """The content of stage.json. `outcome` is set once the stage has finished."""

    fingerprint: str = ""
    files: Mapping[str, FileState] = field(default_factory=dict)
    seconds: float = 0.0
    outcome: Outcome | None = None

    @classmethod
    def read(cls, folder: Path) -> "Record":
        """Anything but a whole record of this form counts as none."""
        try:
            stored = json.loads((folder / RECORD).read_bytes())
            files = {name: FileState(**state) for name, state in stored["files"].items()}
            if outcome := stored["outcome"]:
                dev = outcome["dev"] and ErrorCounts(**outcome["dev"])
                outcome = Outcome(outcome["summary"], outcome["warnings"], dev)
            return cls(stored["fingerprint"], files, stored["seconds"], outcome)
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return cls()

    def write(self, folder: Path) -> None:
        write_file(folder / RECORD, json.dumps(asdict(self), indent=1).encode())

    def is_whole(self, folder: Path) -> bool:
        needed = (folder / name for name in self.files if not name.endswith(".log"))
        return self.outcome is not None and all(path.is_file() for path in needed)

    def edited(self, folder: Path) -> list[Path]:
        present = (folder / name for name in self.files if (folder / name).is_file())
        return [p for p in present if FileState.of(p).digest != self.files[p.name].digest]


def _described(value: object) -> object:
    if isinstance(value, Path):
        return value.exists() and FileState.of(value).digest
    if is_dataclass(value):
        return {f.name: _described(getattr(value, f.name)) for f in fields(value) if f.compare}
    return value
