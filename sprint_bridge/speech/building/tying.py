"""The stage that ties triphone states."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sprint_bridge.nn.frontends.log_mel import cepstra
from sprint_bridge.nn.io.archive import Archive
from sprint_bridge.nn.io.cart import PhoneState, write_cart
from sprint_bridge.nn.io.flow_cache import read_alignment, read_features, segment_names
from sprint_bridge.speech.building.results import AlignmentCache, Features, Labelling, Tying
from sprint_bridge.speech.building.stage import Outcome, Stage, Workspace
from sprint_bridge.speech.search.state_tying import grow_tree
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.atomic import write_file

_MIN_STATE_FRAMES = 400  # of a state that depends on its context, counted with speed perturbation


@dataclass(frozen=True)
class TyingStage(Stage[Tying]):
    """Grows the decision tree on a monophone alignment."""

    features: Features
    alignment: AlignmentCache
    labelling: Labelling
    most_states: int

    def result(self, folder: Path) -> Tying:
        return Tying(folder / "cart.xml", folder / "state-tying.txt")

    def cost(self) -> float:
        return 1 + 5 * self.features.hours

    def make(self, space: Workspace) -> Outcome:
        result = self.result(space.folder)
        hmm = self.labelling.hmm()
        sums = self._sums()
        sums.pop(hmm.silence, None)
        max_states = max(self.most_states, 4 * len(hmm.phones))
        tree = grow_tree(hmm.tree, sums, max_states, _MIN_STATE_FRAMES)
        write_cart(result.cart, tree, hmm.phones)
        lines = [f"{state.symbol} {tree.classify(state)}\n" for state in hmm.states()]
        write_file(result.table, "".join(lines).encode())
        return Outcome(f"{len(tree.leaves())} tied states")

    def _sums(self) -> dict[PhoneState, Array]:
        """Returns each state's frames, and the sums of their cepstra and of those squared."""
        features = Archive(self.features.cache)
        alignments = Archive(self.alignment.cache)
        sums: dict[str, Array] = {}
        for name in segment_names(alignments):
            aligned = read_alignment(alignments, name)
            x = cepstra(read_features(features, name)[0])
            rows = np.column_stack([np.ones(len(x)), x, x**2])
            for label, symbol in aligned.symbols.items():
                sums[symbol] = rows[aligned.labels == label].sum(axis=0) + sums.get(symbol, 0)
        return {PhoneState.from_symbol(symbol): row for symbol, row in sums.items()}
