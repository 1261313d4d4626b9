"""Everything that training writes. Only the chief has a writer. Needs no TensorFlow."""

import itertools
import json
from collections.abc import Callable
from pathlib import Path

from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.engine.cleanup import epochs_to_keep
from sprint_bridge.nn.engine.curves import Curves
from sprint_bridge.nn.engine.returnn_copy import returnn_checkpoint, write_returnn_checkpoint
from sprint_bridge.nn.engine.start_point import StartPoint
from sprint_bridge.nn.graph.graph import Graph
from sprint_bridge.nn.io.checkpoint import Checkpoint, Position, write_checkpoint
from sprint_bridge.nn.io.learning_rates import EpochRecord, History, format_history, read_history
from sprint_bridge.nn.io.model_files import ModelFiles, ModelLock
from sprint_bridge.nn.io.prior import floored, write_log_prior
from sprint_bridge.nn.io.tf_checkpoint_files import files_of, remove_if_ours
from sprint_bridge.util.atomic import remove_leftovers, write_file
from sprint_bridge.util.log import log


def known_history(settings: Settings, start: StartPoint) -> History:
    """Joins the checkpoint's record with the file's, which a user may have edited."""
    history = dict(start.checkpoint.history) if start.checkpoint and start.continues else {}
    if settings.rates.file and Path(settings.rates.file).exists():
        for epoch, record in read_history(Path(settings.rates.file)).items():
            scores = history.get(epoch, record).scores | record.scores
            history[epoch] = EpochRecord(record.learning_rate, scores)
    return history


class ModelWriter:
    """Holds the lock on `model`, and writes checkpoints, scores, prior and curves."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings.saving
        self._last_epoch = settings.loading.last_epoch
        self._rate_file = settings.rates.file
        self._files = ModelFiles(Path(settings.loading.model)) if settings.loading.model else None
        self._curves = Curves(settings.saving, self._files)
        self._lock = ModelLock(self._files) if self._files else None
        if self._files:
            remove_leftovers(self._files.resume_path)  # Other files' go when they are written.
        else:
            log.warning("`model` is not set, so no checkpoint is saved.")

    def set_aside(self, path: Path, reason: str) -> None:
        """Renames a checkpoint that training passes over, and would otherwise overwrite."""
        if path.suffix == ".h5":  # RETURNN's files are never written over.
            reason += f" It is kept as {_renamed_as_unused(path)}."
        log.warning("%s Going back to the checkpoint before it.", reason)

    def save_start(self, make_checkpoint: Callable[[], Checkpoint]) -> None:
        if not (self._settings.network_json or self._settings.save_initial):
            return  # A checkpoint copies all weights.
        checkpoint = make_checkpoint()
        if self._settings.network_json and checkpoint.description:
            text = json.dumps(checkpoint.description["layers"], indent=2)
            write_file(Path(self._settings.network_json), text.encode())
        is_untrained = checkpoint.position == Position(0)
        if self._files and self._settings.save_initial and is_untrained:
            self._write(self._files.epoch_path(0), checkpoint)

    def save_progress(self, checkpoint: Checkpoint) -> None:
        if self._files:
            self._write(self._files.resume_path, checkpoint)

    def save_epoch(self, checkpoint: Checkpoint, is_pretrain: bool) -> None:
        """The checkpoint comes first: all else can be written again from it after a kill."""
        epoch = checkpoint.position.epoch
        is_kept = epoch % self._settings.every_epochs == 0 or epoch == self._last_epoch
        if self._files and is_kept:
            path = self._files.epoch_path(epoch, is_pretrain)
            self._clear_for(path)
            self._write(path, checkpoint)
            self._files.resume_path.unlink(missing_ok=True)
        else:
            self.save_progress(checkpoint)
        self.save_records(checkpoint, checkpoint.history)
        self._curves.add(epoch, checkpoint.history)

    def save_for_returnn(self, checkpoint: Checkpoint, graph: Callable[[], Graph]) -> None:
        """Adds RETURNN's files to a kept epoch that lacks them, as it also may after a kill."""
        if not (self._files and self._settings.for_returnn and checkpoint.position.finished):
            return
        path = self._files.epochs().get(checkpoint.position.epoch)
        if path and not path.with_suffix(".index").exists():
            converted = returnn_checkpoint(checkpoint, graph())
            write_returnn_checkpoint(path, converted, self._settings.retry_seconds)

    def save_records(self, checkpoint: Checkpoint, history: History) -> None:
        """Brings the files that follow from a checkpoint up to date."""
        if self._rate_file and history:
            text = format_history(history)
            write_file(Path(self._rate_file), text.encode(), self._settings.retry_seconds)
        if self._settings.prior_file and checkpoint.log_prior is not None:
            prior = floored(checkpoint.log_prior, "The prior")
            write_log_prior(Path(self._settings.prior_file), prior)
        if self._files and self._settings.cleanup:
            epochs = {
                e: p for e, p in self._files.epochs().items() if e <= checkpoint.position.epoch
            }
            for epoch in epochs.keys() - epochs_to_keep(self._settings.cleanup, epochs, history):
                if epochs[epoch].suffix == ".h5":  # RETURNN's files are not ours to delete.
                    remove_if_ours(epochs[epoch].with_suffix(""))
                    epochs[epoch].unlink()

    def close(self) -> None:
        self._curves.close()
        if self._lock is not None:
            self._lock.release()

    def _clear_for(self, path: Path) -> None:
        """Keeps an earlier run's files in RETURNN's form from passing for copies of `path`."""
        remove_if_ours(path.with_suffix(""))
        if self._settings.for_returnn:
            for other in filter(Path.exists, files_of(path.with_suffix(""))):
                log.warning(
                    "%s is another run's; it is kept as %s.", other, _renamed_as_unused(other)
                )

    def _write(self, path: Path, checkpoint: Checkpoint) -> None:
        write_checkpoint(path, checkpoint, self._settings.retry_seconds)
        log.debug("Saved %s.", path)


def _renamed_as_unused(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.unused-{n}") for n in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))
