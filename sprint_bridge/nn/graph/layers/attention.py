"""Self-attention with relative positions, as in the Conformer."""

from typing import Any

import numpy as np
from typing_extensions import Self

from sprint_bridge.nn.graph.initializers import GLOROT, Initializer
from sprint_bridge.nn.graph.layers.encoders import window_frames
from sprint_bridge.nn.graph.shape import Shape
from sprint_bridge.nn.graph.spec import (
    Count,
    DropoutRate,
    LayerOptions,
    LayerSpec,
    Parameter,
    Size,
    layer_class,
    option,
)
from sprint_bridge.util.arrays import Array


@layer_class("relative_positional_encoding")
class RelativePositionalEncoding(LayerSpec):
    """A table [2 * clipping + 1, n_out] by distance, in which attention looks frames up."""

    n_out: Size
    clipping: Count = 16
    is_fixed: bool = option("fixed", False)
    weights_init: Initializer = option("forward_weights_init", GLOROT)

    @property
    def distances(self) -> int:
        return 2 * self.clipping + 1

    def fixed_table(self) -> Array:
        """Returns the sines and cosines [distances, n_out] that stand in for trained weights."""
        angles = np.arange(self.distances)[:, None] * np.geomspace(1, 1e-4, self.n_out // 2)
        odd = np.zeros((self.distances, self.n_out % 2))
        return np.hstack([np.sin(angles), np.cos(angles), odd])

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        table = Parameter((self.distances, self.n_out), self.weights_init)
        return {} if self.is_fixed else {"encoding_matrix": table}

    def output(self, x: Shape) -> Shape:
        return Shape((self.distances, self.n_out))


@layer_class("self_attention")
class SelfAttention(LayerSpec):
    """Scaled dot-product attention. `QKV` holds query, key and value of one head after another.

    `key_shift` names a table that is added to each key, by its distance ahead of the query.
    Input of more than `max_frames` is cut into equal windows, which do not see each other.
    `fillers` is a number of stored input frames, which stand in for those that a window lacks.
    """

    mixes_frames = True

    heads: int
    key_dim: int  # of one head, as is `value_dim`
    value_dim: int
    key_shift: str | None
    dropout: DropoutRate = option("attention_dropout", 0.0)
    left_only: bool = option("attention_left_only", False)
    with_bias: bool = False
    max_frames: Count = 0
    fillers: Count = 0
    weights_init: Initializer = option("forward_weights_init", GLOROT)

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        x.require_sequence()
        heads, keys, values = map(options.size, ("num_heads", "total_key_dim", "n_out"))
        if keys % heads or values % heads:
            raise options.wrong("num_heads", f"a divisor of {keys} and {values}")
        if key_shift := options.get("key_shift"):
            table = options.context.shapes[key_shift]
            if table.rank != 3 or table.time_axis is not None or table.dim != keys // heads:
                expected = f"a relative_positional_encoding with n_out {keys // heads}"
                raise options.wrong("key_shift", expected)
        sizes = {"heads": heads, "key_dim": keys // heads, "value_dim": values // heads}
        spec = options.fill(cls, key_shift=key_shift, **sizes)
        if spec.fillers and (key_shift or spec.left_only or spec.dropout or not spec.max_frames):
            others = "`key_shift`, `attention_left_only` or `attention_dropout`"
            raise options.wrong("fillers", f"0 without `max_frames`, and with {others}")
        return spec

    def filler_weight(self, frames: Any, library: Any = np) -> Any:
        """Returns how many frames a filler counts as. `library` is NumPy or TensorFlow."""
        lacking = self.max_frames - window_frames(frames, self.max_frames, library)
        return library.maximum(lacking, 1) / self.fillers

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        columns = self.heads * (2 * self.key_dim + self.value_dim)
        bias = {"QKV_bias": Parameter((columns,))} if self.with_bias else {}
        fillers = {"fillers": Parameter((self.fillers, x.dim))} if self.fillers else {}
        return {"QKV": Parameter((x.dim, columns), self.weights_init), **bias, **fillers}

    def output(self, x: Shape) -> Shape:
        return x.with_dim(self.heads * self.value_dim)
