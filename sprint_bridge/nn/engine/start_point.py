"""Where training starts: which epoch, from which weights, how far in. Needs no TensorFlow."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sprint_bridge.nn.config.checkpoints import LoadSettings
from sprint_bridge.nn.data.buffer import Cursor
from sprint_bridge.nn.engine.worker_rank import WorkerRank
from sprint_bridge.nn.graph.weights import open_checkpoint
from sprint_bridge.nn.io.checkpoint import Checkpoint, is_access_failure
from sprint_bridge.nn.io.message import decode
from sprint_bridge.nn.io.model_files import ModelFiles, named_checkpoint
from sprint_bridge.util.errors import ConfigError, DataError

_IMPORT = "import_model_train_epoch1"


@dataclass
class StartPoint:
    """The epoch that training starts in, and the checkpoint that it starts from."""

    epoch: int = 1
    checkpoint: Checkpoint | None = None
    path: Path | None = None
    option: str = ""  # the one that chose `path`
    continues: bool = False  # if not, the checkpoint only supplies weights
    state: dict[str, Any] = field(default_factory=dict)  # this worker's, from the checkpoint
    passed_over: dict[Path, str] = field(default_factory=dict)  # newer files, each with its reason

    @property
    def cursor(self) -> Cursor:
        return Cursor.from_state(self.state)

    @property
    def is_in_mid_epoch(self) -> bool:
        return "batcher" in self.state

    @property
    def takes_what_fits(self) -> bool:
        return self.option == _IMPORT

    @property
    def speakers(self) -> list[str]:
        described = self.checkpoint.description if self.checkpoint and self.continues else None
        return list((described or {}).get("speakers", []))


def find_start_point(settings: LoadSettings, rank: WorkerRank) -> StartPoint:
    start = _from_model(settings, rank) if settings.model else StartPoint()
    if start.checkpoint is None:
        start = replace(_from_other_model(settings), passed_over=start.passed_over)
    if settings.load_epoch and start.checkpoint is None:
        raise ConfigError(
            f"`load_epoch` is {settings.load_epoch}, but there is no checkpoint to load. "
            "Check `model` and `load`."
        )
    if settings.epoch and settings.epoch != start.epoch and start.epoch <= settings.last_epoch:
        raise ConfigError(
            f"`epoch` is {settings.epoch}, but training goes on with epoch {start.epoch}. "
            "Leave `epoch` out, or set `start_epoch` too."
        )
    return start


def _from_other_model(settings: LoadSettings) -> StartPoint:
    if settings.start_epoch > 1 and settings.load:
        raise ConfigError(
            f"`start_epoch` is {settings.start_epoch}, but beside `load` it would start epoch 1. "
            f"Replace it by `load_epoch = {settings.start_epoch - 1}`, or set it to 1."
        )
    if settings.start_epoch > 1:
        raise ConfigError(
            f"`start_epoch` is {settings.start_epoch}, but there is no checkpoint of the epoch "
            "before. Check `model`, or leave `start_epoch` out."
        )
    if settings.import_for_first_epoch:
        path = named_checkpoint(settings.import_for_first_epoch, _IMPORT)
        return StartPoint(1, open_checkpoint(path, training_state=False), path, _IMPORT)
    if not settings.load:
        return StartPoint()
    path = named_checkpoint(settings.load, "load")
    checkpoint = open_checkpoint(path)
    if settings.start_epoch:
        return StartPoint(1, checkpoint, path, "load")
    position = replace(checkpoint.position, epoch=settings.load_epoch or checkpoint.position.epoch)
    return StartPoint(position.next_epoch, checkpoint, path, "load", continues=True)


def _from_model(settings: LoadSettings, rank: WorkerRank) -> StartPoint:
    """Takes the newest checkpoint of `model` that can be used."""
    files = ModelFiles(Path(settings.model))
    paths = [path for epoch, path in files.epochs().items() if 0 < epoch <= settings.last_epoch]
    if settings.start_epoch:
        if settings.start_epoch == 1 or not paths or settings.load:
            return StartPoint()
        paths = [files.existing(settings.start_epoch - 1)]
    passed_over: dict[Path, str] = {}
    start = StartPoint()
    for path in reversed(paths):
        if checkpoint := _unless_damaged(path, passed_over):
            start = StartPoint(checkpoint.position.epoch + 1, checkpoint, path)
            break
    path = files.resume_path
    if not settings.start_epoch and path.exists() and (newer := _unless_damaged(path, passed_over)):
        if reason := _reason_to_pass_over(newer, settings, rank):
            passed_over[path] = f"{path} {reason}."
        elif newer.position.epoch >= start.epoch:
            start = StartPoint(newer.position.next_epoch, newer, path)
    if paths and start.checkpoint is None:
        raise DataError(
            f"No checkpoint of {files.prefix} can be read. {passed_over[paths[-1]]} "
            "Restore one, or set `start_epoch = 1` to start anew."
        )
    if start.checkpoint and len(start.checkpoint.workers) == rank.count:
        start.state = decode(start.checkpoint.workers[rank.index])
    return replace(start, option="model", continues=bool(start.checkpoint), passed_over=passed_over)


def _unless_damaged(path: Path, passed_over: dict[Path, str]) -> Checkpoint | None:
    try:
        return open_checkpoint(path)
    except DataError as error:
        if is_access_failure(error.__cause__):
            advice = "It may be whole, so it is not trained over. Make it readable."
            raise DataError(f"{error} {advice}") from error
        passed_over[path] = str(error)
        return None


def _reason_to_pass_over(resume: Checkpoint, settings: LoadSettings, rank: WorkerRank) -> str:
    if not resume.position.finished and (workers := len(resume.workers)) != rank.count:
        return f"is from mid-epoch with {workers} workers, and now there are {rank.count}"
    if resume.position.epoch > settings.last_epoch:
        return f"is from epoch {resume.position.epoch}, beyond `num_epochs`"
    return ""
