"""Makes an exported network that shortens time give one output for each input frame."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx.helper import make_node
from onnx.numpy_helper import from_array

from sprint_bridge.arrays import Array

# The rule of `at_input_rate`, as (operation, inputs, output).
_STEPS = (
    ("Shape", ["data"], "shape"),
    ("Gather", ["shape", "one"], "frames"),
    ("Shape", ["short_classes"], "short_shape"),
    ("Gather", ["short_shape", "one"], "count"),
    ("Range", ["zero", "frames", "one"], "times"),
    ("Mul", ["times", "count"], "scaled"),
    ("Sub", ["frames", "count"], "surplus"),
    ("Div", ["surplus", "two"], "lead"),
    ("Add", ["scaled", "lead"], "centred"),
    ("Div", ["centred", "frames"], "any_rows"),
    ("Sub", ["count", "one"], "last_row"),
    ("Min", ["any_rows", "last_row"], "rows"),
    ("Identity", ["data_len"], "classes_len"),
)


def repeat_outputs(path: Path) -> Callable[[Array], Array]:
    """Changes the file for batches of one segment, as RASR's are. Returns what scores with it."""
    model = onnx.load(path, format="protobuf")
    graph = model.graph
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [f"short_{n}" if n in ("classes", "classes_len") else n for n in names]
    for number, name in enumerate(("zero", "one", "two")):
        graph.initializer.append(from_array(np.array(number, np.int64), name))
    graph.node.extend(make_node(kind, inputs, [output]) for kind, inputs, output in _STEPS)
    graph.node.append(make_node("Gather", ["short_classes", "rows"], ["classes"], axis=1))
    onnx.save(model, path, format="protobuf")
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])

    def run(features: Array) -> Array:
        inputs = {"data": features[None], "data_len": np.array([len(features)], np.int32)}
        return np.asarray(session.run(["classes"], inputs)[0][0])

    return run
