"""CTC finds a word by a few early frames, and the monophone model says how long it lasts."""

import numpy as np
import pytest

from sprint_bridge.nn.data.transcript_graph import Place
from sprint_bridge.speech.search.boundaries import CTC_MARGINS, Refiner
from sprint_bridge.speech.search.tolerant_alignment import Stretch


@pytest.mark.parametrize("held", [10, 120])
def test_a_word_lasts_as_long_as_its_last_phone_is_held(held):
    classes = np.repeat([0, 1, 2, 3, 0, 4, 5, 6, 0], [20, 4, held, 4, 100, 4, 4, 4, 20])
    refiner = Refiner([[(1, 2, 3)], [(4, 5, 6)]], 0, CTC_MARGINS)
    refiner.add(30.0 * (np.arange(7) != classes[:, None]), np.zeros(len(classes)))
    found = [Stretch(Place(n, 0, 0), at, at + 2, {}, 0) for n, at in enumerate([22, 130 + held])]
    times = [(word.start, word.end) for word in refiner.refined(found)]
    np.testing.assert_allclose(times, [(20, 28 + held), (128 + held, 140 + held)], atol=2)
