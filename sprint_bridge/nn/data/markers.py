"""Labels and words that stand for no speech."""

import re
from collections.abc import Iterable

_MARKER = re.compile(r"\[.+\]|<.+>|\{.+\}|\+\+.+\+\+|!SIL", re.I)


def is_marker(word: str) -> bool:
    """Says whether it is like [noise], <UNK> or !SIL, which are neither printed nor counted."""
    return _MARKER.fullmatch(word) is not None


def without_markers(words: Iterable[str]) -> list[str]:
    return [word for word in words if not is_marker(word)]
