"""The stage that chooses how many of the encoder's transformer layers a system uses.

The last layers serve the languages that the encoder knows. For others, the middle ones say more.
"""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from sprint_bridge.nn.io.archive import Archive
from sprint_bridge.nn.io.flow_cache import read_features
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.speech.building.data_sets import DataSet
from sprint_bridge.speech.building.networks import probe_output
from sprint_bridge.speech.building.results import Labelling, Speech, TrainedModel
from sprint_bridge.speech.building.stage import Outcome, Stage, Workspace
from sprint_bridge.util.atomic import write_file

_DEPTH_SHARES = (1 / 2, 2 / 3, 5 / 6, 1)
_SAMPLE_HOURS = 0.4
_TOLERANCE = 0.03  # So small a share of the errors is noise, and fewer layers are faster.
HELD_OUT_EVERY = 6  # of the sample's segments


def candidate_depths(full_depth: int) -> tuple[int, ...]:
    return tuple(sorted({math.ceil(share * full_depth - 1e-6) for share in _DEPTH_SHARES}))


def probe_sample(train: DataSet) -> DataSet:
    """It is of the training set alone, so that another dev set repeats no training."""
    pairs = train.pairs
    count = min(math.ceil(len(pairs) * _SAMPLE_HOURS / train.hours), len(pairs))
    return train.narrowed([pairs[place * len(pairs) // count] for place in range(count)])


@dataclass(frozen=True)
class DepthStage(Stage[Path]):
    """Writes the depth at which the probe's head makes the fewest errors on unseen speech."""

    probe: TrainedModel
    held_out: Speech
    labelling: Labelling
    depths: tuple[int, ...]

    def result(self, folder: Path) -> Path:
        return folder / "depth.txt"

    def cost(self) -> float:
        return 3

    def make(self, space: Workspace) -> Outcome:
        rates = {depth: self._error_rate(depth) for depth in self.depths}
        best = min(d for d in rates if rates[d] <= (1 + _TOLERANCE) * min(rates.values()))
        write_file(self.result(space.folder), f"{best}\n".encode())
        tried = ", ".join(f"{100 * rate:.1f} % with {depth}" for depth, rate in rates.items())
        return Outcome(f"{best} of {self.depths[-1]} encoder layers; label errors: {tried}")

    def _error_rate(self, depth: int) -> float:
        topology = self.labelling.topology()
        model = AcousticModel(self.probe.checkpoint, layer=probe_output(depth, self.depths))
        inputs = Archive(self.held_out.inputs.cache)
        errors = labels = 0
        for name, words in self.held_out.transcripts.items():
            said = [label for word in words for label in topology.spellings(word)[0]]
            best = model.log_posteriors(read_features(inputs, name)[0]).argmax(axis=1).tolist()
            heard = [label for label, _ in itertools.groupby(best) if label != topology.blank]
            errors += Levenshtein.distance(said, heard)
            labels += len(said)
        return errors / labels
