"""A plugin for `doctor`: it shows what RASR's own interpreter can load."""

import sys
from typing import Any

SUCCESS = "sprint_bridge runs in RASR with Python"
TENSORFLOW = "TensorFlow in RASR:"
WORKS = "works"


def init(**_: Any) -> None:
    import sprint_bridge.rasr.plugin.callbacks  # noqa: F401

    print(SUCCESS, sys.version.split()[0], file=sys.stderr, flush=True)
    print(TENSORFLOW, _try_tensorflow(), file=sys.stderr, flush=True)
    raise RuntimeError("The probe is done.")  # RASR has no corpus to go on with.


def _try_tensorflow() -> str:
    try:
        from sprint_bridge.nn.backends.tensorflow.framework import tf

        tf.ones([2, 2]) @ tf.ones([2, 2])
    except Exception as error:
        return " ".join(str(error).split())
    return WORKS
