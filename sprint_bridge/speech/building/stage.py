"""What a stage of a build is, and the record that it leaves in its folder."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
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

    @property
    def compiled(self) -> Path:
        """Where the stages of one run share the compiled lexicon and language model."""
        return self.folder.with_name(COMPILED)


@dataclass(frozen=True)
class Outcome:
    """What a stage has to tell. The errors are set if it recognises the dev set."""

    summary: str = ""
    warnings: Sequence[str] = ()
    dev: ErrorCounts | None = None
    dev_characters: ErrorCounts | None = None


class Stage(ABC, Generic[Result]):
    """A frozen dataclass whose fields are all that its result depends on; files count by content.

    Raise `version` with any change that makes the same fields give another result.
    """

    version: ClassVar[int] = 1

    @property
    def kind(self) -> str:
        """Stages of one kind share a speed. One of the kind `training` is never lost."""
        return "files"

    @property
    def is_in_use(self) -> bool:
        """Whether other programs may read or update its folder while the build runs."""
        return False

    def caches(self) -> list[str]:
        """Returns the files that are removed when the build ends, and made again if needed."""
        return []

    def inputs(self) -> Iterator[Path]:
        """Yields the files that its fields name."""
        return _paths(self)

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
        record = Record.read(path.parent)
        known = record.files.get(path.name)
        if known and path in record.absent_caches(path.parent):
            return known
        status = path.stat()
        if known and (known.size, known.modified_ns) == (status.st_size, status.st_mtime_ns):
            return known
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
        return cls(digest.hexdigest(), status.st_size, status.st_mtime_ns)


@dataclass(frozen=True)
class Record:
    """The content of stage.json. `outcome` is set once the stage has finished.

    Args:
        removed: the files that a build has removed to save space. They count as unchanged.
    """

    fingerprint: str = ""
    files: Mapping[str, FileState] = field(default_factory=dict)
    seconds: float = 0.0
    outcome: Outcome | None = None
    removed: Sequence[str] = ()

    @classmethod
    def read(cls, folder: Path) -> "Record":
        """Anything but a whole record of this form counts as none."""
        try:
            stored = json.loads((folder / RECORD).read_bytes())
            files = {name: FileState(**state) for name, state in stored["files"].items()}
            if outcome := stored["outcome"]:
                errors = (outcome.get(name) for name in ("dev", "dev_characters"))
                counts = (one and ErrorCounts(**one) for one in errors)
                outcome = Outcome(outcome["summary"], outcome["warnings"], *counts)
            removed = list(stored.get("removed", ()))
            return cls(stored["fingerprint"], files, stored["seconds"], outcome, removed)
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return cls()

    def write(self, folder: Path) -> None:
        write_file(folder / RECORD, json.dumps(asdict(self), indent=1).encode())

    def is_whole(self, folder: Path) -> bool:
        needed = (
            name for name in self.files if not (name.endswith(".log") or name in self.removed)
        )
        return self.outcome is not None and all((folder / name).is_file() for name in needed)

    def absent_caches(self, folder: Path) -> list[Path]:
        return [folder / name for name in self.removed if not (folder / name).exists()]

    def edited(self, folder: Path) -> list[Path]:
        present = (folder / name for name in self.files if (folder / name).is_file())
        return [p for p in present if FileState.of(p).digest != self.files[p.name].digest]


def _described(value: object) -> object:
    if isinstance(value, Path):
        try:
            return FileState.of(value).digest
        except FileNotFoundError:
            return False
    if isinstance(value, type):
        return value.__name__
    if is_dataclass(value):
        return {f.name: _described(getattr(value, f.name)) for f in fields(value) if f.compare}
    return value


def _paths(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif is_dataclass(value):
        for one in fields(value):
            yield from _paths(getattr(value, one.name)) if one.compare else ()
