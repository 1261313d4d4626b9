"""The number of classes that a state tying has."""

from pathlib import Path

from sprint_bridge.formats.state_tying import read_state_tying
from sprint_bridge.text import read_bytes, read_xml

STATES_PER_PHONE = 3


def type_and_classes(path: Path) -> tuple[str, int]:
    """Returns RASR's name for the kind of tying in a file, `cart` or `lookup`, and its size."""
    if b"<decision-tree" in read_bytes(path, "state tying"):
        return "cart", cart_leaves(path)
    return "lookup", max(read_state_tying(str(path)).values()) + 1


def cart_leaves(path: Path) -> int:
    root = read_xml(path, "decision tree")
    return sum(node.find("node") is None for node in root.iter("node"))
