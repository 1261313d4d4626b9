"""Layer norm and batch norm."""

from typing_extensions import Self

from sprint_bridge.nn.graph.initializers import ONES, ZEROS, Initializer
from sprint_bridge.nn.graph.shape import Shape
from sprint_bridge.nn.graph.spec import Epsilon, LayerOptions, LayerSpec, Parameter, layer_class

_MODERN_BATCH_NORM_FROM_VERSION = 12


@layer_class("layer_norm")
class LayerNorm(LayerSpec):
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, over the feature axis."""

    epsilon: Epsilon = 1e-6

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        return {"scale": Parameter((x.dim,), ONES), "bias": Parameter((x.dim,))}


@layer_class("batch_norm")
class BatchNorm(LayerSpec):
    """(x - mean) / sqrt(variance + epsilon) * gamma + beta, with statistics for each feature.

    Training normalises by the batch's statistics, mixed with `stored_share` of the stored ones,
    and moves those by `momentum` towards the batch's: beforehand, unless `delays_update`.
    """

    harmless = ("masked_time", "fused", "fused_bn")

    momentum: float
    epsilon: float
    updates_only_in_training: bool
    delays_update: bool
    stored_share: float
    gamma_init: Initializer | None  # None if there is no such parameter
    beta_init: Initializer | None
    returnn_version: int  # how RETURNN names and shapes the parameters

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        is_modern = options.context.behavior_version >= _MODERN_BATCH_NORM_FROM_VERSION
        if x.axes(options.get("axes", "F")) != [x.rank - 1]:
            raise options.wrong("axes", "the feature axis")
        share = options.number("use_sample", 0.0, 0, 1)
        gamma = options.initializer("gamma_init", ONES)
        beta = options.initializer("beta_init", ZEROS)
        version = options.choice("param_version", ("0", "1", "2"), "2" if is_modern else "0")
        return cls(
            momentum=options.number("momentum", 0.1 if is_modern else 0.99, 0, 1),
            epsilon=options.number("epsilon", 1e-3, 0),
            updates_only_in_training=options.flag("update_sample_only_in_training", is_modern),
            delays_update=options.flag("delay_sample_update", is_modern),
            stored_share=1.0 if options.flag("force_sample") else share,
            gamma_init=gamma if options.flag("use_std", True) else None,
            beta_init=beta if options.flag("use_shift", True) else None,
            returnn_version=int(version),
        )

    @property
    def adapts_to_segment(self) -> bool:
        """By RETURNN's old defaults, the stored statistics move towards a segment's own before it
        is scored. We do that too, but keep no trace, so that no segment changes the next one."""
        return not (self.updates_only_in_training or self.delays_update)

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        trained = {"gamma": self.gamma_init, "beta": self.beta_init}
        return {
            "batch_norm/mean": Parameter((x.dim,), ZEROS, is_trained=False),
            "batch_norm/variance": Parameter((x.dim,), ONES, is_trained=False),
            **{f"batch_norm/{k}": Parameter((x.dim,), init) for k, init in trained.items() if init},
        }
