"""Class priors, estimated or taken from the checkpoint."""

import os

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.errors import ConfigError
from sprint_bridge.formats.prior import floored, log_normalised, write_log_prior
from sprint_bridge.kernels.reference import log_softmax
from sprint_bridge.tasks.inputs import Data, all_segments, new_output
from sprint_bridge.tasks.labels import is_ctc, reference_labels
from sprint_bridge.tasks.models import AcousticModel, found_model, scorer_of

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
    counts. Without `data`, the result is the prior that training stored.
    """
    path = None if output is None else new_output(output, force)
    if method not in METHODS:
        raise ConfigError(f"The method is {method!r}, but must be one of {', '.join(METHODS)}.")
    found = found_model(model)
    if data is not None:
        log_prior = _estimate(model, data, method)
    elif found.checkpoint is None or found.checkpoint.log_prior is None or method != "mean":
        raise ConfigError(f"{found} holds no prior by the method `{method}`. Give --data.")
    else:
        log_prior = found.checkpoint.log_prior
    log_prior = floored(log_prior, "The prior")
    if path is not None:
        write_log_prior(path, log_prior)
    return log_prior


def _estimate(model: AcousticModel, data: Data, method: str) -> Array:
    scorer, segments = scorer_of(model), all_segments(data, "Estimating")
    total, frames = np.zeros(scorer.output_dim), 0
    if method != "counts":
        for _, values in scorer.stream(segments, as_log=True):
            total += (np.exp(values) if method == "mean" else values).sum(axis=0, dtype=np.float64)
            frames += len(values)
        return log_normalised(total) if method == "mean" else log_softmax(total / frames)
    for segment in segments:
        given = segment.targets.get("classes")
        length = segment.frames if given is None or is_ctc(scorer) else len(given)
        labels = reference_labels(scorer, segment, length)
        total += (
            labels.sum(axis=0) if labels.ndim == 2 else np.bincount(labels, minlength=len(total))
        )
        total[-1] += length - len(labels)  # CTC's other frames are blanks.
    return log_normalised(total)
