"""How much the host adds to steps of a fixed duration, which stand in for a GPU's."""

import argparse
import time
from typing import Any
from unittest import mock

import numpy as np

from sprint_bridge import api
from sprint_bridge.nn.engine.objective import Traced

INPUTS = 40
CLASSES = 12001
BATCH_FRAMES = 20000
CONFIG = {
    "network": {
        "lstm": {"class": "rec", "n_out": 2},
        "output": {"class": "softmax", "loss": "ce", "from": "lstm"},
    },
    "num_inputs": INPUTS,
    "num_outputs": CLASSES,
    "batch_size": BATCH_FRAMES,
    "chunking": "50:25",
    "learning_rate": 0.0,
    "num_epochs": 1,
    "log_verbosity": 0,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step-seconds", type=float, default=0.1)
    parser.add_argument("--steps", type=int, default=60)
    given = parser.parse_args()
    random = np.random.default_rng(0)
    real_call = Traced.__call__
    results: list[Any] = []
    gaps: list[float] = []
    ended = 0.0

    def stand_in(traced: Traced, shards: Any, *others: Any) -> Any:
        """Returns the first step's result each time, without Python's lock while it waits."""
        nonlocal ended
        if not results:
            results.append(real_call(traced, shards, *others))
        else:
            gaps.append(time.perf_counter() - ended)
            time.sleep(given.step_seconds)
        ended = time.perf_counter()
        return results[0]

    lengths = random.integers(200, 800, given.steps * BATCH_FRAMES // 1000)
    data = [
        (random.standard_normal((n, INPUTS), np.float32), random.integers(0, CLASSES, n))
        for n in lengths
    ]
    with mock.patch.object(Traced, "__call__", stand_in):
        api.train(CONFIG, data=data)
    gap = float(np.mean(gaps))
    print(
        f"{len(gaps)} steps of {given.step_seconds * 1000:.0f} ms: the host adds "
        f"{gap * 1000:.2f} ms a step, {gap / given.step_seconds:.1%}."
    )


if __name__ == "__main__":
    main()
