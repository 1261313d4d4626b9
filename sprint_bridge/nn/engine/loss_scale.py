"""Dynamic loss scaling. Needs no TensorFlow."""

import numpy as np

from sprint_bridge.util.arrays import Weights

_FIRST = 256.0
_MIN_SCALE = 2.0**-12
_STEPS_BETWEEN_DOUBLINGS = 2000


class LossScale:
    """The factor that keeps float16 gradients from vanishing. In float32 it stays 1."""

    def __init__(self, dtype: str) -> None:
        self.is_dynamic = dtype == "float16"
        self.value = np.float32(_FIRST if self.is_dynamic else 1)

    def lower(self) -> bool:
        """Answers an overflow. Returns whether the scale could be lowered."""
        if not self.is_dynamic or self.value <= _MIN_SCALE:
            return False
        self.value = np.float32(self.value / 2)
        return True

    def raise_if_due(self, steps: int) -> None:
        if self.is_dynamic and steps % _STEPS_BETWEEN_DOUBLINGS == 0:
            self.value = np.float32(self.value * 2)

    def state(self) -> Weights:
        return {"loss_scale": np.array([self.value])} if self.is_dynamic else {}

    def restore(self, state: Weights) -> None:
        if self.is_dynamic and "loss_scale" in state:
            self.value = np.float32(state["loss_scale"][0])
