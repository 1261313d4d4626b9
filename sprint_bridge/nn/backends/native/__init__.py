"""A graph's computation on the native kernels, one segment at a time and without TensorFlow."""
