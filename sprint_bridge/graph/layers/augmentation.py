"""SpecAugment."""

from typing_extensions import Self

from sprint_bridge.graph.shape import LayerError, Shape
from sprint_bridge.graph.spec import Count, LayerOptions, LayerSpec, layer_class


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
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        if x.time_axis != 1:
            raise LayerError(f"it needs time and then features, but gets {x}.")
        clip = options.items("clip")
        if len(clip) not in (0, 2) or not all(isinstance(bound, int | float) for bound in clip):
            raise options.wrong("clip", "a lower and an upper bound")
        width = options.integer("feature_width", max(x.size(2) // 5, 1), 0)
        return options.fill(cls, clip=tuple(clip) or None, feature_width=width)
