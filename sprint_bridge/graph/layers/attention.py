"""Self-attention with relative positions, as in the Conformer."""

from dataclasses import dataclass

import numpy as np
from typing_extensions import Self

from sprint_bridge.arrays import Array
from sprint_bridge.graph.initializers import GLOROT, Initializer
from sprint_bridge.graph.shape import Shape
from sprint_bridge.graph.spec import LayerOptions, LayerSpec, Parameter, layer_class


@layer_class("relative_positional_encoding")
@dataclass(frozen=True)
class RelativePositionalEncoding(LayerSpec):
    """A table [2 * clipping + 1, n_out] by distance, in which attention looks frames up."""

    n_out: int
    clipping: int
    is_fixed: bool
    weights_init: Initializer

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        return cls(
            options.size("n_out"),
            options.integer("clipping", 16, 0),
            options.flag("fixed"),
            options.initializer("forward_weights_init", GLOROT),
        )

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
@dataclass(frozen=True)
class SelfAttention(LayerSpec):
    """Scaled dot-product attention. `QKV` holds query, key and value of one head after another.

    `key_shift` names a table that is added to each key, by its distance ahead of the query.
    """

    heads: int
    key_dim: int  # of one head, as is `value_dim`
    value_dim: int
    key_shift: str | None
    dropout: float
    left_only: bool
    weights_init: Initializer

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
        return cls(
            heads,
            keys // heads,
            values // heads,
            key_shift,
            options.number("attention_dropout", 0.0, 0, 0.999),
            options.flag("attention_left_only"),
            options.initializer("forward_weights_init", GLOROT),
        )

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        columns = self.heads * (2 * self.key_dim + self.value_dim)
        return {"QKV": Parameter((x.dim, columns), self.weights_init)}

    def output(self, x: Shape) -> Shape:
        return x.with_dim(self.heads * self.value_dim)

    def uses_context(self, x: Shape) -> bool:
        return True
