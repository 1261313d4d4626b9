"""What a network is, without TensorFlow: its layers, their shapes and weights, and its stages."""
