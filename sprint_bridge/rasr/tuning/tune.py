"""Tunes the scales of a user's RASR config, with one run of the network."""

import functools
import io
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sprint_bridge.nn.config.runtime import cpu_threads
from sprint_bridge.rasr.tuning.recognition_config import RecognitionConfig
from sprint_bridge.rasr.tuning.stored_scores import StoredScores
from sprint_bridge.speech.evaluation.tuning import Tuning, descend, grid
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import ensure_logging
from sprint_bridge.util.outputs import new_picture


def tune(
    config: str | os.PathLike[str],
    *,
    settings: Mapping[str, str] | None = None,
    lm_scales: Sequence[float] | None = None,
    prior_scales: Sequence[float] | None = None,
    transition_scales: Sequence[float] | None = None,
    jobs: int | None = None,
    plot: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> Tuning:
    """Returns the word errors at each setting that was tried. The config stays as it is.

    Without lists of scales it searches from the config's, one scale at a time. With any, it
    tries all their combinations, and the other scales keep the config's values.

    Args:
        config: for speech-recognizer or flf-tool, with paths that hold in the working folder.
        settings: what RASR would get as `--KEY=VALUE`, such as {"*.CORPUS": "dev.xml"}.
    """
    ensure_logging()
    plot_path = None if plot is None else new_picture(plot, force)
    given = {"lm": lm_scales, "prior": prior_scales, "transition": transition_scales}
    lists = {name: values for name, values in given.items() if values}
    with tempfile.TemporaryDirectory(prefix="sprint-bridge-tune-") as scratch:
        stored = StoredScores(RecognitionConfig(Path(config), settings or {}), Path(scratch))
        start = stored.scales
        if absent := lists.keys() - start.keys():
            raise ConfigError(f"{config} has no {min(absent)} scale. Leave its list out.")
        stored.store()
        count = functools.partial(stored.count_errors, at_once=jobs or cpu_threads())
        if lists:
            tuning = grid(count, {name: lists.get(name, [value]) for name, value in start.items()})
        else:
            tuning = descend(count, start)
    if plot_path:
        write_file(plot_path, _picture(tuning))
    return replace(tuning, keys=stored.keys)


def _picture(tuning: Tuning) -> bytes:
    """Draws, for each scale, all trials and the lowest error rate at each of its values."""
    from matplotlib.figure import Figure

    best = tuning.best
    figure = Figure(figsize=(3.5 * len(best.scales), 3.5), layout="constrained")
    panels = figure.subplots(1, len(best.scales), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, best.scales, strict=True):
        points = sorted((trial.scales[name], 100 * trial.counts.rate) for trial in tuning.trials)
        lowest = dict(reversed(points))
        axes.scatter(*zip(*points, strict=True), color="lightgrey")
        axes.plot(list(lowest), list(lowest.values()), marker="o")
        axes.set(xlabel=f"{name} scale", title=f"best: {best.scales[name]:g}")
    panels[0].set(ylabel="word error rate in %")
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()
