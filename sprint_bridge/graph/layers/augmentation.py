"""SpecAugment."""

from dataclasses import dataclass

from typing_extensions import Self

from sprint_bridge.graph.shape import LayerError, Shape
from sprint_bridge.graph.spec import LayerOptions, LayerSpec, layer_class


@layer_class("specaugment")
@dataclass(frozen=True)
class SpecAugment(LayerSpec):
    """Clips, and in training masks stretches of time and of the axis after it.

    Counts and widths are upper limits. Long rows get up to one time mask in 100 frames.
    """

    time_masks: int
    time_width: int
    feature_masks: int
    feature_width: int
    clip: tuple[float, float] | None

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        if x.time_axis != 1:
            raise LayerError(f"it needs time and then features, but gets {x}.")
        clip = options.items("clip")
        if len(clip) not in (0, 2) or not all(isinstance(bound, int | float) for bound in clip):
            raise options.wrong("clip", "a lower and an upper bound")
        return cls(
            options.integer("time_masks", 2, 0),
            options.integer("time_width", 20, 0),
            options.integer("feature_masks", 2, 0),
            options.integer("feature_width", max(x.size(2) // 5, 1), 0),
            (clip[0], clip[1]) if clip else None,
        )

    def output(self, x: Shape) -> Shape:
        return x.with_dim(x.dim)

    def uses_context(self, x: Shape) -> bool:
        return True
