"""Learning curves, for TensorBoard and as a picture."""

import io
from collections.abc import Mapping
from typing import Any

from sprint_bridge.nn.config.checkpoints import SaveSettings
from sprint_bridge.nn.io.learning_rates import History, score_keys
from sprint_bridge.nn.io.model_files import ModelFiles
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.extras import require_extra
from sprint_bridge.util.log import printable

_MARKERS = ".x+1234"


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
            write_file(self._picture, curves_picture({"": history}), self._retry_seconds)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _add_scalars(self, epoch: int, scalars: dict[str, float]) -> None:
        from sprint_bridge.nn.backends.tensorflow.framework import tf

        # tf.summary.scalar would need TensorBoard installed on the training machine.
        self._writer = self._writer or tf.summary.create_file_writer(self._folder)
        values = [{"tag": tag, "simple_value": value} for tag, value in scalars.items()]
        with self._writer.as_default():
            summary = tf.compat.v1.Summary(value=values).SerializeToString()
            tf.summary.experimental.write_raw_pb(summary, step=epoch)
        self._writer.flush()


def curves_picture(runs: Mapping[str, History]) -> bytes:
    """Returns a PNG of the runs, by name. Of several, each has a colour of its own."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 8), layout="constrained")
    scores, errors, rates = figure.subplots(3, sharex=True)
    keys = score_keys(runs.values())
    for number, (name, history) in enumerate(runs.items()):
        records = {epoch: record for epoch, record in sorted(history.items()) if record.scores}
        colour = f"C{number}" if len(runs) > 1 else None
        for key in score_keys([history]):
            points = {epoch: r.scores[key] for epoch, r in records.items() if key in r.scores}
            axes = errors if "_error" in key else scores
            marker = _MARKERS[keys.index(key) % len(_MARKERS)] if colour else "."
            style = marker + ("--" if colour and key.startswith("train") else "-")
            label = printable(f"{key} of {name}" if name else key).replace("$", r"\$")
            axes.plot(list(points), list(points.values()), style, color=colour, label=label)
        rates.plot(list(records), [r.learning_rate for r in records.values()], ".-", color=colour)
    for axes, label in ((scores, "score"), (errors, "error rate"), (rates, "learning rate")):
        axes.set_ylabel(label)
        axes.grid(alpha=0.3)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize="small")
    rates.set_xlabel("epoch")
    rates.xaxis.get_major_locator().set_params(integer=True)
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()
