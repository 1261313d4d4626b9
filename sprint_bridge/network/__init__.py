"""Network dictionaries to a checked graph, and that graph to TensorFlow."""
