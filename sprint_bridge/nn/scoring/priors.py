"""Estimates the prior of the classes."""

import numpy as np

from sprint_bridge.nn.data.dataset import Dataset
from sprint_bridge.nn.io.prior import log_normalised
from sprint_bridge.nn.kernels.reference import log_softmax
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.nn.scoring.scored_data import ScoredData
from sprint_bridge.util.arrays import Array

METHODS = ("mean", "log-mean", "counts")


def estimated_prior(model: AcousticModel, data: Dataset, method: str) -> Array:
    """Returns log priors [C] by one of `METHODS`."""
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
