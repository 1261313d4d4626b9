"""From the costs of a network's classes to words."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from sprint_bridge.nn.kernels.library import check_status, contiguous
from sprint_bridge.speech.language.native import (
    MALFORMED,
    Extras,
    SearchResult,
    SearchSettings,
    search_library,
)
from sprint_bridge.speech.search.network import SearchNetwork, stored_network
from sprint_bridge.speech.search.scales import Beam, Scales
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError, DataError


@dataclass(frozen=True)
class WordSpan:
    """A word with its first frame, and the frame after its last."""

    word: str
    start_frame: int
    end_frame: int


@dataclass(frozen=True)
class Hypothesis:
    """Words without pauses and noises, and the cost of their best path.

    The best one has `margins`: for each word, how much more the best path without it costs.
    """

    words: list[WordSpan]
    cost: float
    margins: list[float] = field(default_factory=list)


class Search(Protocol):
    """What a `Decoder` needs: a `BeamSearch`, or something that is built around one."""

    def search(
        self, costs: Array, scales: Scales, beam: Beam, n_best: int = 1, max_margin: float = 0
    ) -> list[Hypothesis]: ...


class BeamSearch:
    """The search for hybrids and CTC. Threads and forked processes may share one.

    Args:
        extras: up to two networks whose terms may stand between any two words, at costs that are
            not scaled. The list of words of each starts with that of the network before it.
    """

    def __init__(self, network: SearchNetwork, *extras: SearchNetwork) -> None:
        assert all(extra.classes == network.classes for extra in extras)
        self._network = network
        self._extras = extras

    @classmethod
    def of_files(cls, lexicon_path: Path, lm_path: Path, cache_folder: Path) -> "BeamSearch":
        """Compiles a lexicon and an ARPA model, unless `cache_folder` holds them in that form.

        The Bliss lexicon's inventory is the network's classes, in order. With a special lemma
        `blank` the topology is CTC's.
        """
        return cls(stored_network(lexicon_path, lm_path, cache_folder))

    def search(
        self, costs: Array, scales: Scales, beam: Beam, n_best: int = 1, max_margin: float = 0
    ) -> list[Hypothesis]:
        """Returns at least one and at most `n_best` different word sequences, the best first.

        `costs` [T, C] are negative logarithms that already hold the prior. Margins are measured
        up to `max_margin`, which takes time.
        """
        costs = contiguous(costs)
        if len(costs) and costs.shape[1:] != (self._network.classes,):
            raise DataError(
                f"The search's lexicon has {self._network.classes} classes, but the "
                f"scores have the shape {costs.shape}. They belong to different models."
            )
        if np.isnan(costs.min(initial=0)):
            raise DataError("The network's scores are not numbers, so nothing can be recognised.")
        if n_best < 1:
            raise ConfigError(f"`n_best` is {n_best}, but must be at least 1.")
        settings = SearchSettings(
            lm_scale=scales.lm,
            word_penalty=scales.word_penalty,
            threshold=beam.threshold_at(scales.word_penalty),
            max_margin=max_margin,
            size=beam.size,
            n_best=min(n_best, 2**31 - 1),
        )
        native = search_library()
        result = SearchResult()
        network, extras = self._network.address, Extras(*(one.address for one in self._extras))
        words = [self._network, *self._extras][-1].words
        search = native.sb_open_search(network, settings, costs.ctypes.data, len(costs), extras)
        try:
            while (status := native.sb_continue_search(search, result)) > 0:
                pass  # Python handles signals between the calls.
            if status == MALFORMED:
                raise DataError(
                    "The compiled search network is damaged. Remove the folder `compiled`, "
                    "and it is made again."
                )
            check_status(status)
            hypotheses = [Hypothesis([], cost) for cost in result.costs[: result.sequences]]
            for row in range(0, 4 * result.span_count, 4):
                sequence, word, start, end = result.spans[row : row + 4]
                hypotheses[sequence].words.append(WordSpan(words[word], start, end))
            hypotheses[0].margins.extend(result.margins[: len(hypotheses[0].words)])
            return hypotheses
        finally:
            native.sb_close_search(search)
