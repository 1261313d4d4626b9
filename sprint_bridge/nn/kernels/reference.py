"""NumPy twins of the kernels: the fallback where there is one, and the measure in tests."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from sprint_bridge.nn.kernels.convolution import Slide
from sprint_bridge.nn.kernels.epilogue import Epilogue
from sprint_bridge.util.arrays import Array


def sigmoid(values: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * values))


def log_softmax(logits: Array) -> Array:
    """Normalises the last axis."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "swish": lambda x: x * sigmoid(x),
    "gelu": lambda x: x * np.vectorize(math.erfc, [float])(-x / math.sqrt(2)) / 2,
}
ACTIVATIONS["rough_gelu"] = ACTIVATIONS["gelu"]


def finish(values: Array, epilogue: Epilogue) -> Array:
    """See `Epilogue`."""
    if epilogue.bias is not None:
        values = values + epilogue.bias
    values = epilogue.scale * ACTIVATIONS[epilogue.activation](values)
    return values if epilogue.residual is None else values + epilogue.residual


def layer_norm(inputs: Array, epsilon: float) -> Array:
    centred = inputs - inputs.mean(-1, np.float64, keepdims=True)
    return np.asarray(centred / np.sqrt(centred.var(-1, keepdims=True) + epsilon))


def windows(image: Array, slides: Sequence[Slide], padding: float) -> Array:
    """Unfolds [*axes, C] to [*counts, taps, C], of which convolution and pooling are sums."""
    counts = [s.count for s in slides]
    taps = [*np.ndindex(*(s.size for s in slides))]
    result = np.full([*counts, len(taps), image.shape[-1]], padding)
    for position, (index, tap) in itertools.product(np.ndindex(*counts), enumerate(taps)):
        axes = zip(slides, position, tap, strict=True)
        pixel = tuple(p * s.stride - s.before + i * s.dilation for s, p, i in axes)
        if all(0 <= at < length for at, length in zip(pixel, image.shape, strict=False)):
            result[position][index] = image[pixel]
    return result


def attend(projected: Array, key_dim: int, positions: Array | None, is_causal: bool) -> Array:
    """See `kernels.attention`."""
    by_head = projected.astype(np.float64).swapaxes(0, 1)
    queries, keys, values = np.split(by_head, [key_dim, 2 * key_dim], -1)
    frames = np.arange(len(projected))
    ahead = frames - frames[:, None]
    energies = queries @ keys.swapaxes(1, 2)
    if positions is not None:
        distance = np.clip(ahead + len(positions) // 2, 0, len(positions) - 1)
        energies += (queries @ positions.T)[:, frames[:, None], distance]
    if is_causal:
        energies[:, ahead > 0] = -np.inf
    return np.asarray(np.exp(log_softmax(energies / math.sqrt(key_dim))) @ values).swapaxes(0, 1)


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
    origins, ends, labels = edges
    frames = len(scores)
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
