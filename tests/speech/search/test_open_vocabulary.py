"""Spelling OOV words, against costs that are summed here for each word sequence."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from sprint_bridge.speech.language.kneser_ney import kneser_ney
from sprint_bridge.speech.language.lexicon import Lexicon
from sprint_bridge.speech.search.beam import BeamSearch
from sprint_bridge.speech.search.hot_words import hot_word_search
from sprint_bridge.speech.search.network import stored_network
from sprint_bridge.speech.search.open_vocabulary import (
    OovSpeller,
    OpenVocabularySearch,
    is_spelt_by_letters,
)
from sprint_bridge.speech.search.scales import Scales, ScaleShift
from sprint_bridge.speech.search.term_network import Sounds
from tests.speech.search.exhaustive import Task
from tests.speech.search.test_beam_search import NO_PRUNING, costs_of, random_costs, said

INVENTORY = ["_", "a", "b", "c#"]
WORDS = {"ac": [(1, 3)], "Abc": [(1, 2, 3)], "bbac": [(2, 2, 1, 3)]}
UNIGRAMS = {("<s>",): (-99, 0), ("</s>",): (-0.5, 0)} | {(word,): (-1, 0) for word in WORDS}
TASK = Task(True, 0, WORDS, {}, 1, UNIGRAMS)


def lexicon_of(words):
    spoken = {word: [tuple(INVENTORY[label] for label in own[0])] for word, own in words.items()}
    return Lexicon(words=spoken, inventory=INVENTORY, special_phonemes={"blank": "_"})


def networks(scales, oov_cost, words=WORDS):
    TASK.write()
    network = stored_network(Path("lexicon.xml"), Path("lm.arpa"), Path())
    speller = OovSpeller(lexicon_of(words))
    return speller, network, speller.network(network, scales, oov_cost)


@dataclass
class TaskWithSpelling(Task):
    """Each possible spelling is a word here. Its name starts with `+`."""

    letters: Task | None = None
    oov_cost: float = 0

    def language_cost(self, words, scales):
        cost = super().language_cost([word for word in words if word[0] != "+"], scales)
        for word in (word for word in words if word[0] == "+"):
            tokens = ("<s>", *word[1:-1], "c#")
            log10 = sum(self.letters.log10(tokens[:end]) for end in range(2, len(tokens) + 1))
            cost += scales.lm * (self.oov_cost - math.log(10) * log10) + scales.word_penalty
        return cost


@pytest.mark.parametrize("seed", range(6))
def test_an_exhaustive_search_agrees(seed):
    scales, oov_cost = Scales(lm=[0.3, 1][seed % 2], word_penalty=[0, 2, -1][seed % 3]), seed - 2
    model = kneser_ney([own[0] for own in lexicon_of(WORDS).words.values()], 5)
    ngrams = {
        tuple(model.tokens[token] for token in tokens): (log10, backoff)
        for rows in model.ngrams
        for tokens, log10, backoff in rows.tolist()
    }
    starts = (start for length in range(4) for start in itertools.product((1, 2), repeat=length))
    spelt = {f"+{''.join(INVENTORY[n] for n in start)}c": [(*start, 3)] for start in starts}
    letters = Task(True, 0, {}, {}, 5, ngrams)
    task = TaskWithSpelling(True, 0, WORDS | spelt, {}, 1, UNIGRAMS, letters, oov_cost)
    costs = random_costs(4, seed)
    expected = {}
    for words, cost in task.solve(costs, scales).items():
        text = tuple("Abc" if word == "+abc" else word.lstrip("+") for word in words)
        expected[text] = min(expected.get(text, math.inf), cost)

    speller, *both = networks(scales, oov_cost)
    found = OpenVocabularySearch(BeamSearch(*both), speller).search(costs, scales, NO_PRUNING, 12)
    assert len(found) > 6
    least = sorted(expected.values())[: len(found)]
    assert [one.cost for one in found] == pytest.approx(least, abs=1e-3)
    assert [expected[said(one)] for one in found] == pytest.approx(least, abs=1e-3)


def test_a_spelt_word_has_times_and_a_margin_beside_known_and_hot_words():
    scales = Scales(lm=0.5)
    speller, *both = networks(scales, 1)
    sounds = Sounds({"Caca": [(3, 1, 3, 1)]}, len(INVENTORY), 0, is_ctc=True)
    hot = hot_word_search(both, [("Caca",)], sounds, scales.lm, states_per_phone=1)
    costs = costs_of([1, 3, 0, 2, 0, 0, 1, 2, 3, 0, 3, 1, 3, 1])
    [found] = OpenVocabularySearch(hot, speller).search(costs, scales, NO_PRUNING, max_margin=9)
    spans = [(span.word, span.start_frame, span.end_frame) for span in found.words]
    assert spans == [("ac", 0, 2), ("babc", 3, 9), ("Caca", 10, 14)]
    assert len(found.margins) == 3
    assert np.all(np.array(found.margins) > 0)


def test_words_are_spelt_in_capitals_if_the_lexicon_is():
    speller = OovSpeller(lexicon_of({word.upper(): own for word, own in WORDS.items()}))
    assert speller.written(["b", "c#"]) == "BC"


def test_only_labels_that_are_letters_can_spell():
    assert is_spelt_by_letters(lexicon_of(WORDS))
    assert not is_spelt_by_letters(lexicon_of({"ack": WORDS["ac"], "Abc": WORDS["Abc"]}))


def test_a_shift_gives_the_tuned_scales_and_follows_an_edit():
    shift = ScaleShift.between(Scales(2, 0.25, -1), Scales(0.5, 0.75, 2))
    assert shift.applied(Scales(2, 0.25, -1)) == Scales(0.5, 0.75, 2)
    assert shift.applied(Scales(4, 0, 1)) == Scales(1, 0.5, 4)
