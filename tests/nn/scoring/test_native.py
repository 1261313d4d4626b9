"""What the native back end does beyond single layers: joined steps, functions, and loading."""

import os
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.nn.backends.native.elementwise import FUNCTIONS
from sprint_bridge.nn.backends.native.plan import plan
from sprint_bridge.nn.backends.tensorflow.layers import attention
from sprint_bridge.nn.backends.tensorflow.layers.dense import function_named
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.expression import BARE_FUNCTIONS, TF_FUNCTIONS
from sprint_bridge.nn.graph.spec import ACTIVATIONS
from sprint_bridge.nn.io.checkpoint import Checkpoint, Position, write_checkpoint
from sprint_bridge.util.errors import DataError
from tests.support import graph_of, settings_of

FEATURES = np.random.default_rng(0).normal(size=(23, 6)).astype(np.float32)


def layer(name, *sources, **options):
    return {"class": name, "from": list(sources), **options}


def linear(*sources, **options):
    return layer("linear", *sources, **{"n_out": 6, **options})


def evaluated(code, *sources):
    return layer("eval", *sources, eval=code)


# Each network, and the steps that it must take.
JOINED = {
    "a residual through dropout": (
        {
            "a": linear("data"),
            "b": layer("activation", "a", activation="gelu"),
            "c": layer("dropout", "b", dropout=0.1),
            "d": evaluated("0.5 * source(0)", "c"),
            "output": layer("combine", "data", "d", kind="add"),
        },
        1,
    ),
    "two branches": (
        {
            "a": linear("data", activation="relu"),
            "b": linear("data", batch_norm=True),
            "output": evaluated("source(0) + source(1) * 3", "a", "b"),
        },
        3,
    ),
    "a value that is read again": (
        {
            "a": linear("data"),
            "b": layer("activation", "a", activation="tanh"),
            "c": layer("combine", "b", "a", kind="add"),
            "output": evaluated("2 * source(0) + source(1)", "c", "c"),
        },
        3,
    ),
    "an activation after a factor or a sum": (
        {
            "a": linear("data"),
            "b": evaluated("2 * source(0)", "a"),
            "c": layer("activation", "b", activation="sigmoid"),
            "d": layer("combine", "c", "data", kind="add"),
            "output": layer("activation", "d", activation="swish"),
        },
        3,
    ),
    "sums that are no epilogue": (
        {
            "a": linear("data", activation="elu"),
            "b": layer("combine", "a", "data", kind="add"),
            "c": evaluated("source(0) + 1", "b"),
            "d": evaluated("source(0) * source(1)", "c", "data"),
            "mean": layer("reduce", "data", mode="mean", axes="T"),
            "output": layer("combine", "d", "mean", kind="add"),
        },
        6,
    ),
    "norms before products": (
        {
            "a": layer("layer_norm", "data"),
            "b": linear("a"),
            "c": layer("layer_norm", "b", "data"),
            "d": linear("c"),
            "e": layer("layer_norm", "d"),
            "f": layer("activation", "e", activation="relu"),
            "g": layer("layer_norm", "h"),
            "h": linear("f"),
            "output": linear("g", "data"),
        },
        7,
    ),
    "directions, joined and apart": (
        {
            "fw": layer("rec", "data", n_out=3),
            "bw": layer("rec", "data", n_out=3, direction=-1),
            "both": linear("fw", "bw"),
            "product": layer("combine", "fw", "bw", kind="mul"),
            "output": layer("copy", "both", "product", "bw"),
        },
        6,
    ),
}


def write_model(network, **options):
    """Writes a checkpoint whose every weight is random, the biases too."""
    graph = graph_of(settings_of(network=network, num_inputs=6, **options))
    random, shapes = np.random.default_rng(0), Computation(graph, False).weight_shapes
    weights = {n: random.normal(0, s[0] ** -0.5, s).astype(np.float32) for n, s in shapes.items()}
    weights |= {name: np.abs(array) for name, array in weights.items() if "variance" in name}
    write_checkpoint(Path("am.h5"), Checkpoint(graph.describe(), weights, Position(1)))


