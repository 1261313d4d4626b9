"""Learning curves, for TensorBoard and as a picture."""

import io
from typing import Any

from sprint_bridge.config.checkpoints import SaveSettings
from sprint_bridge.extras import require_extra
from sprint_bridge.formats.atomic import write_file
from sprint_bridge.formats.learning_rates import History
from sprint_bridge.formats.model_files import ModelFiles


class Curves:
    """Adds each epoch to whichever curves the config asks for."""

    def __init__(self, settings: SaveSettings, files: ModelFiles | None) -> None:
        self._folder = settings.tensorboard_folder
        self._retry_seconds = settings.retry_seconds
        self._picture = files.beside("curves.png") if files and settings.plot_curves else None
        self._writer: Any = None
        if self._picture:
            require_extra("plot", "`learning_curves`")

    def add(self, epoch: int, history: History) -> None:
        if self._folder:
            self._add_scalars(
                epoch, history[epoch].scores | {"learning_rate": history[epoch].learning_rate}
            )
        if self._picture:
            write_file(self._picture, _plot(history), self._retry_seconds)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _add_scalars(self, epoch: int, scalars: dict[str, float]) -> None:
        from sprint_bridge.backends.tensorflow.framework import tf

        # tf.summary.scalar would need TensorBoard installed on the training machine.
        self._writer = self._writer or tf.summary.create_file_writer(self._folder)
        values = [{"tag": tag, "simple_value": value} for tag, value in scalars.items()]
        with self._writer.as_default():
            summary = tf.compat.v1.Summary(value=values).SerializeToString()
            tf.summary.experimental.write_raw_pb(summary, step=epoch)
        self._writer.flush()


def _plot(history: History) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 8), layout="constrained")
    scores, errors, rates = figure.subplots(3, sharex=True)
    records = {epoch: record for epoch, record in sorted(history.items()) if record.scores}
    for key in sorted({key for r in records.values() for key in r.scores if key[0] != ":"}):
        points = {epoch: r.scores[key] for epoch, r in records.items() if key in r.scores}
        axes = errors if "_error" in key else scores
        axes.plot(list(points), list(points.values()), ".-", label=key.replace("$", r"\$"))
    rates.plot(list(records), [record.learning_rate for record in records.values()], ".-")
    for axes, label in ((scores, "score"), (errors, "error rate"), (rates, "learning rate")):
        axes.set_ylabel(label)
        axes.grid(alpha=0.3)
        if axes.get_legend_handles_labels()[0]:
            axes.legend()
    rates.set_xlabel("epoch")
    rates.xaxis.get_major_locator().set_params(integer=True)
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()
