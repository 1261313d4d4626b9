"""One operation for each spec. Importing a module registers its operations."""

from sprint_bridge.nn.backends.native.layers import (  # noqa: F401
    attention,
    axes,
    combination,
    convolution,
    dense,
    encoders,
    normalisation,
    normalised_lstm,
    products,
    recurrent,
    sample_stack,
)
