"""Layers that treat each frame alone."""

from dataclasses import dataclass

from typing_extensions import Self

from sprint_bridge.nn.graph.initializers import GLOROT, ZEROS, Initializer
from sprint_bridge.nn.graph.shape import LayerError, Shape
from sprint_bridge.nn.graph.spec import (
    ActivationName,
    LayerOptions,
    LayerSpec,
    Parameter,
    Size,
    layer_class,
    option,
)


@dataclass(frozen=True, kw_only=True)
class Affine(LayerSpec):
    """What `linear` and the convolutions share: weights, then a bias and an activation."""

    n_out: Size
    activation: ActivationName = "identity"
    with_bias: bool = True
    weights_init: Initializer = option("forward_weights_init", GLOROT)
    bias_init: Initializer = ZEROS

    def own_parameters(self, name: str, shape: tuple[int, ...], bias: str) -> dict[str, Parameter]:
        own_bias = {bias: Parameter((self.n_out,), self.bias_init)} if self.with_bias else {}
        return {name: Parameter(shape, self.weights_init), **own_bias}


@layer_class("linear", "hidden", "forward", "softmax")
class Linear(Affine):
    """activation(x W + b) on the feature axis. A label selects its row of W."""

    takes_labels = True

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        default = "softmax" if options.context.kind == "softmax" else "identity"
        return options.fill(cls, activation=options.activation(default=default))

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        return self.own_parameters("W", (x.classes or x.dim, self.n_out), "b")

    def output(self, x: Shape) -> Shape:
        return x.with_dim(self.n_out).activated(self.activation)


@layer_class("copy", "dropout")
class Copy(LayerSpec):
    """Its input, which like every layer's has been joined and dropped out."""

    takes_labels = True

    def output(self, x: Shape) -> Shape:
        return x


@layer_class("activation")
class Activation(LayerSpec):
    """One of the activation functions."""

    activation: ActivationName = "identity"

    def output(self, x: Shape) -> Shape:
        return x.activated(self.activation)


@layer_class("gating")
class Gating(LayerSpec):
    """activation(first half of the features) * gate_activation(second half)."""

    activation: ActivationName = "identity"
    gate_activation: ActivationName = "sigmoid"

    def output(self, x: Shape) -> Shape:
        if x.dim % 2:
            raise LayerError(f"its input has the odd dimension {x.dim}, which it cannot halve.")
        return x.with_dim(x.dim // 2)
