"""Margins against an exhaustive search, and the calibration against known probabilities."""

import math

import numpy as np
import pytest

from sprint_bridge.speech.search.confidence import are_right, confidence, fitted_weights
from sprint_bridge.speech.search.scales import Beam, Scales
from tests.speech.search.exhaustive import CLASSES, random_task


@pytest.mark.parametrize("is_ctc", [False, True])
def test_a_margin_is_the_cost_of_a_real_rival_and_mostly_of_the_best_without_the_word(is_ctc):
    exact = []
    for seed in range(25):
        task = random_task(seed, is_ctc, 2)
        costs = np.random.default_rng(seed).uniform(-2, 6, (4, CLASSES)).astype(np.float32)
        solved = task.solve(costs, Scales())
        [best] = task.open().search(costs, Scales(), Beam(math.inf, 10**6), max_margin=50)
        words = tuple(span.word for span in best.words)
        rivals = {said: cost - best.cost for said, cost in solved.items() if said != words}
        for word, margin in zip(words, best.margins, strict=True):
            assert margin >= min([50, *rivals.values()]) - 1e-3
            if words.count(word) == 1:
                without = min([50, *(cost for said, cost in rivals.items() if word not in said)])
                exact.append(margin == pytest.approx(without, abs=1e-3))
    assert len(exact) > 10
    assert np.mean(exact) > 0.7


def test_the_weights_of_a_large_dev_set_are_found():
    random = np.random.default_rng(0)
    evidence = np.column_stack([np.ones(20000), random.normal(size=(20000, 3))])
    weights = [1.5, -1, 0.5, 2]
    right = random.random(20000) < 1 / (1 + np.exp(-evidence @ weights))
    assert fitted_weights(evidence, right) == pytest.approx(weights, abs=0.1)


def test_a_dev_set_without_errors_or_words_gives_finite_confidences():
    evidence = (1.0, 1.0, -0.1, -1.0)
    for count in (0, 30):
        assert 0.9 < confidence(evidence, fitted_weights([evidence] * count, [True] * count)) < 1


def test_inserted_and_replaced_words_are_wrong():
    assert are_right([*"abcdef"], [*"xabyef"]) == [False, True, True, False, True, True]
