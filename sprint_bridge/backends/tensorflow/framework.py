"""The one place that imports TensorFlow and Keras, because both must be set up beforehand."""

import os
from typing import Any, TypeAlias

from sprint_bridge.backends.tensorflow.importing import matching_the_host, without_notices

# Its C++ log reports a missing GPU as an error. Real failures arrive as exceptions.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["KERAS_BACKEND"] = "tensorflow"

with matching_the_host(), without_notices():
    import keras
    import tensorflow as tf
    from tensorflow.python.distribute.cluster_resolver.slurm_cluster_resolver import expand_hostlist

Tensor: TypeAlias = Any

__all__ = ["Tensor", "expand_hostlist", "keras", "tf"]
