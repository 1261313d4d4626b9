"""Names for the array types that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Weights: TypeAlias = dict[str, Array]

# The least probability handed to RASR, which takes its logarithm.
TINY = float(np.finfo(np.float32).tiny)
# A sample of 1 on the scale of 16 bits, which RASR uses too.
FULL_SCALE = 32768
