"""A graph in TensorFlow: layers, losses, devices and export."""
