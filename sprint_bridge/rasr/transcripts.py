"""Transcripts from RASR's recognition log, and the errors in them."""

import html
import re
from collections.abc import Sequence


def logged_words(log: str, source: str = "recognized") -> list[list[str]]:
    """Returns each segment's words from `source`, without markers such as [SILENCE]."""
    texts = re.findall(rf'<orth source="{source}">(.*?)</orth>', log, re.S)
    return [[w for w in html.unescape(text).split() if not w.startswith("[")] for text in texts]


def edit_distance(reference: Sequence[object], hypothesis: Sequence[object]) -> int:
    costs = list(range(len(hypothesis) + 1))
    for wanted in reference:
        diagonal, costs[0] = costs[0], costs[0] + 1
        for place, found in enumerate(hypothesis, 1):
            best = min(diagonal + (wanted != found), costs[place] + 1, costs[place - 1] + 1)
            diagonal, costs[place] = costs[place], best
    return costs[-1]
