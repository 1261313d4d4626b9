"""The label scorer's costs, chunk by chunk. These need no RASR."""

import itertools

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.nn.data.frame_rate import at_input_rate
from sprint_bridge.nn.frontends.log_mel import LogMel
from sprint_bridge.rasr.plugin.chunked_costs import ChunkedCosts, Chunking
from sprint_bridge.util.errors import BridgeError

FEATURES = np.random.default_rng(0).normal(size=(101, 40)).astype(np.float32)


def model_of(blank=None, pool=3, **options):
    """It sees two frames on either side, and then subsamples."""
    network = {
        "near": {"class": "conv", "filter_size": (5,), "padding": "same", "n_out": 6},
        "slow": {"class": "pool", "mode": "avg", "pool_size": (pool,), "padding": "valid"},
        "output": {"class": "softmax", "loss": "ce", "from": "slow"},
    }
    network["slow"]["from"] = "near"
    config = {"network": network, "num_inputs": 40, "num_outputs": 4, "blank": blank}
    config |= {"allow_random_model_init": True, "front_end": LogMel(8000).describe()}
    return api.AcousticModel(config, options=options)


def fed(costs, pieces):
    """Returns all rows, and how many there were after each piece."""
    rows, counts = [], []
    costs.reset()
    for piece in [*pieces, None]:
        costs.end() if piece is None else costs.add(piece)
        while (row := costs.at(len(rows))) is not None:
            rows.append(row)
        counts.append(len(rows))
    return np.array(rows), counts


@pytest.mark.parametrize(("blank", "pool"), [(None, 1), (None, 3), (0, 1), (0, 3)])
@pytest.mark.parametrize("size", [1, 7, 99])
def test_enough_context_gives_the_scores_of_the_whole_segment(blank, pool, size):
    model, features = model_of(blank, pool), FEATURES[:99]
    expected = -model.log_posteriors(features)
    if blank is None:
        expected = at_input_rate(expected, len(features))
    costs = ChunkedCosts(model, Chunking(11, 2, 2 + pool))
    for _ in range(2):
        rows, _ = fed(costs, np.split(features, range(size, len(features), size)))
        np.testing.assert_allclose(rows, expected, atol=1e-5)


def test_a_chunk_waits_for_its_right_context_and_no_longer():
    costs = ChunkedCosts(model_of(pool=1), Chunking(10, 0, 4))
    rows, counts = fed(costs, np.split(FEATURES, [13, 14, 23, 50]))
    assert counts == [0, 10, 10, 40, 90, 101]
    assert not np.allclose(rows[10], -model_of(pool=1).log_posteriors(FEATURES)[10], atol=1e-3)


def test_a_segment_that_has_ended_is_scored_as_a_whole():
    model = model_of(blank=0)
    costs = ChunkedCosts(model, Chunking(3, 0, 0))
    buffer = FEATURES.copy()
    costs.add(buffer)
    buffer[:] = 0
    costs.end()
    rows = list(itertools.takewhile(lambda r: r is not None, map(costs.at, itertools.count())))
    np.testing.assert_allclose(rows, -model.log_posteriors(FEATURES), atol=1e-5)


def test_samples_may_come_in_pieces_of_any_size():
    model = model_of(blank=0, rasr_input="samples")
    samples = np.random.default_rng(0).integers(-9000, 9000, (8000, 1)).astype(np.float32)
    expected = -model.log_posteriors(LogMel(8000).features(samples[:, 0] / 32768))
    costs = ChunkedCosts(model, Chunking())
    for pieces in (np.split(samples, [1, 79, 3001]), [samples.reshape(-1, 80)]):
        np.testing.assert_allclose(fed(costs, pieces)[0], expected, atol=1e-4)
    assert len(fed(costs, [samples[:90]])[0]) == len(fed(costs, [])[0]) == 0


@pytest.mark.parametrize(
    ("options", "inputs", "message"),
    [
        ({}, FEATURES[:, :39], "39"),
        ({}, FEATURES * np.inf, "inf"),
        ({"rasr_input": "samples"}, np.full((800, 1), 0.5), "range of 16 bits"),
        ({"rasr_input": "samples"}, np.ones((800, 2)), "one track of samples at 8000 Hz"),
    ],
)
def test_wrong_input_is_named(options, inputs, message):
    with pytest.raises(BridgeError, match=message):
        fed(ChunkedCosts(model_of(**options), Chunking()), [inputs])