def assert_back_ends_agree(lengths):
    ours, theirs = (
        api.AcousticModel("am.h5", options=f"scorer_backend:{name}")
        for name in ("native", "tensorflow")
    )
    for frames in lengths:
        features = FEATURES[:frames].copy()
        np.testing.assert_allclose(ours.outputs(features), theirs.outputs(features), atol=2e-5)
        np.testing.assert_array_equal(features, FEATURES[:frames])
    return ours.scorer.computation


@pytest.mark.parametrize("case", JOINED)
def test_joining_steps_changes_no_result(case):
    network, steps = JOINED[case]
    write_model(network)
    assert len(plan(assert_back_ends_agree([1, 23]))) == steps


def test_context_window_and_segments_too_short_for_a_frame():
    valid = {"filter_size": [4], "padding": "valid", "n_out": 6}
    network = {
        "a": layer("conv", "data", **valid),
        "b": layer("conv", "a", **valid),
        "c": layer("self_attention", "b", n_out=6, total_key_dim=6, num_heads=2),
        "output": layer("rec", "c", n_out=2),
    }
    write_model(network, context_window=4)
    assert_back_ends_agree([2, 4, 23])


@pytest.mark.parametrize("left_only", [False, True])
def test_attention_in_tensorflow_s_tiles(left_only, monkeypatch):
    monkeypatch.setattr(attention, "_PAIRS_A_TILE", 200)
    sizes = {"n_out": 4, "total_key_dim": 6, "num_heads": 2, "attention_left_only": left_only}
    network = {
        "shift": layer("relative_positional_encoding", "data", n_out=3, clipping=4),
        "output": layer("self_attention", "data", key_shift="shift", **sizes),
    }
    write_model(network)
    assert_back_ends_agree([1, 20, 23])


def test_functions_against_tensorflow_s():
    assert FUNCTIONS.keys() >= {*TF_FUNCTIONS, *BARE_FUNCTIONS}
    for name in ACTIVATIONS:
        x = np.abs(FEATURES) if name in ("log", "sqrt", "rsqrt") else 4 * FEATURES
        expected = function_named(name)(x)
        np.testing.assert_allclose(FUNCTIONS[name](x), expected, rtol=1e-5, atol=2e-6, err_msg=name)


@pytest.mark.parametrize(
    ("code", "backend"),
    [
        ("tf.nn.leaky_relu(source(0), alpha=0.1)", "native"),
        ("tf.nn.gelu(source(0), approximate=True)", "TensorFlow"),
    ],
)
def test_an_argument_that_only_tensorflow_takes_sends_the_network_there(code, backend):
    write_model({"output": evaluated(code, "data")})
    model = api.AcousticModel("am.h5")
    assert str(model.scorer.backend).startswith(backend)
    np.testing.assert_allclose(model.outputs(FEATURES + 9), FEATURES + 9, atol=1e-4)


def write_wide_model():
    """Has ten matrices of 1 MB."""
    network = {f"l{n}": linear(f"l{n - 1}" if n else "data", n_out=512) for n in range(11)}
    write_model(network | {"output": layer("softmax", "l10", n_out=3)})


def test_loading_holds_one_matrix_beside_the_packed_ones(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    write_wide_model()
    tracemalloc.start()
    api.AcousticModel("am.h5", options="scorer_precision:int8").outputs(FEATURES)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


def test_a_model_outlives_its_file_but_notices_a_change_in_it():
    write_wide_model()
    used, kept, spoiled = (api.AcousticModel("am.h5") for _ in range(3))
    expected, copied = used.outputs(FEATURES), pickle.loads(pickle.dumps(kept))
    with open("am.h5", "r+b") as file:
        os.remove("am.h5")
        np.testing.assert_array_equal(kept.outputs(FEATURES), expected)
        file.truncate(1000)
    np.testing.assert_array_equal(copied.outputs(FEATURES), expected)
    with pytest.raises(DataError, match=r"am\.h5 changed while it was in use"):
        spoiled.outputs(FEATURES)
