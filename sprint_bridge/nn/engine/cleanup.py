"""Which checkpoints `cleanup_old_models` keeps. Needs no TensorFlow."""

import math
from collections.abc import Collection

from sprint_bridge.nn.config.checkpoints import Cleanup
from sprint_bridge.nn.io.learning_rates import History


def epochs_to_keep(settings: Cleanup, existing: Collection[int], history: History) -> set[int]:
    epochs = sorted(existing)
    keep = set(epochs[-settings.keep_last :]) | {0}
    keep |= _default_pattern(max(epochs, default=0)) if settings.keep is None else settings.keep
    scored = {epoch: history[epoch].scores for epoch in epochs if epoch in history}
    for key in {key for scores in scored.values() for key in scores if not key.startswith(":")}:
        values = {e: s[key] for e, s in scored.items() if math.isfinite(s.get(key, math.nan))}
        if len(set(values.values())) > 1:
            keep.update(sorted(values, key=values.__getitem__)[: settings.keep_best])
    return keep & set(epochs)


def _default_pattern(last: int) -> set[int]:
    """Returns RETURNN's choice: every n-th epoch, and those that double, both by run length."""
    stretch = 1 << (last // 240).bit_length()
    stages = ((10, 4, 5), (50, 20, 5), (100, 40, 10), (last, 80 * stretch, 20))
    every, doubling = next((a, b) for up_to, a, b in stages if last <= up_to)
    return {*range(every, last + 1, every), *(doubling << i for i in range(last.bit_length()))}
