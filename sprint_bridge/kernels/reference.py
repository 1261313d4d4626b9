"""NumPy twins of the kernels: the fallback where there is one, and the measure in tests."""

import numpy as np

from sprint_bridge.arrays import Array


def sigmoid(values: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * values))


def log_softmax(logits: Array) -> Array:
    """Normalises the last axis."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def lstm(inputs: Array, kernel: Array, recurrent: Array, bias: Array, reverse: bool) -> Array:
    """Maps one segment [T, D] to [T, H], in float64."""
    projected = inputs.astype(np.float64) @ kernel + bias
    hidden = np.zeros((len(inputs), len(recurrent)))
    state, cell = np.zeros((2, len(recurrent)))
    for frame in range(len(inputs))[:: -1 if reverse else 1]:
        i, f, g, o = np.split(projected[frame] + state @ recurrent, 4)
        cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
        state = hidden[frame] = sigmoid(o) * np.tanh(cell)
    return hidden


def full_sum(edges: Array, costs: Array, scores: Array) -> tuple[float, Array]:
    """See `kernels.full_sum`."""
    (origins, ends, labels), frames = edges, len(scores)
    forward = np.full((frames + 1, edges[:2].max() + 1), -np.inf)
    forward[0, 0] = 0
    for t in range(frames):
        np.logaddexp.at(forward[t + 1], ends, forward[t, origins] + scores[t, labels] - costs)
    total = forward[-1, -1]
    occupancies = np.zeros(scores.shape, np.float32)
    later = np.full(forward.shape[1], -np.inf)
    later[-1] = 0
    for t in reversed(range(frames if np.isfinite(total) else 0)):
        rest = later[ends] + scores[t, labels] - costs
        np.add.at(occupancies[t], labels, np.exp(forward[t, origins] + rest - total))
        later = np.full_like(later, -np.inf)
        np.logaddexp.at(later, origins, rest)
    return float(-total), occupancies
