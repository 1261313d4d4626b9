"""Every spec through every back end that offers it, against what RETURNN computed."""

from pathlib import Path

import numpy as np
import pytest

from sprint_bridge.nn.backends.native import operation as native
from sprint_bridge.nn.backends.native.network import NativeBackend
from sprint_bridge.nn.backends.tensorflow import export
from sprint_bridge.nn.backends.tensorflow.devices import choose
from sprint_bridge.nn.backends.tensorflow.layers.registry import ARITHMETIC
from sprint_bridge.nn.backends.tensorflow.scope import ComputeOptions
from sprint_bridge.nn.backends.tensorflow.scoring import TensorFlowBackend, loaded_network
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.returnn_weights import to_returnn
from sprint_bridge.nn.graph.spec import LAYER_CLASSES
from sprint_bridge.nn.io.lazy import read_all
from sprint_bridge.nn.scoring.loading import ModelSource
from tests.reference import cases
from tests.support import (
    graph_of,
    log_softmax,
    reference_arrays,
    reference_group,
    returnn_checkpoint,
    settings_of,
)

FEATURES = reference_arrays()["features"]


def returnn_model(case):
    settings = settings_of(network=cases.NETWORKS[case])
    return ModelSource(settings, graph_of(settings), returnn_checkpoint(case), None)


def specs_in(names):
    computations = (Computation(returnn_model(case).graph, False) for case in names)
    return {type(node.spec) for computation in computations for node in computation.nodes}


def assert_like_returnn(case, score):
    """All lengths go in one batch, while RETURNN had each alone: padding must change nothing."""
    expected = {int(length): values for length, values in reference_group(case, "outputs").items()}
    assert {13, 14, 15} <= expected.keys()
    computation = Computation(returnn_model(case).graph, False)
    results = score([{"data": FEATURES[:length]} for length in expected])
    for length, logits in zip(expected, results, strict=True):
        wanted = np.log(expected[length][:length])
        assert logits.shape == wanted.shape, length
        assert computation.output_frames("output", length) == len(wanted)
        np.testing.assert_allclose(
            log_softmax(logits), wanted, atol=2e-4, err_msg=f"{length} frames"
        )


@pytest.mark.parametrize("case", cases.NETWORKS)
def test_in_tensorflow(case):
    model = returnn_model(case)
    backend = TensorFlowBackend(model.graph, model.weights, choose(model.settings.device, 0))
    assert_like_returnn(case, backend.run)


@pytest.mark.parametrize("case", cases.NETWORKS)
def test_without_tensorflow(case):
    model = returnn_model(case)
    backend = NativeBackend(Computation(model.graph, False), model.weights, "float32", 2)
    assert_like_returnn(case, backend.run)


@pytest.mark.parametrize("case", [case for case in cases.NETWORKS if case not in cases.OTHER_UNITS])
def test_exported_to_onnx(case):
    model = returnn_model(case)
    network = loaded_network(model.graph, model.weights, ComputeOptions("onnx"))
    score = export.write_onnx(network, Path("am.onnx"), repeat=False)
    lengths = [network.computation.output_frames("output", n) for n in range(len(FEATURES) + 1)]
    assert_like_returnn(
        case, lambda rows: [score(r["data"])[: lengths[len(r["data"])]] for r in rows]
    )


@pytest.mark.parametrize("case", cases.NETWORKS)
def test_weights_go_back_to_returnns_names_and_layouts(case):
    model, expected = returnn_model(case), reference_group(case, "variables")
    computation = Computation(model.graph, False)
    variables = to_returnn(computation, read_all(model.weights(computation)))
    assert {n: v.shape for n, v in variables.items()} == {n: v.shape for n, v in expected.items()}
    for name, values in expected.items():
        np.testing.assert_allclose(variables[name], values, atol=1e-6, err_msg=name)


def test_every_spec_is_covered():
    compared = {layer["class"] for network in cases.NETWORKS.values() for layer in network.values()}
    assert LAYER_CLASSES.keys() - compared == {
        "specaugment",
        "keras",
        "config.",
        "fast_bw",
        "forward",
        "onnx",
        "position_embedding",
    }
    # RETURNN has no twin of these, or needs RASR for it; other tests run them.
    others = {spec.__name__ for spec in ARITHMETIC.keys() - specs_in(cases.NETWORKS)}
    ours = {"SpecAugment", "ConfigAugment", "KerasLayer", "PositionEmbedding"}
    assert others == ours | {"FreeEval", "FastBw"}
    # The native back end runs an LSTM as part of its group.
    lacking = {spec.__name__ for spec in ARITHMETIC.keys() - native.ARITHMETIC.keys()}
    assert lacking == {"KerasLayer", "FreeEval", "FastBw", "Lstm"}
