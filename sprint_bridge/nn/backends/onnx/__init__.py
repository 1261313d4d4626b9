"""A network that was made elsewhere, as an ONNX file that ONNX Runtime runs."""
