"""The native kernels against NumPy. test_sanitized.py runs this file again on a checked build."""

import functools
import itertools
import os

import numpy as np
import pytest

from sprint_bridge.nn.kernels import library, reference
from sprint_bridge.nn.kernels.epilogue import Epilogue
from sprint_bridge.nn.kernels.full_sum import Automaton, full_sum
from sprint_bridge.nn.kernels.lstm import PackedLstm
from sprint_bridge.nn.kernels.matrix import PackedMatrix
from sprint_bridge.nn.kernels.rows import log_softmax_in_place
from sprint_bridge.nn.kernels.stack import Stack, StackLayer
from tests.nn.kernels.support import PRODUCT_TOLERANCES, TOLERANCES, noise


def test_the_library_was_built():
    assert "portable" in library.supported_instruction_sets()


@pytest.mark.parametrize("precision", PRODUCT_TOLERANCES)
def test_products_of_any_size(isa, precision):
    for count, rows, columns in [
        (1, 1, 1),
        (1, 500, 13),
        (7, 13, 500),
        (13, 1000, 67),
        (70, 64, 128),
        (35, 50, 150),
    ]:
        inputs, weights = noise(count, rows), noise(rows, columns, scale=rows**-0.5)
        bias = noise(columns)
        layouts = (np.ascontiguousarray, np.asfortranarray)
        for of_weights, of_inputs in itertools.product(layouts, repeat=2):
            matrix = PackedMatrix(of_weights(weights), precision)
            result = matrix.apply(of_inputs(inputs), Epilogue(bias))
            np.testing.assert_allclose(
                result, inputs @ weights + bias, atol=PRODUCT_TOLERANCES[precision]
            )


@pytest.mark.parametrize("precision", PRODUCT_TOLERANCES)
@pytest.mark.parametrize("size", [1e-20, 1, 1e30])
def test_products_do_not_overflow_when_all_terms_agree(isa, precision, size):
    inputs = np.full((7, 3000), size, np.float32)
    result = PackedMatrix(np.ones((3000, 2), np.float32) * [1, -1], precision).apply(inputs)
    np.testing.assert_allclose(result, np.tile([3000 * size, -3000 * size], (7, 1)), rtol=0.08)


@pytest.mark.parametrize("precision", PRODUCT_TOLERANCES)
def test_nan_in_weights_or_inputs_reaches_the_result(isa, precision):
    inputs, weights = noise(3, 20), noise(20, 5)
    inputs[1, 7] = weights[3, 2] = np.nan
    result = PackedMatrix(weights, precision).apply(inputs)
    np.testing.assert_array_equal(np.isnan(result), np.isnan(inputs @ weights))


def test_rotating_keeps_a_product_fine_when_a_few_inputs_are_huge(isa):
    inputs = noise(40, 700)
    inputs[:, [3, 500]] *= 60
    weights = noise(700, 130)
    errors = {
        precision: np.linalg.norm(PackedMatrix(weights, precision).apply(inputs) - inputs @ weights)
        for precision in ("int8", "int8_rotated")
    }
    assert errors["int8_rotated"] < min(0.04 * np.linalg.norm(inputs @ weights), errors["int8"])


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("reverse", [False, True])
def test_lstm(isa, precision, reverse):
    for frames, inputs, units in [(1, 3, 13), (600, 5, 13), (3, 40, 500), (2, 13, 1000)]:
        weights = (
            noise(inputs, 4 * units, scale=inputs**-0.5),
            noise(units, 4 * units, scale=0.5 * units**-0.5),
        )
        weights, features = (*weights, noise(4 * units)), noise(frames, inputs)
        lstm = PackedLstm(*weights, reverse, precision)
        expected = reference.lstm(features, *weights, reverse)
        for threads in (1, 2):
            result = lstm.apply(features, threads)
            np.testing.assert_allclose(result, expected, atol=TOLERANCES[precision] / 2)


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("shape", [(61, 200, 100), (127, 170, 131), (0, 3, 5), (5, 2, 1)])
def test_weaving_inputs_into_the_steps_changes_nothing(isa, precision, shape):
    """One thread weaves, and two do not. The sizes leave odd runs, part tiles and part blocks."""
    frames, inputs, units = shape
    weights = noise(inputs, 4 * units, scale=0.1), noise(units, 4 * units, scale=0.05)
    weights, features = (*weights, noise(4 * units)), noise(frames, inputs)
    lstm, wider = PackedLstm(*weights, True, precision), np.full((frames, units + 2), 7, np.float32)
    woven = lstm.apply(features, 1, wider[:, 1:-1])
    np.testing.assert_allclose(woven, lstm.apply(features, 2), atol=1e-5)
    expected = reference.lstm(features, *weights, True)
    np.testing.assert_allclose(woven, expected, atol=TOLERANCES[precision])
    assert (wider[:, [0, -1]] == 7).all()


