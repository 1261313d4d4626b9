"""The names of a model's checkpoints, ours and RETURNN's, and the lock on them."""

import contextlib
import fcntl
import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path

from sprint_bridge.nn.io.checkpoint import refuse_theano_model
from sprint_bridge.util.errors import ConfigError, DataError
from sprint_bridge.util.log import log

_EPOCH = r"(?:\.pretrain)?\.(\d{3,9})"


@dataclass(frozen=True)
class ModelFiles:
    """The files whose names start with the option `model`."""

    prefix: Path

    def beside(self, ending: str) -> Path:
        return self.prefix.with_name(f"{self.prefix.name}.{ending}")

    def epoch_path(self, epoch: int, pretrain: bool = False) -> Path:
        return self.beside(f"{'pretrain.' if pretrain else ''}{epoch:03d}.h5")

    @property
    def resume_path(self) -> Path:
        """Holds the newest state if that is in mid-epoch or of an epoch that is not kept."""
        return self.beside("resume.h5")

    def epochs(self) -> dict[int, Path]:
        """Maps epochs to files, ascending. Ours wins over RETURNN's `.index` of the same epoch."""
        pattern = re.escape(self.prefix.name) + _EPOCH + r"(\.h5|\.index|)"
        found = {}
        try:
            paths = list(self.prefix.parent.iterdir())
        except FileNotFoundError:
            return {}
        except OSError as error:  # Taken for an empty folder, it would be trained over.
            raise DataError(f"Cannot list {self.prefix.parent}: {error.strerror}.") from error
        for path in sorted(paths, key=lambda path: path.suffix == ".h5"):
            if (match := re.fullmatch(pattern, path.name)) and match[2]:
                found[int(match[1])] = path
            elif match:
                refuse_theano_model(path)
        return dict(sorted(found.items()))

    def owns(self, name: str) -> bool:
        """Whether `name`, as `load` takes it, is one of these checkpoints or a link to one."""
        pattern = re.escape(self.prefix.name) + rf"({_EPOCH}|\.resume)(\.(h5|index|meta|data-.*))?"
        folder = self.prefix.parent.resolve()
        paths = [Path(name + ending).resolve() for ending in ("", ".h5", ".index")]
        return any(
            path.parent.resolve() == folder and re.fullmatch(pattern, path.name)
            for path in (Path(name), *paths)
        )

    def existing(self, epoch: int | None) -> Path:
        """Returns the file of `epoch`, or of the newest epoch."""
        epochs = self.epochs()
        if not epochs:
            raise DataError(f"No checkpoint {self.prefix}.NNN exists. Check `model`, or train it.")
        if epoch is not None and epoch not in epochs:
            raise DataError(
                f"Epoch {epoch} of {self.prefix} does not exist; these do: "
                f"{', '.join(map(str, epochs))}. Change `epoch`."
            )
        return epochs[max(epochs) if epoch is None else epoch]


def named_checkpoint(name: str, setting: str) -> Path:
    """Returns the .h5 or .index file that `name` means, with or without its ending."""
    stem = re.sub(r"\.(meta|index|data-\d+-of-\d+)$", "", name)
    candidates = [f"{stem}.h5", f"{stem}.index", name] if stem == name else [f"{stem}.index"]
    for path in map(Path, candidates):
        if path.is_file():
            return path
    raise DataError(f"The checkpoint {name} does not exist. Check `{setting}`.")


def epoch_in_name(path: Path) -> int | None:
    numbers = re.findall(r"\.(\d{1,9})(?=\.|$)", path.resolve().name)
    return int(numbers[-1]) if numbers else None


class ModelLock:
    """Keeps a second job off a model. The kernel releases it however the holder ends."""

    def __init__(self, files: ModelFiles) -> None:
        path = files.beside("lock")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("a+b", buffering=0)
        except OSError as error:
            raise DataError(f"Cannot write {path}: {error.strerror}. Change `model`.") from error
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            holder = path.read_text(errors="replace").strip() or "another job"
            raise ConfigError(
                f"{files.prefix} is being trained by {holder}. End that job, or change `model`."
            ) from None
        except OSError as error:
            log.warning("Cannot lock %s (%s); a second job would go unnoticed.", path, error)
        with contextlib.suppress(OSError):  # The name is only a courtesy, and the disk may be full.
            self._file.truncate(0)
            self._file.write(f"process {os.getpid()} on {socket.gethostname()}\n".encode())

    def release(self) -> None:
        self._file.close()
