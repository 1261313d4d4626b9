"""Epilogues, windows, norms and attention against NumPy. test_sanitized.py runs this file too."""

import math
import os
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sprint_bridge.nn.kernels import reference, rows
from sprint_bridge.nn.kernels.attention import Fillers, attend
from sprint_bridge.nn.kernels.convolution import Slide, convolve, convolve_depthwise, pool_windows
from sprint_bridge.nn.kernels.epilogue import ACTIVATIONS, Epilogue
from sprint_bridge.nn.kernels.matrix import InputNorm, PackedMatrix
from sprint_bridge.nn.kernels.threads import ThreadPool
from tests.nn.kernels.support import PRODUCT_TOLERANCES, noise

WINDOWS = [
    ((1, 1), [Slide(1, 8, before=3)]),
    ((37, 19), [Slide(13, 7, stride=3, before=3)]),
    ((9, 5), [Slide(5, 3, dilation=2)]),
    ((2, 5), [Slide(0, 3)]),
    ((1, 7, 1), [Slide(1, 3, before=1), Slide(7, 3, before=1)]),
    ((11, 9, 33), [Slide(4, 3, stride=3), Slide(5, 2, stride=2, dilation=3, before=1)]),
]


@pytest.fixture
def pool():
    with ThreadPool(3) as threads:
        yield threads


def full_epilogue(*shape, activation="swish"):
    return Epilogue(noise(shape[-1]), activation, 0.5, noise(*shape))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_over_their_whole_range(isa, activation):
    inputs = np.array([[*np.linspace(-12, 12, 101), -1e4, 1e4, 1e30, np.nan]], np.float32)
    epilogue = Epilogue(activation=activation)
    expected = reference.finish(inputs.astype(np.float64), epilogue)
    tolerance = 3e-4 if activation == "rough_gelu" else 1e-6
    assert_allclose(rows.scale(inputs, None, epilogue), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("precision", PRODUCT_TOLERANCES)
def test_products_with_an_epilogue(isa, precision, pool):
    """The last two sizes take several chunks of rows, and several strips of columns."""
    for count, depth, columns in [
        (0, 3, 5),
        (1, 5, 1),
        (8, 70, 67),
        (1301, 300, 3),
        (215, 70, 200),
    ]:
        inputs, weights = noise(count, depth), noise(depth, columns, scale=depth**-0.5)
        matrix, epilogue = PackedMatrix(weights, precision), full_epilogue(count, columns)
        result = matrix.apply(inputs, epilogue, pool)
        expected = reference.finish(inputs @ weights, epilogue)
        assert_allclose(result, expected, atol=PRODUCT_TOLERANCES[precision])
        assert_allclose(result, matrix.apply(inputs, epilogue), atol=1e-6)


@pytest.mark.parametrize(("shape", "slides"), WINDOWS)
def test_convolution_and_pooling(isa, shape, slides, pool):
    image, sizes, counts = noise(*shape), [s.size for s in slides], [s.count for s in slides]
    patches, depth = reference.windows(image, slides, 0.0), math.prod(sizes) * shape[-1]
    filters, epilogue = noise(depth, 21, scale=depth**-0.5), full_epilogue(*counts, 21)
    expected = reference.finish(patches.reshape(*counts, depth) @ filters, epilogue)
    for precision, tolerance in PRODUCT_TOLERANCES.items():
        result = convolve(image, PackedMatrix(filters, precision), slides, epilogue, pool)
        assert_allclose(result, expected, atol=tolerance)

    filters, epilogue = noise(*sizes, shape[-1]), full_epilogue(*counts, shape[-1])
    expected = reference.finish((patches * filters.reshape(-1, shape[-1])).sum(-2), epilogue)
    assert_allclose(convolve_depthwise(image, filters, slides, epilogue, pool), expected, atol=1e-5)

    patches = reference.windows(image, slides, np.nan)
    assert_array_equal(pool_windows(image, "max", slides, pool), np.nanmax(patches, -2))
    assert_allclose(pool_windows(image, "mean", slides, pool), np.nanmean(patches, -2), atol=1e-6)


def test_max_pooling_does_not_hide_nan(isa):
    image = np.array([[1, np.nan, 3], [np.nan, 2, 4]], np.float32)
    assert_array_equal(pool_windows(image, "max", [Slide(1, 2)]), [[np.nan, np.nan, 4]])


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (3, 2, 13), (70, 531)])
def test_norms_and_gating(isa, shape, pool):
    inputs, gain, epilogue = noise(*shape) + 30, noise(shape[-1]), full_epilogue(*shape)
    expected = reference.finish(reference.layer_norm(inputs, 1e-3) * gain, epilogue)
    assert_allclose(rows.layer_norm(inputs, 1e-3, gain, epilogue, pool), expected, atol=1e-4)
    expected = reference.finish(inputs * gain, epilogue)
    assert_allclose(rows.scale(inputs, gain, epilogue, pool), expected, atol=1e-4)
    weights, norm = noise(shape[-1], shape[-1], scale=0.1), InputNorm(1e-3, gain, epilogue.bias)
    expected = (reference.layer_norm(inputs, 1e-3) * gain + norm.bias) @ weights
    assert_allclose(PackedMatrix(weights).apply(inputs, pool=pool, norm=norm), expected, atol=2e-4)
    both = noise(*shape[:-1], 2 * shape[-1])
    content, gate = np.split(both, 2, -1)
    expected = np.tanh(content) * reference.sigmoid(gate)
    assert_allclose(rows.gate(both, "tanh", "sigmoid", pool), expected, atol=1e-6)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    ("frames", "heads", "key_dim", "value_dim", "distances"),
    [
        (1, 1, 1, 1, 1),
        (53, 3, 13, 70, 33),
        (20, 2, 67, 5, 201),
        (50, 2, 16, 16, 0),
        (531, 1, 3, 2, 7),
    ],
)
def test_attention(isa, frames, heads, key_dim, value_dim, distances, is_causal, pool):
    projected = noise(frames, heads, 2 * key_dim + value_dim, scale=2)
    positions = noise(distances, key_dim) if distances else None
    expected = reference.attend(projected, key_dim, positions, is_causal)
    assert_allclose(attend(projected, key_dim, positions, is_causal, pool), expected, atol=5e-5)
    rounded = attend(projected, key_dim, positions, is_causal, pool, may_round=True)
    assert_allclose(rounded, expected, atol=0.02)


