"""LSTMs that run as one native operation, against Keras's, which run layer by layer."""

import numpy as np
import pytest

from sprint_bridge.api import Segment
from sprint_bridge.nn.backends.tensorflow.framework import tf
from sprint_bridge.nn.backends.tensorflow.lstm_stacks import lstm_stacks
from sprint_bridge.nn.data.batching import collate
from tests.reference.cases import from_, linear, of
from tests.support import gradients_of, learner_of, traced_gradients

RANDOM = np.random.default_rng(0)
ROWS = [
    Segment(str(n), RANDOM.normal(size=(n, 6)), {"classes": RANDOM.integers(0, 5, n)})
    for n in (3, 50, 20)
]
DROPOUT, ELEMENTWISE = {"dropout": 0.3}, {"dropout": 0.3, "dropout_noise_shape": {"*": None}}


def blstm(changes):
    """Two groups, `a` and `b` below `c` and `d`, with some options or layers changed."""
    network = {
        "a": of("rec", n_out=13),
        "b": of("rec", n_out=13, direction=-1),
        "c": of("rec", n_out=20, L2=0.1, **from_("a", "b")),
        "d": of("rec", n_out=20, direction=-1, **from_("a", "b")),
        "output": of("softmax", loss="ce", **from_("c", "d")),
    }
    return network | {name: network.get(name, {}) | options for name, options in changes.items()}


def each(names, options):
    return dict.fromkeys(names, options)


# The changes, and the stacks that they leave; a slash separates groups.
CASES = {
    "plain": ({}, "ab/cd"),
    "dropout": (each([*"abcd", "output"], DROPOUT), "ab/cd"),
    "swapped": (each("cd", from_("b", "a")) | {"output": from_("d", "c")}, "ab/cd"),
    "trained front": ({"front": linear()} | each("ab", from_("front")), "ab/cd"),
    "shared weights": ({"d": {"reuse_params": "c"}}, "ab/cd"),
    "normalised top": ({"c": {"batch_norm": True}}, "ab/cd"),
    "top read twice": ({"side": of("softmax", loss="ce", **from_("d"))}, "ab/cd"),
    "normalised below": ({"a": {"batch_norm": True}}, "ab cd"),
    "loss below": ({"a": {"loss": "as_is"}}, "ab cd"),
    "read below": ({"side": of("softmax", loss="ce", **from_("b"))}, "ab cd"),
    "elementwise dropout": (each("cd", ELEMENTWISE), "ab cd"),
    "frozen below": (each("ab", {"trainable": False}), "ab cd"),
    "frozen above": (each("cd", {"trainable": False}), "ab cd"),
    "unequal dropout": ({"c": DROPOUT}, "ab c d"),
    "unequal sizes": ({"a": {"n_out": 7}}, "a b cd"),
    "separate directions": ({"c": from_("a"), "d": from_("b")}, "ab c d"),
}


def operations(learner):
    """Counts the calls of the kernels that the weights' gradients depend on."""
    arrays = collate([learner.prepare(row) for row in ROWS], learner.layout)
    traced = traced_gradients(learner, arrays)
    needed = tf.compat.v1.graph_util.extract_sub_graph(
        traced.graph.as_graph_def(), [output.op.inputs[0].op.name for output in traced.outputs]
    )
    return sum(node.op == "PyFuncStateless" for node in needed.node)


@pytest.mark.parametrize("case", CASES)
def test_native_gradients_equal_kerass(case):
    changes, stacks = CASES[case]
    native, keras = (learner_of({"lstm": k}, network=blstm(changes)) for k in ("native", "keras"))
    found = [
        "/".join("".join(sorted(node.name for node in group)) for group in stack)
        for stack in lstm_stacks(native.network.graph, native.network.nodes)
    ]
    assert sorted(found) == stacks.split()
    arrays = collate([native.prepare(row) for row in ROWS], native.layout)
    for ours, theirs in zip(gradients_of(native, arrays), gradients_of(keras, arrays), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5)


@pytest.mark.parametrize(
    ("case", "calls"), [("plain", 2), ("trained front", 3), ("frozen below", 3)]
)
def test_no_gradient_is_computed_that_no_weight_needs(case, calls):
    assert operations(learner_of(network=blstm(CASES[case][0]))) == calls
