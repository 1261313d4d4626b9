"""RASR's state tying and allophone lists, which turn an alignment's labels into classes."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sprint_bridge.nn.io.cart import read_cart
from sprint_bridge.nn.io.flow_cache import Alignment
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.text import content_lines, read_bytes, read_text

_STATE_SHIFT = 26


def read_state_tying(path: str) -> dict[str, int]:
    """Maps each `<allophone>.<state>` to its class."""
    tying = {}
    # An allophone of an empty centre would start with `#`; RASR takes that as a comment too.
    for number, line in content_lines(read_text(path, "state tying")):
        fields = line.split(None, 2)
        if len(fields) != 2 or not fields[1].isdecimal() or len(fields[1]) > 9:
            raise DataError(
                f"Line {number} of the state tying {path} is {line[:80]!r}, but must be "
                "`<allophone>.<state> <class>`, as RASR's dump-state-tying writes it."
            )
        tying[fields[0]] = int(fields[1])
    if not tying:
        raise DataError(f"The state tying {path} is empty.")
    return tying


def read_allophones(path: str) -> list[str]:
    return [line for _, line in content_lines(read_text(path, "allophone list"))]


def allophone_state_labels(symbols: Iterable[str]) -> dict[str, int]:
    """Numbers states as RASR does if they come in the lexicon's order; nn-trainer needs that."""
    allophones: dict[str, int] = {}
    labels = {}
    for symbol in symbols:
        allophone, _, state = symbol.rpartition(".")
        labels[symbol] = (
            allophones.setdefault(allophone, len(allophones)) | int(state) << _STATE_SHIFT
        )
    return labels


def class_phonemes(tying: dict[str, int]) -> dict[int, str]:
    """Maps each class to its central phoneme, or to several joined by `|`."""
    phonemes: dict[int, set[str]] = {}
    for symbol, index in tying.items():
        phonemes.setdefault(index, set()).add(symbol.partition("{")[0])
    return {index: "|".join(sorted(names)) for index, names in phonemes.items()}


def tied_classes(
    alignment: Alignment, tying: dict[str, int] | None, allophones: list[str] | None, where: str
) -> Array:
    """Returns the class of each of the alignment's N items, [N]."""
    if alignment.labels_are_classes:
        return alignment.labels
    if tying is None:
        raise DataError(f"{where} holds allophone states. Give `state_tying` (--state-tying).")

    def tied(label: int) -> int:
        allophone = label % (1 << _STATE_SHIFT)
        state = label >> _STATE_SHIFT
        if label in alignment.symbols:
            symbol = alignment.symbols[label]
        elif allophones is not None and allophone < len(allophones):
            symbol = f"{allophones[allophone]}.{state}"
        else:
            raise DataError(
                f"{where} does not name its allophone {allophone}. "
                "Give the list it was made with as `allophones` (--allophones)."
            )
        if symbol not in tying:
            raise DataError(f"{where} uses {symbol!r}, which the file in `state_tying` lacks.")
        return tying[symbol]

    labels, positions = np.unique(alignment.labels, return_inverse=True)
    return np.array([tied(label) for label in labels.tolist()], np.int64)[positions]


def type_and_classes(path: Path) -> tuple[str, int]:
    """Returns RASR's name for the kind of tying in a file, `cart` or `lookup`, and its size."""
    if b"<decision-tree" in read_bytes(path, "state tying"):
        return "cart", len(read_cart(path).leaves())
    return "lookup", max(read_state_tying(str(path)).values()) + 1
