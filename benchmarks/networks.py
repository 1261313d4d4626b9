"""The networks that the speed benchmarks use, as configs, and the BLSTM as an ONNX model."""

from pathlib import Path
from typing import Any

import numpy as np

INPUTS, CLASSES = 40, 9001
HEADS, CLIPPING, TAPS = 8, 16, 8  # of the Conformer's attention, and its depthwise convolution


def blstm_config(num_layers: int, units: int, inputs: int, classes: int) -> dict[str, Any]:
    network: dict[str, Any] = {}
    sources = ["data"]
    for depth in range(num_layers):
        for name, direction in ((f"fw{depth}", 1), (f"bw{depth}", -1)):
            network[name] = {
                "class": "rec",
                "n_out": units,
                "direction": direction,
                "from": sources,
            }
        sources = [f"fw{depth}", f"bw{depth}"]
    network["output"] = {"class": "softmax", "loss": "ce", "from": sources}
    return {"network": network, "num_inputs": inputs, "num_outputs": classes}


def conformer_config(blocks: int, width: int) -> dict[str, Any]:
    """A hybrid with a VGG front end, whose blocks work at a third of the frame rate."""
    network: dict[str, Any] = {}

    def add(layer: str, source: str | list[str], **options: Any) -> str:
        network[name := f"{layer}{len(network)}"] = {"class": layer, "from": source, **options}
        return name

    def conv(x: str, n_out: int, **options: Any) -> str:
        return add("conv", x, n_out=n_out, padding="same", with_bias=True, **options)

    def feed_forward(trunk: str) -> str:
        x = add("linear", add("layer_norm", trunk), n_out=4 * width, activation="swish")
        x = add("linear", x, n_out=width, dropout=0.1)
        return add("eval", [x, trunk], eval="0.5 * source(0) + source(1)")

    def attention(trunk: str) -> str:
        x = add("layer_norm", trunk)
        shift = add("relative_positional_encoding", x, n_out=width // HEADS, clipping=CLIPPING)
        sizes = {"n_out": width, "total_key_dim": width, "num_heads": HEADS}
        x = add("self_attention", x, key_shift=shift, **sizes)
        return add("combine", [add("linear", x, n_out=width, with_bias=False), trunk], kind="add")

    def convolution(trunk: str) -> str:
        x = add("linear", add("layer_norm", trunk), n_out=2 * width)
        x = conv(add("gating", x, activation="identity"), width, groups=width, filter_size=[TAPS])
        x = add("batch_norm", x, momentum=0.1, update_sample_only_in_training=True)
        x = add("linear", add("activation", x, activation="swish"), n_out=width)
        return add("combine", [x, trunk], kind="add")

    vgg = {"filter_size": [3, 3], "activation": "swish"}
    x = conv(add("split_dims", "data", axis="F", dims=[-1, 1]), 32, **vgg)
    x = add("pool", x, mode="max", pool_size=[1, 2], padding="same")
    x = conv(conv(conv(x, 64, **vgg), 64, **vgg), 32, strides=[3, 1], **vgg)
    x = add("linear", add("merge_dims", x, axes="static"), n_out=width, with_bias=False)
    for _ in range(blocks):
        x = add("layer_norm", feed_forward(convolution(attention(feed_forward(x)))))
    x = add("transposed_conv", x, n_out=width, filter_size=[3], strides=[3], activation="swish")
    network["output"] = {"class": "softmax", "loss": "ce", "from": x}
    return {"network": network, "num_inputs": INPUTS, "num_outputs": CLASSES}


def write_onnx_blstm(path: Path, num_layers: int, units: int, inputs: int, classes: int) -> None:
    """Uses ONNX Runtime's best case: one bidirectional operator per layer, all time-major."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    random, constants, nodes = np.random.default_rng(0), [], []

    def weights(name: str, *shape: int) -> str:
        values = random.uniform(-0.045, 0.045, shape).astype(np.float32)
        constants.append(numpy_helper.from_array(values, name))
        return name

    constants.append(numpy_helper.from_array(np.array([-1, 1, 2 * units]), "shape"))
    below, dim = "data", inputs
    for n in range(num_layers):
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