def test_lstm_saturates_on_very_large_inputs(isa):
    weights, features = (noise(3, 52), noise(13, 52), noise(52)), noise(9, 3, scale=1e30)
    result = PackedLstm(*weights, False, "float32").apply(features)
    np.testing.assert_allclose(result, reference.lstm(features, *weights, False), atol=1e-5)


BOTH = (False, True)


def stack_case(layers, rows, frames):
    """Returns the inputs and weights, and a gradient of the outputs."""
    random = np.random.default_rng(rows)
    shapes = [shape for layer in layers for shape in layer.shapes]
    weights = [random.normal(0, shape[0] ** -0.5, shape).astype(np.float32) for shape in shapes]
    inputs = noise(rows, frames, layers[0].inputs)
    return [inputs, *weights], noise(rows, frames, layers[-1].outputs)


def trained(layers, lengths, given, d_outputs, threads):
    inputs, *weights = given
    stack = Stack(layers, weights, np.array(lengths), inputs.shape[1], threads)
    outputs, tapes = stack.forward(inputs)
    gradients = stack.backward(d_outputs, tapes)
    return outputs, stack.input_gradient(tapes), *gradients


def stacked(layers, lengths, inputs, *weights):
    result = np.zeros((*inputs.shape[:2], layers[-1].outputs))
    for row, length in enumerate(lengths):
        values, rest = inputs[row, :length], iter(weights)
        for layer in layers:
            parts = [reference.lstm(values, *itertools.islice(rest, 3), r) for r in layer.reverse]
            values = np.concatenate(parts, axis=1)
        result[row, :length] = values
    return result


@functools.cache  # for all instruction sets
def finite_differences(layers, lengths, frames):
    """Returns the outputs, and for each input a small step and what it adds to the loss."""
    given, d_outputs = stack_case(layers, len(lengths), frames)
    differences = []
    for index, value in enumerate(given):
        step = 1e-6 * np.random.default_rng(index).normal(size=value.shape)
        up, down = (
            stacked(layers, lengths, *given[:index], value + s, *given[index + 1 :])
            for s in (step, -step)
        )
        differences.append((step, np.sum((up - down) / 2 * d_outputs)))
    return stacked(layers, lengths, *given), differences


@pytest.mark.parametrize(
    ("layers", "lengths", "frames"),
    [
        (
            [StackLayer(7, 19, BOTH), StackLayer(38, 16, (True,)), StackLayer(16, 3, BOTH)],
            [5, 1, 0, 3, 5, 2],
            5,
        ),
        ([StackLayer(1, 1, (False,))], [1], 1),
        ([StackLayer(13, 500, (True,))], [3, 2], 4),  # deep enough for two blocks, in either order
        ([StackLayer(1000, 13, BOTH)], [2], 2),
        ([StackLayer(70, 32, (True, False))], [*range(34)], 33),  # more frames than a block is deep
    ],
)
def test_lstm_gradient_by_finite_differences(isa, layers, lengths, frames):
    given, d_outputs = stack_case(layers, len(lengths), frames)
    outputs, *gradients = trained(layers, lengths, given, d_outputs, threads=2)
    expected, differences = finite_differences(tuple(layers), tuple(lengths), frames)
    np.testing.assert_allclose(outputs, expected, atol=1e-5)
    for gradient, (step, difference) in zip(gradients, differences, strict=True):
        assert np.sum(gradient * step) == pytest.approx(difference, rel=1e-3)


@pytest.mark.parametrize("threads", [2, 7])
def test_threads_and_padding_do_not_change_training(isa, threads):
    layers = [StackLayer(70, 40, BOTH), StackLayer(80, 35, (True,)), StackLayer(35, 70, BOTH)]
    lengths = np.arange(25) * 7 % 20
    given, d_outputs = stack_case(layers, 25, 21)
    expected = trained(layers, lengths, given, d_outputs, threads=1)
    padding = np.arange(21) >= lengths[:, None]
    given[0][padding] = d_outputs[padding] = np.nan
    results = trained(layers, lengths, given, d_outputs, threads)
    for result, alone in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, alone, atol=2e-5)


