"""RASR's decision tree, cart.xml, which ties the states of phones in their contexts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.held_file import Readable
from sprint_bridge.util.text import read_xml

STATES_PER_PHONE = 3
EDGE = "#"  # the neighbour of a word's first and last phone
_BOUNDARIES = ("within-lemma", "begin-of-lemma", "end-of-lemma", "single-phoneme-lemma")


class PhoneState(NamedTuple):
    """An HMM state of a phone between its neighbours in a word."""

    left: str
    phone: str
    right: str
    state: int

    @property
    def symbol(self) -> str:
        """RASR's name, as alignments and state tyings have it."""
        flags = "@i" * (self.left == EDGE) + "@f" * (self.right == EDGE)
        return f"{self.phone}{{{self.left}+{self.right}}}{flags}.{self.state}"

    @classmethod
    def from_symbol(cls, symbol: str) -> "PhoneState":
        phone, _, rest = symbol.partition("{")
        left, _, right = rest.partition("}")[0].partition("+")
        return cls(left, phone, right, int(symbol.rpartition(".")[2]))

    def properties(self) -> dict[str, str]:
        """Returns what a tree may ask about, by RASR's keys."""
        return {
            "hmm-state": str(self.state),
            "boundary": _BOUNDARIES[(self.left == EDGE) + 2 * (self.right == EDGE)],
            "history[0]": self.left,
            "central": self.phone,
            "future[0]": self.right,
        }


@dataclass(frozen=True)
class Question:
    """Asks whether a state's property is one of some values."""

    key: str
    values: frozenset[str]


@dataclass
class Node:
    """A leaf with its class, or a question with the nodes for yes and for no."""

    label: int = 0
    question: Question | None = None
    children: Sequence["Node"] = ()

    def leaves(self) -> list["Node"]:
        return [leaf for child in self.children for leaf in child.leaves()] or [self]

    def classify(self, state: PhoneState) -> int:
        properties = state.properties()
        node = self
        while node.question:
            node = node.children[properties.get(node.question.key) not in node.question.values]
        return node.label


def read_cart(path: Readable) -> Node:
    def node_of(element: Element) -> Node:
        number = int(element.attrib["id"])
        if children := element.findall("node"):
            return Node(question=questions[number], children=list(map(node_of, children)))
        return Node(number)

    root = read_xml(path, "decision tree")
    try:
        questions = [
            Question(
                element.findtext("key", "").strip(),
                frozenset((element.findtext("values") or element.findtext("value", "")).split()),
            )
            for element in root.iter("question")
        ]
        return node_of(root.findall("binary-tree/node")[0])
    except (LookupError, ValueError, RecursionError) as error:
        raise DataError(f"The decision tree {path} is damaged: {error}.") from error


def write_cart(path: Path, tree: Node, phones: Sequence[str]) -> None:
    write_file(path, cart_xml(tree, phones))


def cart_xml(tree: Node, phones: Sequence[str], states: int = STATES_PER_PHONE) -> bytes:
    """`phones` is the lexicon's inventory."""
    root = Element("decision-tree")
    definition = SubElement(root, "properties-definition")
    ranges = {"hmm-state": list(map(str, range(states))), "boundary": list(_BOUNDARIES)}
    ranges |= {key: [EDGE, *phones] for key in ("history[0]", "central", "future[0]")}
    for key, values in ranges.items():
        SubElement(definition, "key").text = key
        listed = SubElement(definition, "value-map")
        for index, value in enumerate(values):
            SubElement(listed, "value", id=str(index)).text = value
    questions = SubElement(root, "questions")

    def add(parent: Element, node: Node) -> None:
        element = SubElement(
            parent, "node", id=str(len(questions) if node.question else node.label)
        )
        if node.question:
            question = SubElement(questions, "question")
            SubElement(question, "key").text = node.question.key
            SubElement(question, "values").text = " ".join(sorted(node.question.values))
        for child in node.children:
            add(element, child)

    add(SubElement(root, "binary-tree"), tree)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "UTF-8", xml_declaration=True))
