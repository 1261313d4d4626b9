"""Class priors, estimated or taken from the checkpoint."""

import os

import numpy as np

from sprint_bridge.nn.data.inputs import Data, new_output
from sprint_bridge.nn.io.prior import floored, log_normalised, write_log_prior
from sprint_bridge.nn.kernels.reference import log_softmax
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.nn.scoring.scored_data import ScoredData, chosen_data
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError

METHODS = ("mean", "log-mean", "counts")


def priors(
    model: AcousticModel,
    data: Data | None = None,
    output: str | os.PathLike[str] | None = None,
    *,
    method: str = "mean",
    force: bool = False,
) -> Array:
    """Returns floored log priors [C], and writes them as text or, for `.xml`, in RASR's form.

    `method` is the mean posterior, the normalised mean of its logarithm, or the alignment's
    counts. Without `data`, the result is the prior that training stored. If there is none, or if
    the config's task is `compute_priors`, it is estimated on the config's `train`.
    """
    path = None if output is None else new_output(output, force)
    if method not in METHODS:
        raise ConfigError(f"The method is {method!r}, but must be one of {', '.join(METHODS)}.")
    stored = None
    if data is None and method == "mean":
        # `prior_file` may well name the file that is about to be written.
        source = model.source
        stored = model.log_prior if source.system else source.stored_log_prior(model.classes)
    if stored is not None and model.settings.task.name != "compute_priors":
        log_prior = stored
    elif data is None and not model.settings.named_set("train"):
        raise ConfigError(
            f"{model} holds no prior for this output by the method `{method}`. Give --data."
        )
    else:
        estimate = _estimate(model, chosen_data(model, data, ["train"]), method)
        log_prior = floored(estimate, "The prior")
    if path is not None:
        write_log_prior(path, log_prior)
    return log_prior


def _estimate(model: AcousticModel, data: Data, method: str) -> Array:
    scored = ScoredData(model, data, "Estimating")
    total = np.zeros(model.classes)
    frames = 0
    if method != "counts":
        for _, values in scored.outputs(as_log=True):
            if method == "mean":
                np.exp(values, out=values)
            total += values.sum(axis=0, dtype=np.float64)
            frames += len(values)
        return log_normalised(total) if method == "mean" else log_softmax(total / frames)
    for length, labels in scored.references():
        total += (
            labels.sum(axis=0) if labels.ndim == 2 else np.bincount(labels, minlength=len(total))
        )
        if model.blank is not None:
            total[model.blank] += length - len(labels)
    return log_normalised(total)
