"""Baum-Welch over RASR's automata as a layer, and the running mean that serves it as prior."""

from dataclasses import dataclass

from typing_extensions import Self

from sprint_bridge.graph.initializers import parse_initializer
from sprint_bridge.graph.shape import Shape
from sprint_bridge.graph.spec import LayerOptions, LayerSpec, Parameter, layer_class


@layer_class("fast_bw")
@dataclass(frozen=True)
class FastBw(LayerSpec):
    """The occupancy of each class in the automaton of the segment's transcript."""

    harmless = ("sprint_opts",)  # The engine reads them.

    takes_probabilities: bool
    am_scale: float
    tdp_scale: float

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        x.require_sequence()
        options.choice("align_target", ("sprint",), "sprint")
        return cls(
            options.choice("input_type", ("log_prob", "prob"), "log_prob") == "prob",
            options.number("am_scale", 1.0),
            options.number("tdp_scale", 1.0),
        )

    def output(self, x: Shape) -> Shape:
        return x.with_dim(x.dim)

    def uses_context(self, x: Shape) -> bool:
        return True


@layer_class("accumulate_mean")
@dataclass(frozen=True)
class AccumulateMean(LayerSpec):
    """The stored mean of its input, which each batch in training moves by `rate`."""

    rate: float
    initial: float

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        x.require_sequence()
        if sorted(x.axes(options.get("axes", "bt"))) != [0, 1]:
            raise options.wrong("axes", "batch and time")
        options.required("exp_average")
        default = 1 / x.dim if options.flag("is_prob_distribution") else 0.0
        return cls(options.number("exp_average", 0), options.number("initial_value", 0) or default)

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        return {"mean": Parameter((x.dim,), parse_initializer(self.initial), is_trained=False)}

    def output(self, x: Shape) -> Shape:
        return Shape((x.dim,))
