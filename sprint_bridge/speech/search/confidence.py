"""How likely a recognised word is to be right: a logistic model, fitted on the dev set."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from rapidfuzz.distance import Levenshtein

from sprint_bridge.util.arrays import Array

Evidence: TypeAlias = tuple[float, ...]

# For a system without a dev set: a rough choice, by which all three signs count.
USUAL_WEIGHTS = (0.5, 5.0, 1.0, 0.5)
_L2_WEIGHT = 0.3  # towards those, so that a dev set with few errors gives finite weights
_ITERATIONS = 500


def word_evidence(margin: float, log_posteriors: Array, seconds: float) -> Evidence:
    """Takes by how much, from 0 to 1, the best path without the word loses, and its rows [T, C]."""
    clarity = float(log_posteriors.max(axis=1).mean()) if len(log_posteriors) else 0.0
    return (1.0, margin**0.5, clarity, float(np.log(max(seconds, 0.01))))


def confidence(evidence: Evidence, weights: Sequence[float]) -> float:
    return float(_sigmoid(np.dot(evidence, weights)))


def are_right(reference: Sequence[str], recognised: Sequence[str]) -> list[bool]:
    edits = Levenshtein.editops(reference, recognised)
    wrong = {edit.dest_pos for edit in edits if edit.tag != "delete"}
    return [place not in wrong for place in range(len(recognised))]


def fitted_weights(evidence: Sequence[Evidence], right: Sequence[bool]) -> tuple[float, ...]:
    usual = np.array(USUAL_WEIGHTS)
    x = np.reshape(evidence, (-1, len(usual)))
    # A bound on the curvature makes each step a gain, which the curvature itself does not.
    curvature = x.T @ x / 4 + _L2_WEIGHT * np.eye(len(usual))
    weights = usual.copy()
    for _ in range(_ITERATIONS):
        slope = x.T @ (np.array(right) - _sigmoid(x @ weights)) - _L2_WEIGHT * (weights - usual)
        weights += np.linalg.solve(curvature, slope)
    return tuple(weights.round(3).tolist())


def _sigmoid(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))
