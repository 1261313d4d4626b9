"""Layers, losses and update rules against what RETURNN computed for the same weights."""

import numpy as np
import pytest

from sprint_bridge.api import Segment
from sprint_bridge.backends.tensorflow.devices import choose
from sprint_bridge.backends.tensorflow.layers import LAYERS
from sprint_bridge.engine.metrics import Metrics
from sprint_bridge.formats.checkpoint import Checkpoint, Position
from sprint_bridge.graph.weights import in_our_layout
from sprint_bridge.scoring.loading import Model
from sprint_bridge.scoring.native import NativeBackend, obstacle
from sprint_bridge.scoring.tensorflow import TensorFlowBackend
from tests.reference import cases
from tests.support import graph_of, learner_of, log_softmax, reference_arrays, settings_of

FEATURES, LABELS = reference_arrays()["features"], reference_arrays()["labels"]


def stored(case, group):
    prefix = f"{case}|{group}|"
    return {
        k.removeprefix(prefix): v for k, v in reference_arrays().items() if k.startswith(prefix)
    }


def returnn_checkpoint(case, group="variables"):
    return Checkpoint(None, stored(case, group), Position(1))


def returnn_model(case):
    settings = settings_of(network=cases.NETWORKS[case])
    return Model(settings, graph_of(settings), returnn_checkpoint(case), None)


def assert_like_returnn(case, backend):
    """All lengths go in one batch, while RETURNN had each alone: padding must change nothing."""
    expected = {int(length): values for length, values in stored(case, "outputs").items()}
    assert {13, 14, 15} <= expected.keys()
    for length, logits in zip(expected, backend.run([FEATURES[:n] for n in expected]), strict=True):
        wanted = np.log(expected[length][:length])
        assert logits.shape == wanted.shape, length
        np.testing.assert_allclose(
            log_softmax(logits), wanted, atol=2e-4, err_msg=f"{length} frames"
        )


@pytest.mark.parametrize("case", cases.NETWORKS)
def test_layers_in_tensorflow(case):
    model = returnn_model(case)
    assert_like_returnn(case, TensorFlowBackend(model, choose(model.settings.device, 0)))


@pytest.mark.parametrize(
    "case", [c for c in cases.NETWORKS if not obstacle(returnn_model(c).graph)]
)
def test_layers_without_tensorflow(case):
    assert_like_returnn(case, NativeBackend(returnn_model(case), "float32", 2))


def test_every_layer_class_is_covered():
    compared = {
        node.kind for case in cases.NETWORKS for node in returnn_model(case).graph.nodes(True)
    }
    # RETURNN has no twin of these, or needs RASR for it; other tests run them.
    assert LAYERS.keys() - compared == {"specaugment", "keras", "config.", "fast_bw"}


@pytest.mark.parametrize("case", cases.UPDATES)
def test_three_updates(case):
    learner = learner_of(**{"network": cases.TRAINED, **cases.UPDATES[case]})
    network = learner.network
    network.assign(in_our_layout(returnn_checkpoint(f"train {case}"), network.graph))
    rows = [
        Segment("a", FEATURES[:9], {"classes": LABELS[:9], "orth": LABELS[:3]}),
        Segment("b", FEATURES[9:], {"classes": LABELS[9:], "orth": LABELS[9:11]}),
    ]
    learner.rate = 0.02
    for _ in range(3):
        learner.train([learner.prepare(row) for row in rows], Metrics())
    expected = in_our_layout(returnn_checkpoint(f"train {case}", "trained"), network.graph)
    assert expected.keys() == network.weights().keys()
    for name, weights in network.weights().items():
        np.testing.assert_allclose(weights, expected[name], atol=2e-5, err_msg=name)
