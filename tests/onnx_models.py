"""Small ONNX models in the forms that exporters write."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser

KERNEL = np.random.default_rng(0).normal(size=(5, 8, 3)).astype(np.float32)
ENDINGS = {
    "logits": "z = Identity(y)",
    "probabilities": "z = Softmax<axis=1>(y)",
    "log_probabilities": "z = LogSoftmax<axis=1>(y)",
    "costs": "l = LogSoftmax<axis=1>(y) z = Neg(l)",
    "sigmoids": "z = Sigmoid(y)",
}


def write_graph(signature, body, path="am.onnx", **constants):
    model = parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> g {signature} {{ {body} }}'
    )
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    onnx.save(model, path)
    return path


def write_onnx(
    kind="logits", layout="btf", stride=1, kernel=KERNEL, bias=None, lengths="", frames="T"
):
    """A convolution [C, D, K] from `x` to `scores`. `lengths` is a type, such as int32[B]."""
    classes, dim, width = kernel.shape
    sizes = {"b": "B", "t": frames, "f": dim}
    inputs = f"float[{','.join(str(sizes[axis]) for axis in layout)}] x"
    sizes |= {"t": "U", "f": classes}
    outputs = f"float[{','.join(str(sizes[axis]) for axis in layout)}] scores"
    body = f"""
        c = Transpose<perm={[layout.index(axis) for axis in "bft"]}>(x)
        y = Conv<strides=[{stride}], pads=[{width // 2},{width // 2}]>(c, w, b)
        {ENDINGS[kind]}
        scores = Transpose<perm={["bft".index(axis) for axis in layout]}>(z)
    """
    constants = {"w": kernel, "b": np.zeros(classes, np.float32) if bias is None else bias}
    if lengths:
        inputs += f", {lengths} n_len"
        outputs += f", {lengths} m"
        body += "more = Add(n_len, rest) m = Div(more, stride)"
        constants |= {"rest": np.array(stride - 1, lengths[:5])}
        constants |= {"stride": np.array(stride, lengths[:5])}
    return write_graph(f"({inputs}) => ({outputs})", body, **constants)


def run_directly(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)[0]
