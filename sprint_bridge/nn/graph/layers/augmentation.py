"""SpecAugment."""

from dataclasses import dataclass

from sprint_bridge.nn.graph.eval_code import EvalCode
from sprint_bridge.nn.graph.shape import LayerError, Shape
from sprint_bridge.nn.graph.spec import Count, LayerOptions, LayerSpec, layer_class


@layer_class("specaugment")
class SpecAugment(LayerSpec):
    """Clips, and in training masks stretches of time and of the axis after it.

    Counts and widths are upper limits. Long rows get up to one time mask in 100 frames.
    """

    mixes_frames = True

    clip: tuple[float, float] | None
    feature_width: int
    feature_masks: Count = 2
    time_width: Count = 20
    time_masks: Count = 2

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> LayerSpec:
        clip = options.items("clip")
        if len(clip) not in (0, 2) or not all(isinstance(bound, int | float) for bound in clip):
            raise options.wrong("clip", "a lower and an upper bound")
        if options.has("function"):
            return ConfigAugment.of(tuple(clip) or None, options, x)
        if x.time_axis != 1:
            raise LayerError(f"it needs time and then features, but gets {x}.")
        width = options.integer("feature_width", max(x.size(2) // 5, 1), 0)
        return options.fill(cls, clip=tuple(clip) or None, feature_width=width)


@dataclass(frozen=True)
class ConfigAugment(LayerSpec):
    """In training a config's own function, and else only the clipping that this does."""

    mixes_frames = True

    clip: tuple[float, float] | None
    code: EvalCode | None  # None in a network that only scores

    @classmethod
    def of(cls, clip: tuple[float, float] | None, options: LayerOptions, x: Shape) -> LayerSpec:
        context = options.context
        if not context.training:
            return cls(clip, None)
        spec = cls(clip, EvalCode.of(options.section("function").values, context.namespace))
        if context.probe(spec, (x,)).shape.sizes != x.sizes:
            raise LayerError("its function must keep the shape in training, as it does outside.")
        return spec
