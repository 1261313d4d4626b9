"""Ties triphone states by RASR's CART, with phone classes that are found in the data."""

import gzip
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.formats.atomic import write_file
from sprint_bridge.formats.tying_size import cart_leaves
from sprint_bridge.recipe.data_files import SILENCE_PHONEME
from sprint_bridge.recipe.hmm import HMM, tied_by
from sprint_bridge.recipe.stages import Result
from sprint_bridge.recipe.training import TRAIN_FEATURES
from sprint_bridge.recipe.workspace import Workspace

_LEAST_FRAMES = 400  # of a state that depends on its context, counted over the three speeds
_CONTEXTS = ("history[0]", "future[0]")


def tie_states(alignment: str, most_states: int, space: Workspace) -> Result:
    """Writes cart.xml, and state-tying.txt for the allophones of the training words."""
    variables = {
        "CORPUS": "../data/train.corpus.xml",
        "LEXICON": "../data/train.lexicon.xml",
        "FEATURES": TRAIN_FEATURES,
        "ALIGNMENT": f"../{alignment}/alignment.bundle",
        "TYING_DUMP": "state-tying.txt",
    }
    space.run(space.write_config("cart-examples", variables, HMM))
    plan = _plan(space.folder / "examples.xml.gz", most_states)
    ElementTree.indent(plan)
    write_file(
        space.folder / "questions.xml", ElementTree.tostring(plan, "UTF-8", xml_declaration=True)
    )
    space.run(space.write_config("cart", variables, {}))
    space.run(space.write_config("state-tying", variables, tied_by("cart.xml")))
    classes = cart_leaves(space.folder / "cart.xml")
    return {"summary": f"{classes} tied states", "classes": classes}


def phone_classes(sums: dict[str, Array]) -> Iterator[frozenset[str]]:
    """Joins the two nearest groups of phones again and again, and yields each new group.

    `sums` has each phone's number of frames, followed by the sum of its features: [1 + D].
    The distance is Ward's with every phone counted once, so that rare ones are not joined first.
    """
    means = {frozenset([phone]): row[1:] / row[0] for phone, row in sorted(sums.items())}
    while len(means) > 2:
        groups, points = list(means), np.array(list(means.values()))
        sizes = np.array([len(group) for group in groups])
        distances = np.square(points[:, None] - points).sum(-1) / (1 / sizes[:, None] + 1 / sizes)
        np.fill_diagonal(distances, np.inf)
        pair = list(np.unravel_index(distances.argmin(), distances.shape))
        first, second = (groups[index] for index in pair)
        del means[first], means[second]
        means[first | second] = np.average(points[pair], axis=0, weights=sizes[pair])
        yield first | second


def _plan(examples: Path, most_states: int) -> Element:
    """Every phone and HMM state gets a class first; questions about neighbours then split them."""
    plan, sums = Element("decision-tree-training"), dict[str, dict[str, Array]]()
    with gzip.open(examples) as file:
        for _, element in ElementTree.iterparse(file):
            if element.tag == "properties-definition":
                plan.append(element)
            elif element.tag == "example":
                _add_example(element, sums)
                element.clear()
    phones = sorted({phone for of_state in sums.values() for phone in of_state})
    SubElement(plan, "max-leaves").text = str(max(most_states, 4 * len(phones)))
    _add_step(plan, "cluster", 1, [("central", [SILENCE_PHONEME])])
    _add_step(plan, "partition", 1, [("central", [phone]) for phone in phones])
    _add_step(plan, "partition", 1, [("hmm-state", [state]) for state in sorted(sums)])
    # A phone's start, middle and end each give classes, as a neighbour touches only one end.
    found = {group for of_state in sums.values() for group in phone_classes(of_state)}
    groups = [["#"], *([phone] for phone in phones), *sorted(map(sorted, found))]
    _add_step(plan, "partition", _LEAST_FRAMES, list(itertools.product(_CONTEXTS, groups)))
    return plan


def _add_example(example: Element, sums: dict[str, dict[str, Array]]) -> None:
    keys, values = ([(e.text or "").strip() for e in example.iter(tag)] for tag in ("key", "value"))
    properties = dict(zip(keys, values, strict=True))
    if (phone := properties["central"]) != SILENCE_PHONEME:
        numbers = example.findtext("matrix-f64", "").split()  # sums, and then sums of squares
        row = np.array([example.attrib["nObservations"], *numbers[: len(numbers) // 2]], float)
        of_state = sums.setdefault(properties["hmm-state"], {})
        of_state[phone] = row + of_state.get(phone, 0)


def _add_step(
    plan: Element, action: str, least_frames: int, questions: Sequence[tuple[str, Sequence[str]]]
) -> None:
    step = SubElement(plan, "step", name=questions[0][0], action=action)
    SubElement(step, "min-obs").text = str(least_frames)
    listed = SubElement(step, "questions")
    for key, values in questions:
        question = SubElement(listed, "question")
        SubElement(question, "key").text = key
        SubElement(question, "values").text = " ".join(values)
