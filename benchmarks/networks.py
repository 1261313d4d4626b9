"""The BLSTM that the speed benchmarks use, as a config and as an ONNX model."""

from pathlib import Path
from typing import Any

import numpy as np


def blstm_config(levels: int, units: int, inputs: int, classes: int) -> dict[str, Any]:
    network: dict[str, Any] = {}
    sources = ["data"]
    for level in range(levels):
        for name, direction in ((f"fw{level}", 1), (f"bw{level}", -1)):
            network[name] = {
                "class": "rec",
                "n_out": units,
                "direction": direction,
                "from": sources,
            }
        sources = [f"fw{level}", f"bw{level}"]
    network["output"] = {"class": "softmax", "loss": "ce", "from": sources}
    return {"network": network, "num_inputs": inputs, "num_outputs": classes}


def write_onnx_blstm(path: Path, levels: int, units: int, inputs: int, classes: int) -> None:
    """Uses ONNX Runtime's best case: one bidirectional operator a level, time-major throughout."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    random, constants, nodes = np.random.default_rng(0), [], []

    def weights(name: str, *shape: int) -> str:
        values = random.uniform(-0.045, 0.045, shape).astype(np.float32)
        constants.append(numpy_helper.from_array(values, name))
        return name

    constants.append(numpy_helper.from_array(np.array([-1, 1, 2 * units]), "shape"))
    below, dim = "data", inputs
    for n in range(levels):
        given = [weights(f"W{n}", 2, 4 * units, dim), weights(f"R{n}", 2, 4 * units, units)]
        given = [below, *given, weights(f"B{n}", 2, 8 * units)]
        nodes += [
            helper.make_node(
                "LSTM", given, [f"y{n}"], hidden_size=units, direction="bidirectional"
            ),
            helper.make_node("Reshape", [f"y{n}", "shape"], [f"h{n}"]),
        ]
        below, dim = f"h{n}", 2 * units
    nodes += [
        helper.make_node("MatMul", [below, weights("W", dim, classes)], ["product"]),
        helper.make_node("Add", ["product", weights("b", classes)], ["logits"]),
        helper.make_node("LogSoftmax", ["logits"], ["classes"]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["T", 1, size])]
        for name, size in (("data", inputs), ("classes", classes))
    ]
    graph = helper.make_graph(nodes, "blstm", *ends, constants)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path
    )
