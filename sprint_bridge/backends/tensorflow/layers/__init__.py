"""All layer classes. Importing a module registers its layers."""

from sprint_bridge.backends.tensorflow.layers import (  # noqa: F401
    attention,
    augmentation,
    convolution,
    dense,
    expression,
    full_sum,
    normalisation,
    recurrent,
    shape,
    user,
)
from sprint_bridge.backends.tensorflow.layers.registry import LAYERS, apply_layer

__all__ = ["LAYERS", "apply_layer"]
