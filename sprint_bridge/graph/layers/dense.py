"""Layers that treat each frame alone."""

from dataclasses import dataclass

from typing_extensions import Self

from sprint_bridge.graph.initializers import GLOROT, ZEROS, Initializer
from sprint_bridge.graph.shape import LayerError, Shape
from sprint_bridge.graph.spec import LayerOptions, LayerSpec, Parameter, layer_class


@layer_class("linear", "hidden", "forward", "softmax")
@dataclass(frozen=True)
class Linear(LayerSpec):
    """activation(x W + b) on the feature axis. A label selects its row of W."""

    takes_labels = True

    n_out: int
    activation: str
    with_bias: bool
    weights_init: Initializer
    bias_init: Initializer

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        return cls(
            options.size("n_out"),
            options.activation(
                default="softmax" if options.context.kind == "softmax" else "identity"
            ),
            options.flag("with_bias", True),
            options.initializer("forward_weights_init", GLOROT),
            options.initializer("bias_init", ZEROS),
        )

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        bias = {"b": Parameter((self.n_out,), self.bias_init)} if self.with_bias else {}
        return {"W": Parameter((x.classes or x.dim, self.n_out), self.weights_init), **bias}

    def output(self, x: Shape) -> Shape:
        return x.with_dim(self.n_out).activated(self.activation)


@layer_class("copy", "dropout")
@dataclass(frozen=True)
class Copy(LayerSpec):
    """Its input, which like every layer's has been joined and dropped out."""

    takes_labels = True


@layer_class("activation")
@dataclass(frozen=True)
class Activation(LayerSpec):
    """One of the activation functions."""

    activation: str

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        return cls(options.activation())

    def output(self, x: Shape) -> Shape:
        return x.activated(self.activation)


@layer_class("gating")
@dataclass(frozen=True)
class Gating(LayerSpec):
    """activation(first half of the features) * gate_activation(second half)."""

    activation: str
    gate_activation: str

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        if x.dim % 2:
            raise LayerError(f"its input has the odd dimension {x.dim}, which it cannot halve.")
        return cls(options.activation(), options.activation("gate_activation", "sigmoid"))

    def output(self, x: Shape) -> Shape:
        return x.with_dim(x.dim // 2)
