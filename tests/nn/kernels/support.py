import functools

import numpy as np

# Relative to the size of a typical result.
TOLERANCES = {"float32": 1e-5, "float16": 4e-3, "int8": 0.2}
PRODUCT_TOLERANCES = TOLERANCES | {"int8_rotated": 0.2}  # LSTMs do not take this one.


@functools.cache  # for all instruction sets
def _drawn(shape, scale):
    return np.random.default_rng(shape).normal(0, scale, shape).astype(np.float32)


def noise(*shape, scale=1.0):
    return _drawn(shape, scale).copy()
