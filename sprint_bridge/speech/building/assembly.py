"""The stage that puts the recogniser together."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from sprint_bridge.nn.io import system_files as system
from sprint_bridge.speech.building.results import DataFiles, TrainedModel, TunedSearch
from sprint_bridge.speech.building.stage import Outcome, Stage, Workspace
from sprint_bridge.speech.search.beam import BeamSearch
from sprint_bridge.speech.search.config import SearchConfig, write_search_config
from sprint_bridge.speech.search.scales import Beam, default_beam
from sprint_bridge.util.atomic import written_aside


@dataclass(frozen=True)
class AssemblyStage(Stage[Path]):
    """Copies all that recognition and `update` need, so that this folder works alone."""

    model: TrainedModel
    search: TunedSearch
    data: DataFiles
    cart: Path | None
    aligner: TrainedModel | None

    def result(self, folder: Path) -> Path:
        return folder

    def cost(self) -> float:
        return 2

    def make(self, space: Workspace) -> Outcome:
        folder = space.folder
        model = self.model.open()
        self.model.save_whole(folder / system.MODEL)
        sources = {
            system.PRIOR: self.model.prior,
            system.LEXICON: self.search.lexicon,
            system.LM: self.search.lm,
            system.WORDS: self.data.words,
            system.CART: self.cart,
            system.ALIGNER: self.aligner.checkpoint if self.aligner else None,
            system.G2P_MODEL: self.data.g2p if self.data.g2p.exists() else None,
            system.MODEL_CONFIG: self.model.config if model.needs_code else None,
        }
        for name, source in sources.items():
            if source:
                with written_aside(folder / name) as aside:
                    shutil.copyfile(source, aside)
        tuned = SearchConfig.read(self.search.config)
        beam = _with_users_beam(tuned.beam, space.previous)
        write_search_config(folder / system.SEARCH_CONFIG, tuned.scales, beam)
        BeamSearch(folder / system.LEXICON, folder / system.LM, folder / system.COMPILED)
        topology = "hmm" if model.blank is None else "ctc"
        weights = json.loads(self.search.confidence.read_bytes())
        system.Description(
            topology, self.model.precision, confidence=weights, knows_noise=True
        ).write(folder)
        return Outcome()


def _with_users_beam(tuned: Beam, previous: Path | None) -> Beam:
    """A value that is not the default is the user's, however many rebuilds ago it was set."""
    if not (previous and (previous / system.SEARCH_CONFIG).exists() and system.is_system(previous)):
        return tuned
    old = SearchConfig.read(previous / system.SEARCH_CONFIG)
    topology = system.open_system(previous).description.topology
    return old.beam.with_new_default(default_beam(topology, old.scales.lm), tuned)
