"""The one place that imports TensorFlow and Keras, because both must be set up beforehand."""

import os
from typing import Any, TypeAlias

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import tensorflow as tf

Tensor: TypeAlias = Any

__all__ = ["Tensor", "keras", "tf"]
