"""The stage that puts the recogniser together."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from sprint_bridge.nn.io import system_files as files
from sprint_bridge.nn.io.cart import read_cart
from sprint_bridge.speech.building.results import DataFiles, Labelling, TrainedModel, TunedSearch
from sprint_bridge.speech.building.stage import Outcome, Stage, Workspace
from sprint_bridge.speech.language.arpa import read_arpa
from sprint_bridge.speech.language.g2p import read_g2p
from sprint_bridge.speech.language.lexicon import read_lexicon
from sprint_bridge.speech.search.config import SearchConfig
from sprint_bridge.speech.search.network import stored_network
from sprint_bridge.speech.search.scales import Beam
from sprint_bridge.speech.search.system_words import SystemWords
from sprint_bridge.speech.search.topology import TOPOLOGIES
from sprint_bridge.speech.system.parts import (
    LanguageModel,
    Part,
    SystemLexicon,
    SystemModels,
    Writer,
    copier,
)
from sprint_bridge.speech.system.system import System
from sprint_bridge.util.atomic import remove


@dataclass(frozen=True)
class AssemblyStage(Stage[Path]):
    """Makes the `System`, whose folder works alone."""

    model: TrainedModel
    search: TunedSearch
    data: DataFiles
    labelling: Labelling
    aligner: TrainedModel | None
    is_unspaced: bool
    phrases: list[tuple[str, ...]]

    @property
    def is_in_use(self) -> bool:
        return True

    def result(self, folder: Path) -> Path:
        return folder

    def cost(self) -> float:
        return 2

    def make(self, space: Workspace) -> Outcome:
        search, data, cart = self.search, self.data, self.labelling.cart
        tuned = SearchConfig.read(search.config)
        system = System(
            description=files.Description(
                topology=self.labelling.kind.name,
                precision=self.model.precision,
                knows_noise=True,
                is_unspaced=self.is_unspaced,
                rejects=bool(self.phrases),
                phrases=self.phrases,
                **asdict(search.choices()),
            ),
            models=self._models(),
            lexicon=SystemLexicon(
                words=Part.held(data.words, SystemWords.read),
                g2p=Part.held(data.g2p, read_g2p) if data.g2p.exists() else None,
                tree=Part.held(cart, read_cart) if cart else None,
            ),
            language_model=self._language_model(space),
            scales=tuned.scales,
            beam=_with_users_beam(tuned.beam, space.previous),
        )
        system.save(space.folder)
        remove(space.folder / files.PREVIOUS)  # It would hold what a killed run has left.
        return Outcome()

    def _language_model(self, space: Workspace) -> LanguageModel:
        search, data = self.search, self.data
        if data.lm != search.lm:  # The system knows the held-out words too.
            topology = replace(self.labelling, lexicon=data.lexicon).topology()
            return LanguageModel.of(read_arpa(data.lm), topology.search_lexicon())
        return LanguageModel(
            ngrams=Part.on_disk(search.lm, read_arpa),
            search_lexicon=Part.held(search.lexicon, read_lexicon),
            compiled=stored_network(search.lexicon, search.lm, space.compiled),
        )

    def _models(self) -> SystemModels:
        model = self.model
        writers: dict[str, Writer] = {files.MODEL: model.save_whole}
        writers[files.PRIOR] = copier(model.prior)
        if self.aligner:
            writers[files.ALIGNER] = copier(self.aligner.checkpoint)
        if model.config and model.open().needs_code:
            writers[files.MODEL_CONFIG] = copier(model.config)
        return SystemModels(writers)


def _with_users_beam(tuned: Beam, previous: Path | None) -> Beam:
    """A value that is not the default is the user's, however many rebuilds ago it was set."""
    if not (previous and (previous / files.SEARCH_CONFIG).exists() and files.is_system(previous)):
        return tuned
    folder = files.read_whole(previous, lambda found: found)
    old = SearchConfig.of(folder)
    default = TOPOLOGIES[folder.description.topology].default_beam(old.scales.lm)
    return old.beam.with_new_default(default, tuned)
