"""Ties the states of phones in context by a decision tree, with questions found in the data."""

import heapq
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sprint_bridge.nn.io.cart import EDGE, STATES_PER_PHONE, Node, PhoneState, Question
from sprint_bridge.util.arrays import Array

_MIN_VARIANCE = 0.001


def phone_states(phones: Sequence[str]) -> list[PhoneState]:
    """Returns a pronunciation's states. Contexts end with the word: the network sees beyond it."""
    padded = (EDGE, *phones, EDGE)
    triphones = zip(padded, phones, padded[2:], strict=False)
    return [PhoneState(*three, state) for three in triphones for state in range(STATES_PER_PHONE)]


def monophone_tree(phones: Sequence[str], silence: str) -> Node:
    """Gives each state of each phone a class, in RASR's order. Silence has one, the last."""

    def halved(key: str, nodes: Sequence[tuple[str, Node]]) -> Node:
        if len(nodes) == 1:
            return nodes[0][1]
        halves = (nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :])
        question = Question(key, frozenset(value for value, _ in halves[0]))
        return Node(question=question, children=[halved(key, half) for half in halves])

    by_phone = [
        (phone, halved("hmm-state", [(str(state), Node()) for state in range(STATES_PER_PHONE)]))
        for phone in phones
        if phone != silence
    ]
    return _numbered(halved("central", [*by_phone, (silence, Node())]))


def grow_tree(
    tree: Node, sums: Mapping[PhoneState, Array], max_classes: int, min_frames: int
) -> Node:
    """Splits leaves by their neighbours, always the one whose Gaussians gain most by it.

    `sums` has a state's number of frames, its features' sum and their squares' sum: [1 + 2 D].
    """
    questions = _questions(sums)
    properties = [state.properties() for state in sums]
    answers = np.array([[of[q.key] in q.values for of in properties] for q in questions])
    rows = np.array(list(sums.values()))
    splits: list[tuple[float, int, Node, int, Array]] = []

    def find_split(leaf: Node, members: Array) -> None:
        whole = rows[members].sum(axis=0)
        yes = answers[:, members] @ rows[members]
        gains = _misfit(whole) - _misfit(yes) - _misfit(whole - yes)
        gains[np.minimum(yes[:, 0], whole[0] - yes[:, 0]) < min_frames] = 0
        if gains[best := int(gains.argmax())] > 0:
            heapq.heappush(splits, (-gains[best], members[0], leaf, best, members))

    labels = np.array([tree.classify(state) for state in sums])
    leaves = tree.leaves()
    for leaf in leaves:
        find_split(leaf, np.flatnonzero(labels == leaf.label))
    for _ in range(max_classes - len(leaves)):
        if not splits:
            break
        _, _, leaf, best, members = heapq.heappop(splits)
        leaf.question = questions[best]
        leaf.children = (Node(), Node())
        find_split(leaf.children[0], members[answers[best, members]])
        find_split(leaf.children[1], members[~answers[best, members]])
    return _numbered(tree)


def phone_classes(means: Mapping[str, Array]) -> Iterator[frozenset[str]]:
    """Joins the two nearest groups of phones again and again, and yields each new group.

    The distance is Ward's with every phone counted once, so that rare ones are not joined first.
    """
    centres = {frozenset([phone]): means[phone] for phone in sorted(means)}
    while len(centres) > 2:
        groups = list(centres)
        points = np.array(list(centres.values()))
        sizes = np.array([len(group) for group in groups])
        distances = np.square(points[:, None] - points).sum(-1) / (1 / sizes[:, None] + 1 / sizes)
        np.fill_diagonal(distances, np.inf)
        pair = list(np.unravel_index(distances.argmin(), distances.shape))
        first, second = (groups[index] for index in pair)
        del centres[first], centres[second]
        centres[first | second] = np.average(points[pair], axis=0, weights=sizes[pair])
        yield first | second


def _questions(sums: Mapping[PhoneState, Array]) -> list[Question]:
    groups = {frozenset([EDGE]), *(frozenset([state.phone]) for state in sums)}
    # A phone's start, middle and end each give classes, as a neighbour touches only one end.
    for position in range(STATES_PER_PHONE):
        totals: dict[str, Array] = {}
        for state, row in sums.items():
            if state.state == position:
                totals[state.phone] = row + totals.get(state.phone, 0)
        means = {phone: row[1 : len(row) // 2 + 1] / row[0] for phone, row in totals.items()}
        groups.update(phone_classes(means))
    pairs = itertools.product(("history[0]", "future[0]"), sorted(groups, key=sorted))
    return [Question(key, group) for key, group in pairs]


def _misfit(sums: Array) -> Array:
    """Maps [..., 1 + 2 D] to twice -log likelihood under one diagonal Gaussian, less a constant."""
    frames = sums[..., :1]
    means, squares = np.split(sums[..., 1:] / np.maximum(frames, 1), 2, axis=-1)
    return np.asarray((frames * np.log(np.maximum(squares - means**2, _MIN_VARIANCE))).sum(-1))


def _numbered(tree: Node) -> Node:
    for label, leaf in enumerate(tree.leaves()):
        leaf.label = label
    return tree
