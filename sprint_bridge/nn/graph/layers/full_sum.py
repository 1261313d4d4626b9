"""Baum-Welch over RASR's automata as a layer, and the running mean that serves it as prior."""

from typing_extensions import Self

from sprint_bridge.nn.graph.initializers import parse_initializer
from sprint_bridge.nn.graph.shape import Shape
from sprint_bridge.nn.graph.spec import LayerOptions, LayerSpec, Parameter, layer_class, option


@layer_class("fast_bw")
class FastBw(LayerSpec):
    """The occupancy of each class in the automaton of the segment's transcript."""

    mixes_frames = True
    harmless = ("sprint_opts",)  # The engine reads them.

    takes_probabilities: bool
    am_scale: float = 1.0
    tdp_scale: float = 1.0

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        x.require_sequence()
        options.choice("align_target", ("sprint",), "sprint")
        input_type = options.choice("input_type", ("log_prob", "prob"), "log_prob")
        return options.fill(cls, takes_probabilities=input_type == "prob")


@layer_class("accumulate_mean")
class AccumulateMean(LayerSpec):
    """The stored mean of its input, which each batch in training moves by `rate`."""

    initial: float
    rate: float = option("exp_average")

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        x.require_sequence()
        if sorted(x.axes(options.get("axes", "bt"))) != [0, 1]:
            raise options.wrong("axes", "batch and time")
        default = 1 / x.dim if options.flag("is_prob_distribution") else 0.0
        return options.fill(cls, initial=options.number("initial_value", 0) or default)

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        return {"mean": Parameter((x.dim,), parse_initializer(self.initial), is_trained=False)}

    def output(self, x: Shape) -> Shape:
        return Shape((x.dim,))
