"""The one place that imports TensorFlow and Keras, because both must be set up beforehand."""

import os
from typing import Any, TypeAlias

from sprint_bridge.nn.backends.tensorflow.importing import (
    matching_the_host,
    quickly,
    without_notices,
)
from sprint_bridge.util.extras import require_tensorflow

require_tensorflow("This")
# Only errors. cuDNN's reasons are among them, and are missing from the exceptions that follow.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ["KERAS_BACKEND"] = "tensorflow"

with matching_the_host(), without_notices(), quickly():
    import keras
    import tensorflow as tf
    from tensorflow.python.distribute.cluster_resolver.slurm_cluster_resolver import expand_hostlist
    from tensorflow.python.framework.ops import gradient_registry

Tensor: TypeAlias = Any

__all__ = ["Tensor", "expand_hostlist", "gradient_registry", "keras", "tf"]
