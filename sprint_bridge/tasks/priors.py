"""Class priors, estimated or taken from the checkpoint."""

import os

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.errors import ConfigError
from sprint_bridge.formats.prior import floored, log_normalised, read_log_prior, write_log_prior
from sprint_bridge.kernels.reference import log_softmax
from sprint_bridge.tasks.inputs import Data, new_output
from sprint_bridge.tasks.models import AcousticModel, found_model, output_dim_of
from sprint_bridge.tasks.scored_data import ScoredData, chosen_data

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
    found = found_model(model)
    stored = found.checkpoint.log_prior if found.checkpoint and method == "mean" else None
    if data is None and stored is not None and found.settings.task.name != "compute_priors":
        log_prior = stored
    elif data is None and stored is None and not found.settings.named_set("train"):
        raise ConfigError(f"{found} holds no prior by the method `{method}`. Give --data.")
    else:
        log_prior = _estimate(model, chosen_data(model, data, ["train"]), method)
    log_prior = floored(log_prior, "The prior")
    if path is not None:
        write_log_prior(path, log_prior)
    return log_prior


def model_log_prior(model: AcousticModel) -> Array | None:
    """Returns the prior [C] that the feature scorer would apply, if there is one."""
    found = found_model(model)
    if name := found.settings.scorer.prior_file:
        return read_log_prior(name)
    stored = found.checkpoint.log_prior if found.checkpoint else None
    return None if stored is None else floored(stored, f"The prior in {found}")


def _estimate(model: AcousticModel, data: Data, method: str) -> Array:
    scored = ScoredData(model, data, "Estimating")
    total, frames = np.zeros(output_dim_of(model)), 0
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
        total[-1] += length - len(labels)  # CTC's other frames are blanks.
    return log_normalised(total)
