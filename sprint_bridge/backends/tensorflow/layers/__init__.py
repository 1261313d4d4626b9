"""The arithmetic of each layer spec. Importing a module registers its functions."""

from sprint_bridge.backends.tensorflow.layers import (  # noqa: F401
    attention,
    augmentation,
    axes,
    combination,
    convolution,
    cutting,
    dense,
    full_sum,
    normalisation,
    normalised_lstm,
    products,
    recurrent,
    user,
)
from sprint_bridge.backends.tensorflow.layers.registry import ARITHMETIC, apply_layer

__all__ = ["ARITHMETIC", "apply_layer"]
