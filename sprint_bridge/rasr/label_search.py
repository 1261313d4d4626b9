"""RASR's newer search on log posteriors, by librasr or else by flf-tool.

Both read the config in a folder, with its paths relative to that folder. The inventory of its
lexicon is the model's classes.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.errors import DataError
from sprint_bridge.language.lexicon import read_lexicon
from sprint_bridge.language.spelling import without_markers
from sprint_bridge.rasr.flf_search import FlfSearch
from sprint_bridge.rasr.librasr_search import open_librasr
from sprint_bridge.rasr.search_files import Found, search_files

# Paths that differ only in silence or blanks count as different ones to RASR.
_PATHS_PER_ALTERNATIVE = 30


class LabelSearch:
    """Keeps from RASR whatever would end the process, or give garbage in silence."""

    def __init__(self, folder: Path, use_librasr: bool) -> None:
        self._classes = len(read_lexicon(folder / search_files(folder)["lexicon.file"]).inventory)
        self._backend = (open_librasr(folder) if use_librasr else None) or FlfSearch(folder)
        self.name = self._backend.name

    def search(self, batch: Sequence[Array], n_best: int) -> list[Found]:
        """Takes log posteriors [T, C] for each segment."""
        for scores in batch:
            if scores.ndim != 2 or (len(scores) and scores.shape[1] != self._classes):
                raise DataError(
                    f"The model gives scores of shape {scores.shape}, but the search has "
                    f"{self._classes} classes. They are not of one system; run `build` again."
                )
            if not np.isfinite(scores).all():
                raise DataError("The model gives scores that are not finite.")
        paths = n_best * _PATHS_PER_ALTERNATIVE if n_best > 1 else 0
        # RASR aborts on a segment without frames.
        results = self._backend.search([scores for scores in batch if len(scores)], paths)
        found = [next(results) if len(scores) else Found([], []) for scores in batch]
        return [Found(one.traceback, _distinct(one)[:n_best]) for one in found]


def _distinct(found: Found) -> list[str]:
    texts = [" ".join(lemma for lemma, _ in found.traceback), *found.n_best]
    return list(dict.fromkeys(" ".join(without_markers(text.split())) for text in texts))
