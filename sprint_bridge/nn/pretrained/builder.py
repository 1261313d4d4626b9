"""The parts that the families share, from PyTorch's modules to our layers."""

from typing import Any

import numpy as np

from sprint_bridge.nn.config.options import Options
from sprint_bridge.nn.graph.rewriting import Layers
from sprint_bridge.nn.io.lazy import LazyArray, LazyWeights
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError, DataError

PREFIX = "encoder/"
TORCH_EPSILON = 1e-5


def activation(config: Options, key: str) -> str:
    return config.choice(key, ("gelu", "relu", "swish", "silu"), "gelu").replace("silu", "swish")


def layer_count(wanted: int | None, available: int, model: str) -> int:
    if wanted is not None and not 1 <= wanted <= available:
        raise ConfigError(f"`levels` is {wanted}, but must be 1 to {available} for {model}.")
    return wanted or available


class NetworkBuilder:
    """Collects a converter's layers, and their weights unread.

    Each method adds a layer `name` that reads the layer `x`, and returns its full name. `module`
    is where the published `tensors` have its weights.
    """

    def __init__(self, tensors: LazyWeights, model: str) -> None:
        self.tensors = tensors
        self.layers: Layers = {}
        self.weights: LazyWeights = {}
        self._model = model

    def tensor(self, name: str, rank: int) -> LazyArray:
        if name not in self.tensors or len(self.tensors[name].shape) != rank:
            raise DataError(
                f"The weights of {self._model} have no {name} with {rank} axes, which its "
                "config.json calls for."
            )
        return self.tensors[name]

    def layer(
        self, name: str, x: str | list[str], kind: str, weights: LazyWeights, /, **options: Any
    ) -> str:
        name = PREFIX + name
        self.layers[name] = {"class": kind, "from": [x] if isinstance(x, str) else x, **options}
        self.weights |= {f"{name}/{key}": array for key, array in weights.items()}
        return name

    def add(self, name: str, x: str, residual: str) -> str:
        return self.layer(name, [x, residual], "combine", {}, kind="add")

    def pad(self, name: str, x: str, before: int, after: int) -> str:
        return self.layer(name, x, "pad", {}, axes="T", padding=[before, after])

    def norm(self, name: str, x: str, module: str, epsilon: float, over_time: bool = False) -> str:
        weights = {
            "scale": self.tensor(f"{module}.weight", 1),
            "bias": self.tensor(f"{module}.bias", 1),
        }
        if over_time:
            return self.layer(name, x, "norm", weights, axes="T", epsilon=epsilon)
        return self.layer(name, x, "layer_norm", weights, epsilon=epsilon)

    def linear(self, name: str, x: str, module: str, activation: str | None = None) -> str:
        matrix = _transposed(self.tensor(f"{module}.weight", 2))
        weights = {"W": matrix, "b": self.tensor(f"{module}.bias", 1)}
        return self.layer(name, x, "linear", weights, n_out=matrix.shape[1], activation=activation)

    def conv(self, name: str, x: str, module: str, with_bias: bool = True, **options: Any) -> str:
        """Adds a convolution without padding."""
        filters = _transposed(self.tensor(f"{module}.weight", 3))
        weights = {"W": filters}
        if with_bias:
            weights["bias"] = self.tensor(f"{module}.bias", 1)
        taps, _, outputs = filters.shape
        options |= {"n_out": outputs, "filter_size": [taps], "with_bias": with_bias}
        return self.layer(name, x, "conv", weights, padding="valid", **options)

    def attention(self, name: str, x: str, module: str, heads: int, max_frames: int) -> str:
        """Adds self-attention and the projection after it."""
        matrices = [_transposed(self.tensor(f"{module}.{part}_proj.weight", 2)) for part in "qkv"]
        width = matrices[0].shape[1]
        # A bias of the keys adds the same to all of a query's energies. Whisper has none.
        zeros = LazyArray((width,), lambda: np.zeros(width, np.float32))
        biases = [self.tensor(f"{module}.q_proj.bias", 1), zeros]
        biases.append(self.tensor(f"{module}.v_proj.bias", 1))
        x = self.layer(
            name,
            x,
            "self_attention",
            {"QKV": _by_head(matrices, heads), "QKV_bias": _by_head(biases, heads)},
            n_out=width,
            total_key_dim=width,
            num_heads=heads,
            with_bias=True,
            max_frames=max_frames,
        )
        return self.linear(f"{name}_output", x, f"{module}.out_proj")


def _transposed(tensor: LazyArray) -> LazyArray:
    """PyTorch has the axes of matrices and filters in the opposite order."""
    return LazyArray(tensor.shape[::-1], lambda: tensor.read().T)


def _by_head(parts: list[LazyArray], heads: int) -> LazyArray:
    """Joins query, key and value [..., N] to [..., 3 N], one head after another."""
    leading = parts[0].shape[:-1]

    def read() -> Array:
        split = [part.read().reshape(*leading, heads, -1) for part in parts]
        return np.concatenate(split, -1).reshape(*leading, -1)

    return LazyArray((*leading, sum(part.shape[-1] for part in parts)), read)
