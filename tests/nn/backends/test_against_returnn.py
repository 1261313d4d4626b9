"""Losses and update rules against what RETURNN computed for the same weights."""

import numpy as np
import pytest

from sprint_bridge.api import Segment
from sprint_bridge.nn.engine.metrics import Metrics
from sprint_bridge.nn.graph.weights import in_our_layout
from tests.reference import cases
from tests.support import (
    learner_of,
    reference_arrays,
    returnn_checkpoint,
)

FEATURES, LABELS = reference_arrays()["features"], reference_arrays()["labels"]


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
