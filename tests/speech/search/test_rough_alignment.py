"""Finding words with a model that mishears a third of the letters."""

import numpy as np
import pytest

from sprint_bridge.speech.search import rough_alignment
from sprint_bridge.speech.search.rough_alignment import find_words

LETTERS = 20
FRAMES_A_WORD = 20


def heard(words, random):
    """Each word has five letters, and a pause after them. The blank is class 0."""
    costs = np.full((len(words), FRAMES_A_WORD, LETTERS + 1), 12.0)
    costs[..., 0] = 0
    for place, word in enumerate(words):
        for at, letter in enumerate(word):
            costs[place, 3 * at, 0] = 4
            costs[place, 3 * at, letter] = 5
            costs[place, 3 * at, letter if random.random() > 0.33 else random.integers(1, 21)] = 0
    return costs.reshape(-1, LETTERS + 1)


def some_words(count, random):
    return random.integers(1, LETTERS + 1, (count, 5)).tolist()


@pytest.mark.parametrize("band", [32_000, 2_400])
def test_other_speech_and_words_that_were_not_said_are_left_out(band, monkeypatch):
    monkeypatch.setattr(rough_alignment, "_BAND_STATES", band)
    random = np.random.default_rng(0)
    said = some_words(700, random)
    places = [*range(30, 200), *range(330, 500), *[None] * 60, *range(500, 680)]
    written = [some_words(1, random)[0] if place is None else said[place] for place in places]
    written[100] = []  # as a number without a language
    found = find_words(written, [False] * len(written), heard(said, random), 0)
    right = [one for one in found if places[one.word] == one.start // FRAMES_A_WORD]
    assert min(len(right) / len(found), len(right) / (len(places) - 60)) > 0.99
    assert [one.word for one in found if one.follows_gap] == pytest.approx([0, 170, 400], abs=2)


def test_the_transcript_of_other_speech_is_not_found():
    random = np.random.default_rng(1)
    costs = heard(some_words(200, random), random)
    assert len(find_words(some_words(200, random), [True] * 200, costs, 0)) < 20
    assert find_words([[1]], [True], costs[:0], 0) == []
