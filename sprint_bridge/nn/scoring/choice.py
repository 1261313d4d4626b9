"""Which checkpoint is scored, of those that `load`, `model` and the epoch options name."""

from dataclasses import dataclass
from pathlib import Path

from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.io.model_files import ModelFiles, named_checkpoint
from sprint_bridge.nn.io.onnx_file import is_onnx
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import log


@dataclass(frozen=True)
class Choice:
    """The file that `find_model` opens, if there is one, and the option that chose it."""

    path: Path | None
    setting: str

    def epoch(self, settings: Settings, stored_epoch: int) -> int:
        """Returns the epoch whose network fits. `load_epoch` renumbers the `load` beside it."""
        loading = settings.loading
        if self.setting != "load":
            return stored_epoch or loading.load_epoch
        if settings.is_overridden("epoch") and stored_epoch not in (0, loading.epoch):
            raise ConfigError(
                f"`epoch` is {loading.epoch}, but there is no `model` to take it from, and "
                f"{self.path} (`load`) is epoch {stored_epoch}. Set `model`, or leave `epoch` out."
            )
        if settings.is_overridden("load") and not settings.is_overridden("load_epoch"):
            return stored_epoch or loading.load_epoch
        return loading.load_epoch or stored_epoch


def choose_checkpoint(settings: Settings) -> Choice:
    loading = settings.loading
    files = ModelFiles(Path(loading.model)) if loading.model else None
    if loading.load and (files is None or _load_chooses(settings, files)):
        return Choice(named_checkpoint(loading.load, "load"), "load")
    is_of_load = loading.load and not settings.is_overridden("load_epoch")
    epoch = loading.epoch or (0 if is_of_load else loading.load_epoch)
    can_do_without = loading.allow_random or any(not p.for_training for p in loading.preloads)
    if can_do_without and not (files and (epoch or files.epochs())):
        return Choice(None, "preload_from_files")
    if files is None:
        raise ConfigError("No checkpoint is named. Set `model` and `epoch`, or `load`.")
    if loading.start_epoch and not epoch:
        _refuse_leftovers(files, loading.start_epoch)
    if loading.load and not epoch:
        log.info(
            "`load` only starts the training of `model`. To score %s, give it as an option.",
            loading.load,
        )
    return Choice(files.existing(epoch or None), "epoch" if epoch else "model")


def _refuse_leftovers(files: ModelFiles, start_epoch: int) -> None:
    """Training anew from `start_epoch` leaves the later epochs of the run before it in place."""
    times = {e: path.stat().st_mtime for e, path in files.epochs().items() if e >= start_epoch}
    latest = max(times, key=lambda epoch: (times[epoch], epoch), default=0)
    if latest < max(times, default=0):
        raise ConfigError(
            f"Epoch {max(times)} of {files.prefix} is older than epoch {latest}, which "
            "`start_epoch` has trained anew. Choose one by `epoch` (--epoch), or remove the "
            "earlier run's checkpoints."
        )


def _load_chooses(settings: Settings, files: ModelFiles) -> bool:
    """Whether `load` names what is to be scored, and not what `model` was fine-tuned from."""
    loading = settings.loading
    if settings.is_overridden("epoch"):
        return False
    # A config may also fetch it from an option of its own, by `config.value`.
    if loading.load in map(str, settings.overrides.values()) or settings.is_overridden("load"):
        return True
    if not settings.trains_model or is_onnx(loading.load):
        return True
    if loading.epoch:
        return False
    epochs = files.epochs()
    if settings.is_overridden("load_epoch") and epochs:
        return False
    return not epochs or files.owns(loading.load)
