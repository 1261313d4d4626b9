"""One spec for each layer class. Importing a module registers its specs."""

from sprint_bridge.graph.layers import (  # noqa: F401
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
