"""A transcript's graphs and the aligner, against enumeration and against RASR's automata."""

import itertools

import numpy as np
import pytest

from sprint_bridge.nn.data.transcript_graph import PAUSE, Place, transcript_graph
from sprint_bridge.nn.io.state_tying import read_state_tying
from sprint_bridge.nn.kernels.full_sum import Automaton, best_path, full_sum
from sprint_bridge.nn.kernels.reference import log_softmax
from sprint_bridge.speech.language.lexicon import read_lexicon
from sprint_bridge.speech.search.state_tying import monophone_tree, phone_states
from tests.support import SHARED, needs_shared


def random_scores(seed, frames, classes):
    return log_softmax(np.random.default_rng(seed).normal(0, 2, (frames, classes)))


@pytest.mark.parametrize(
    "words", [[], [[(0,)]], [[(0, 0)]], [[(0, 1)], [(1,), (2, 0)]], [[(2,), (1,)], [(2,)], [(2,)]]]
)
def test_ctc_allows_exactly_the_paths_that_collapse_to_the_transcript(words):
    scores = random_scores(1, 6, 4)
    spellings = {sum(choice, ()) for choice in itertools.product(*words)}
    paths = {
        path: scores[np.arange(6), path].sum()
        for path in itertools.product(range(4), repeat=6)
        if tuple(label for label, _ in itertools.groupby(path) if label != 3) in spellings
    }
    automaton = transcript_graph(words, 3, is_ctc=True).automaton
    assert -full_sum(automaton, scores)[0] == pytest.approx(np.logaddexp.reduce([*paths.values()]))
    assert tuple(automaton.edges[2, best_path(automaton, -scores)]) == max(paths, key=paths.get)


def test_the_aligner_names_word_pronunciation_and_position():
    graph = transcript_graph([[(0, 1)], [(2, 3), (1, 2)]], 4, is_ctc=False)
    costs = 9 * (1 - np.eye(5)[[4, 0, 0, 1, 4, 4, 1, 2, 2]])
    first = [Place(0, 0, position) for position in (0, 0, 1)]
    second = [Place(1, 1, position) for position in (0, 1, 1)]
    assert graph.places_on(graph.path(costs)) == [PAUSE, *first, PAUSE, PAUSE, *second]
    assert graph.path(costs[:1]) is None
    assert graph.path(costs[:0]) is None


@needs_shared
def test_real_speech_is_aligned_as_by_rasrs_automata():
    lexicon = read_lexicon(SHARED / "digits/lexicon.xml")
    tree = monophone_tree(lexicon.inventory, lexicon.special_phonemes["silence"])
    tying = read_state_tying(str(SHARED / "digits/state-tying.txt"))
    stored = np.load(SHARED / "sequence/automata.dev.npz")
    expected = np.load(SHARED / "returnn-blstm/expected.npz")
    for number in (1, 2, 3):
        index = stored["names"].tolist().index(f"dev/george/{number}")
        span = slice(*stored["offsets"][index : index + 2])
        theirs = Automaton(stored["edges"][:, span], 0.1 * stored["weights"][span])
        states = [
            [phone_states(phones) for phones in lexicon.words[word]]
            for word in stored["orthographies"][index].split()
        ]
        words = [[[tree.classify(state) for state in one] for one in word] for word in states]
        assert words == [
            [[tying[state.symbol] for state in one] for one in word] for word in states
        ]
        costs = -np.log(expected[f"posteriors_{number}"])
        graph = transcript_graph(words, 57, is_ctc=False)
        places = graph.places_on(graph.path(costs))
        ours = [57 if p == PAUSE else words[p.word][p.pronunciation][p.position] for p in places]
        assert np.mean(ours == theirs.edges[2, best_path(theirs, costs)]) > 0.99
