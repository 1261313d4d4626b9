"""The decision tree, on data with a known answer and as RASR reads it."""

import itertools
from pathlib import Path

import numpy as np

from sprint_bridge import api
from sprint_bridge.nn.io.cart import PhoneState, read_cart, write_cart
from sprint_bridge.nn.io.state_tying import read_state_tying
from sprint_bridge.rasr.tools import find_tool
from sprint_bridge.speech.language.lexicon import SILENCE, bliss_lexicon
from sprint_bridge.speech.search.state_tying import (
    grow_tree,
    monophone_tree,
    phone_classes,
    phone_states,
)
from tests.support import needs_rasr, run

SOUNDS = {"m": 0.0, "n": 0.2, "s": 5.0, "z": 5.5, "a": 20.0}
PHONES = [*SOUNDS, "si"]
WORDS = {"".join(phones): [phones] for phones in itertools.product(SOUNDS, repeat=3)}


def grown(mean_of, max_classes, min_frames=1):
    """Each state has ten frames of variance one around `mean_of` it."""
    states = {state: None for (phones,) in WORDS.values() for state in phone_states(phones)}
    sums = {s: 10 * np.array([1, mean_of(s), mean_of(s) ** 2 + 1]) for s in states}
    return grow_tree(monophone_tree(PHONES, "si"), sums, max_classes, min_frames)


def nasalised(state):
    is_touched = (state.phone, state.state) == ("a", 0) and state.left in "mn"
    return SOUNDS[state.phone] - 4 * is_touched


def test_the_first_split_finds_the_class_of_neighbours_that_changes_a_sound():
    tree = grown(nasalised, max_classes=17)
    labels = {left: tree.classify(PhoneState(left, "a", "s", 0)) for left in "mnsz#"}
    assert len(tree.leaves()) == 17
    assert labels["m"] == labels["n"] != labels["s"] == labels["z"] == labels["#"]
    assert len(grown(nasalised, max_classes=17, min_frames=200).leaves()) == 16


def test_phone_classes_follow_the_sound():
    means = {phone: np.array([mean]) for phone, mean in SOUNDS.items()}
    assert ["".join(sorted(group)) for group in phone_classes(means)] == ["mn", "sz", "mnsz"]


@needs_rasr
def test_rasr_reads_the_tree_as_we_do():
    random = np.random.default_rng(0)
    means = {}
    tree = grown(lambda state: means.setdefault(state, random.normal()), max_classes=90)
    write_cart(Path("cart.xml"), tree, PHONES)
    Path("lexicon.xml").write_bytes(bliss_lexicon(PHONES, WORDS, {}, (SILENCE, "si"), True))
    api.rasr_config("state-tying", "dump.config", lexicon="lexicon.xml", state_tying="cart.xml")
    run(find_tool("allophone-tool"), "--config=dump.config")
    theirs = read_state_tying("state-tying.txt")
    states = [state for (phones,) in WORDS.values() for state in phone_states(phones)]
    states.append(PhoneState("#", "si", "#", 0))
    for ours in (tree, read_cart(Path("cart.xml"))):
        assert [ours.classify(state) for state in states] == [theirs[s.symbol] for s in states]
    assert {theirs[state.symbol] for state in states} == set(range(90))