def test_training_leaves_the_caller_s_cores_alone():
    """Helpers are started away from the caller's core, which may be its only one."""
    layers, cores = [StackLayer(7, 19, BOTH)], os.sched_getaffinity(0)
    given, d_outputs = stack_case(layers, 2, 3)
    try:
        for allowed in (cores, {min(cores)}):
            os.sched_setaffinity(0, allowed)
            outputs, *_ = trained(layers, [3, 2], given, d_outputs, threads=3)
            np.testing.assert_allclose(outputs, stacked(layers, [3, 2], *given), atol=1e-5)
            assert os.sched_getaffinity(0) == allowed
    finally:
        os.sched_setaffinity(0, cores)


def test_a_row_that_is_not_finite_leaves_the_others_alone(isa):
    layers, lengths = [StackLayer(7, 19, BOTH), StackLayer(38, 5, BOTH)], [3, 4, 2]
    given, d_outputs = stack_case(layers, 3, 4)
    given[0][1, 2, 5] = np.nan
    outputs, *_ = trained(layers, lengths, given, d_outputs, threads=2)
    np.testing.assert_allclose(outputs, stacked(layers, lengths, *given), atol=1e-5)


def test_a_batch_without_frames_has_no_gradient(isa):
    layers = [StackLayer(7, 19, BOTH), StackLayer(38, 5, BOTH)]
    given, d_outputs = stack_case(layers, 2, 3)
    results = trained(layers, [0, 0], given, d_outputs, threads=2)
    for result, like in zip(results, [d_outputs, *given], strict=True):
        np.testing.assert_array_equal(result, np.zeros_like(like), strict=True)


def test_a_tape_serves_one_gradient():
    layers = [StackLayer(3, 2, BOTH)]
    (inputs, *weights), d_outputs = stack_case(layers, 1, 2)
    stack = Stack(layers, weights, np.array([2]), 2, threads=1)
    _, tapes = stack.forward(inputs)
    stack.backward(d_outputs, tapes)
    with pytest.raises(ValueError, match="once for each forward pass"):
        stack.backward(d_outputs, tapes)


@pytest.mark.parametrize("classes", [1, 13, 64, 1001])
def test_log_softmax_with_prior(isa, classes):
    logits, prior = noise(5, classes, scale=100), noise(classes)
    expected = prior - reference.log_softmax(logits.astype(np.float64))
    assert log_softmax_in_place(logits, -1.0, prior) is None
    np.testing.assert_allclose(logits, expected, atol=1e-4)
    logits[3, -1] = np.inf
    assert log_softmax_in_place(logits) == 3


@pytest.mark.parametrize("kernels", ["", "none"])
def test_full_sum_against_all_paths(kernels, monkeypatch):
    monkeypatch.setenv(library.ISA_VARIABLE, kernels)
    edges = np.array([(0, 1, 0), (1, 1, 0), (1, 2, 1), (0, 2, 2), (2, 2, 1), (2, 3, 2), (1, 3, 0)])
    costs, scores = noise(7), noise(4, 3)
    total, expected = 0.0, np.zeros((4, 3))
    for path in map(list, itertools.product(range(7), repeat=4)):
        origins, ends, labels = edges[path].T
        if [*origins, 3] == [0, *ends]:
            total += (mass := np.exp(np.sum(scores[range(4), labels] - costs[path])))
            expected[range(4), labels] += mass
    loss, occupancies = full_sum(Automaton(edges.T, costs), scores)
    assert loss == pytest.approx(-np.log(total), rel=1e-5)
    np.testing.assert_allclose(occupancies, expected / total, atol=1e-5)
    loss, occupancies = full_sum(Automaton(edges.T, costs), scores[:1])
    assert (loss, occupancies.any()) == (np.inf, False)


def test_full_sum_does_not_underflow():
    """The only path that ends well is the worst one at every frame."""
    edges = np.array([(0, 1, 0), (1, 1, 0), (0, 2, 1), (2, 2, 1), (2, 3, 1)]).T
    loss, occupancies = full_sum(Automaton(edges, np.zeros(5)), np.tile([0.0, -50.0], (20000, 1)))
    assert loss == pytest.approx(1e6)
    np.testing.assert_allclose(occupancies[:, 1], 1, rtol=1e-5)