@pytest.mark.parametrize(("frames", "count"), [(1, 1), (100, 64), (128, 3), (500, 140)])
def test_a_filler_counts_as_many_equal_frames(isa, frames, count, pool):
    projected, fillers = noise(frames, 2, 13, scale=2), noise(count, 2, 13, scale=2)
    expected = reference.attend(np.vstack([projected, *[fillers] * 3]), 4, None, False)[:frames]
    for may_round, tolerance in ((False, 5e-5), (True, 0.02)):
        found = attend(projected, 4, None, False, pool, may_round, Fillers(fillers, 3))
        assert_allclose(found, expected, atol=tolerance)


@pytest.mark.parametrize("may_round", [False, True])
def test_attention_passes_nan_on(isa, may_round):
    projected = noise(20, 2, 9)
    projected[7, 1, 4] = np.nan
    result = attend(projected, 3, may_round=may_round)
    assert np.isnan(result[:, 1]).all()
    assert np.isfinite(result[:, 0]).all()


def test_the_first_bad_frame_is_found_by_any_thread(isa):
    logits = noise(300, 1001)
    logits[[299, 140, 200], 5] = np.nan
    assert rows.log_softmax_in_place(logits, threads=3) == 140


def test_a_pool_s_threads_end_with_its_block():
    inputs, before = noise(200, 500), set(os.listdir("/proc/self/task"))
    with ThreadPool(4) as pool:
        for _ in range(200):
            assert_array_equal(rows.scale(inputs, None, Epilogue(scale=2), pool), 2 * inputs)
        helpers = set(os.listdir("/proc/self/task")) - before
    assert len(helpers) == 3
    deadline = time.monotonic() + 10  # Linux lists a thread for a moment after it was joined.
    while helpers & set(os.listdir("/proc/self/task")):
        assert time.monotonic() < deadline
