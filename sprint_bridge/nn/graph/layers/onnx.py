"""The one layer of an ONNX model's graph."""

from typing import ClassVar

from typing_extensions import override

from sprint_bridge.nn.graph.shape import LayerError, Shape
from sprint_bridge.nn.graph.spec import LayerOptions, LayerSpec, layer_class


@layer_class("onnx")
class Onnx(LayerSpec):
    """Stands for a whole network, of which only the output's shape is known."""

    mixes_frames: ClassVar[bool] = True

    shape: Shape

    @classmethod
    @override
    def read(cls, options: LayerOptions, x: Shape) -> "Onnx":
        if not isinstance(shape := options.get("shape"), Shape):
            raise LayerError("an ONNX file is a whole model, and no layer. Give it as `load`.")
        return cls(shape)

    @override
    def output(self, x: Shape) -> Shape:
        return self.shape
