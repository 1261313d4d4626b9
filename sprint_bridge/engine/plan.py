"""Where training starts: which epoch, from which weights, how far in. Needs no TensorFlow."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sprint_bridge.config.checkpoints import LoadSettings
from sprint_bridge.data.buffer import Cursor
from sprint_bridge.engine.membership import Membership
from sprint_bridge.errors import ConfigError, DataError
from sprint_bridge.formats.checkpoint import Checkpoint, is_access_failure
from sprint_bridge.formats.message import decode
from sprint_bridge.formats.model_files import ModelFiles, named_checkpoint
from sprint_bridge.graph.weights import open_checkpoint


@dataclass
class Plan:
    epoch: int = 1
    checkpoint: Checkpoint | None = None
    path: Path | None = None
    continues: bool = False  # if not, the checkpoint only supplies weights
    takes_what_fits: bool = False
    state: dict[str, Any] = field(default_factory=dict)  # this worker's, from the checkpoint
    passed_over: dict[Path, str] = field(default_factory=dict)  # newer files, each with its reason

    @property
    def cursor(self) -> Cursor:
        return Cursor.from_state(self.state)


def make_plan(settings: LoadSettings, membership: Membership) -> Plan:
    plan = _from_model(settings, membership) if settings.model else Plan()
    if plan.checkpoint is None and settings.import_for_first_epoch:
        plan.path = named_checkpoint(settings.import_for_first_epoch, "import_model_train_epoch1")
        plan.checkpoint, plan.takes_what_fits = open_checkpoint(plan.path, False), True
    elif plan.checkpoint is None and settings.load:
        plan.path = named_checkpoint(settings.load, "load")
        plan.checkpoint = open_checkpoint(plan.path)
        if not settings.start_epoch:
            plan.continues = True
            position = plan.checkpoint.position
            plan.epoch = (settings.load_epoch or position.epoch) + position.finished
    elif plan.checkpoint is None and settings.start_epoch:
        plan.epoch = settings.start_epoch
    if settings.load_epoch and plan.checkpoint is None:
        raise ConfigError(
            f"`load_epoch` is {settings.load_epoch}, but there is no checkpoint to load. "
            "Check `model` and `load`."
        )
    if settings.epoch and settings.epoch != plan.epoch and plan.epoch <= settings.last_epoch:
        raise ConfigError(
            f"`epoch` is {settings.epoch}, but training goes on with epoch {plan.epoch}. "
            "Leave `epoch` out, or set `start_epoch` too."
        )
    return plan


def _from_model(settings: LoadSettings, membership: Membership) -> Plan:
    files, plan = ModelFiles(Path(settings.model)), Plan()
    epochs = {e: path for e, path in files.epochs().items() if 0 < e <= settings.last_epoch}
    if settings.start_epoch:
        if settings.start_epoch == 1 or not epochs or settings.load:
            return plan
        paths = [files.existing(settings.start_epoch - 1)]
    else:
        paths = list(reversed(epochs.values()))

    def opened(path: Path) -> Checkpoint | None:
        try:
            return open_checkpoint(path)
        except DataError as error:
            if is_access_failure(error.__cause__):
                advice = "It may be whole, so it is not trained over. Make it readable."
                raise DataError(f"{error} {advice}") from error
            plan.passed_over[path] = str(error)
            return None

    for path in paths:
        if checkpoint := opened(path):
            plan.path, plan.checkpoint, plan.epoch = path, checkpoint, checkpoint.position.epoch + 1
            break
    if (
        not settings.start_epoch
        and files.resume_path.exists()
        and (newer := opened(files.resume_path))
    ):
        position = newer.position
        if not position.finished and len(newer.workers) != membership.count:
            plan.passed_over[files.resume_path] = (
                f"{files.resume_path} is from mid-epoch with {len(newer.workers)} workers, and now "
                f"there are {membership.count}."
            )
        elif position.epoch > settings.last_epoch:
            plan.passed_over[files.resume_path] = (
                f"{files.resume_path} is from epoch {position.epoch}, beyond `num_epochs`."
            )
        elif plan.epoch <= position.epoch:
            plan.path, plan.checkpoint = files.resume_path, newer
            plan.epoch = position.epoch + position.finished
    if paths and plan.checkpoint is None:
        raise DataError(
            f"No checkpoint of {files.prefix} can be read. {plan.passed_over[paths[0]]} "
            "Restore one, or set `start_epoch = 1` to start anew."
        )
    plan.continues = plan.checkpoint is not None
    if plan.checkpoint and len(plan.checkpoint.workers) == membership.count:
        plan.state = decode(plan.checkpoint.workers[membership.index])
    return plan
