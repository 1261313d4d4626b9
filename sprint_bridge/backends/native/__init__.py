"""A graph on the native kernels, without TensorFlow."""
