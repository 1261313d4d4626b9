"""Hot words, phrases and rejection, on costs that are written by hand."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from sprint_bridge.speech.search.beam import BeamSearch, WordSpan
from sprint_bridge.speech.search.hot_words import hot_word_search
from sprint_bridge.speech.search.network import stored_network
from sprint_bridge.speech.search.phrases import PhraseSearch
from sprint_bridge.speech.search.rejection import CTC_LIMITS, HMM_LIMITS, RejectingSearch, Rejection
from sprint_bridge.speech.search.scales import Beam, Scales
from sprint_bridge.speech.search.term_network import Sounds, TermNetworkBuilder
from tests.speech.search.exhaustive import CLASSES, Task, random_task
from tests.speech.search.test_beam_search import (
    NO_PRUNING,
    costs_of,
    plain_task,
    random_costs,
    said,
)

TERM_COSTS = {("x",): 1.5, ("y", "x"): -0.5}


@dataclass
class TaskWithTerms(Task):
    def language_cost(self, words, scales):
        """A term has its own cost, and the language model starts anew after it."""
        cost, history, rest = 0, ("<s>",), list(words)
        while rest:
            if term := next((t for t in TERM_COSTS if tuple(rest[: len(t)]) == t), None):
                cost += TERM_COSTS[term] + len(term) * scales.word_penalty
                history, rest = (), rest[len(term) :]
                continue
            if (word := rest.pop(0)) == "y":
                return math.inf
            tokens = self.tokens.get(word, (word,))
            cost += scales.word_penalty * bool(tokens)
            for token in tokens:
                history = (*history, token)[-self.order :]
                cost -= scales.lm * math.log(10) * self.log10(history)
        return cost - scales.lm * math.log(10) * self.log10((*history, "</s>")[-self.order :])


def network_of(task):
    task.write()
    return stored_network(Path("lexicon.xml"), Path("lm.arpa"), Path())


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize("is_ctc", [False, True])
def test_an_exhaustive_search_agrees_on_an_extra_network(is_ctc, order):
    with_terms = 0
    for seed in range(8):
        task = random_task(seed, is_ctc, order)
        # The network pays some back-offs early, which a term would then not have needed.
        task.ngrams = {gram: (log10, 0) for gram, (log10, _) in task.ngrams.items()}
        a, b, c = (label for label in range(CLASSES) if label != task.pause)
        added = {"x": [(a,), (b, c)], "y": [(c, a)]}
        network = network_of(task)
        builder = TermNetworkBuilder(Sounds(added, CLASSES, task.pause, is_ctc), beside=network)
        for term, cost in TERM_COSTS.items():
            builder.add_term(term, [cost / len(term)] * len(term))
        search = BeamSearch(network, builder.compiled([task.pause]))
        scales = Scales(lm=[0.2, 1, 3][seed % 3], word_penalty=[0, 1.5, -2][seed // 3])
        costs = random_costs(4, seed)
        expected = TaskWithTerms(**vars(task) | {"words": task.words | added}).solve(costs, scales)
        found = [one for one in search.search(costs, scales, NO_PRUNING, 15) if one.cost < 1000]
        least = sorted(cost for cost in expected.values() if cost < math.inf)[:15]
        assert [one.cost for one in found] == pytest.approx(least, abs=1e-3)
        assert [expected[said(one)] for one in found] == pytest.approx(least, abs=1e-3)
        with_terms += sum("y" in said(one) for one in found)
    assert with_terms


def test_a_known_hot_word_wins_over_its_homophone_and_is_not_its_own_rival():
    task = plain_task()
    task.words["b"] = task.words["a"]
    task.ngrams |= {("a",): (-2, 0), ("b",): (-2.5, 0)}
    network = network_of(task)
    hot = hot_word_search(
        [network], [("b",)], Sounds(task.words, CLASSES, 0, False), 2, states_per_phone=1
    )
    assert said(BeamSearch(network).search(costs_of([1, 2]), Scales(lm=2), NO_PRUNING)[0]) == ("a",)
    found = hot.search(costs_of([1, 2]), Scales(lm=2), NO_PRUNING, n_best=2, max_margin=9)
    assert list(map(said, found)) == [("b",), ("a",)]
    assert found[0].margins == pytest.approx([found[1].cost - found[0].cost])


WORDS = {"turn": "abc", "on": "de", "off": "df", "it": "gh", "stop": "ijk", "now": "lm"}
LABELS = "_abcdefghijklmnopqrstuvwxyz"
PHRASES = ["turn it on", "turn it", "stop", "stop it now"]
BEAM = Beam(60, 500)


def rejection(is_ctc):
    words = {word: [tuple(map(LABELS.index, letters))] for word, letters in WORDS.items()}
    limits = CTC_LIMITS if is_ctc else HMM_LIMITS
    return Rejection(Sounds(words, len(LABELS), 0, is_ctc), np.zeros(len(LABELS)), 0.1, limits)


def heard(labels, sharpness=10):
    """A letter lasts 0.1 s, and a blank 0.8 s of silence."""
    numbers = [LABELS.index(label) for label in labels.replace(" ", "_" * 8)]
    return sharpness * (1 - np.eye(len(LABELS), dtype=np.float32)[numbers])


@pytest.mark.parametrize("sharpness", [4, 40])
@pytest.mark.parametrize("is_ctc", [False, True])
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (" abcghde ", "turn it on"),
        ("abcgh", "turn it"),
        ("abc gh de", "turn it on"),
        ("ijk_ijkghlm", "stop stop it now"),
        ("xyzuvw ijk opqrs abcgh tuvw", "stop turn it"),
        ("", ""),
        ("  ", ""),
        ("xyzuvw", ""),
        ("abc", ""),  # unfinished
        ("ghde", ""),  # without its start
        ("abc_de", ""),  # known words in another order
        ("xyzijkuvw", ""),  # within other speech
        ("ijk_gh", ""),
        ("abc ghxyzw", ""),  # The half that fits does not stay alone.
    ],
)
def test_only_whole_phrases_between_pauses_are_accepted(labels, expected, is_ctc, sharpness):
    search = PhraseSearch([tuple(one.split()) for one in PHRASES], rejection(is_ctc), lm_scale=0.5)
    found = search.search(heard(labels, sharpness), Scales(), BEAM, n_best=4, max_margin=10)
    assert " ".join(said(found[0])) == expected
    assert len(found[0].margins) == len(found[0].words)
    assert len(set(map(said, found))) == len(found)


def test_a_phrase_outlasts_a_wrong_sound_but_no_wrong_word():
    phrase = ("turn", "it", "on", "now", "stop", "it") * 3
    search = PhraseSearch([phrase], rejection(is_ctc=False), lm_scale=0.5)
    labels = "".join(map(WORDS.get, phrase))
    [best] = search.search(heard(labels.replace("j", "z", 1)), Scales(), BEAM)
    assert best.words[:2] == [WordSpan("turn", 0, 3), WordSpan("it", 3, 5)]
    assert said(best) == phrase
    assert not search.search(heard(labels.replace("ijk", "xyz", 1)), Scales(), BEAM)[0].words


def test_a_model_of_commands_keeps_its_word_order_free_and_rejects_the_rest():
    own = rejection(is_ctc=False)
    builder = TermNetworkBuilder(own.sounds)
    for word in WORDS:
        builder.add_term((word,), [1])
    inner = BeamSearch(builder.compiled([0]))
    costs = heard("xyijkzw lmde")
    assert said(inner.search(costs, Scales(), BEAM)[0]) == ("stop", "now", "on")
    assert said(RejectingSearch(inner, own).search(costs, Scales(), BEAM)[0]) == ("now", "on")


def test_the_prior_does_not_turn_a_pause_into_speech():
    log_prior = np.log([0.5] + [0.03] * (len(LABELS) - 2) + [1e-5])
    own = replace(rejection(is_ctc=False), log_prior=log_prior)
    costs = log_prior + heard("xyzw ijk ")
    [best] = PhraseSearch([("stop",)], own, lm_scale=1).search(costs, Scales(prior=1), BEAM)
    assert said(best) == ("stop",)
