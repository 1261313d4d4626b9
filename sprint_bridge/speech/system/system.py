"""A system as one immutable value. Only this module reads and writes its folder as a whole."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from sprint_bridge.nn.io import system_files as files
from sprint_bridge.nn.io.cart import read_cart
from sprint_bridge.nn.io.system_files import Description, SystemFolder, read_whole
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.speech.language.arpa import read_arpa
from sprint_bridge.speech.language.g2p import read_g2p
from sprint_bridge.speech.language.lexicon import read_lexicon
from sprint_bridge.speech.language.normaliser import TextNormaliser
from sprint_bridge.speech.search.config import SearchConfig, write_search_config
from sprint_bridge.speech.search.network import store_network, stored_network
from sprint_bridge.speech.search.scales import Beam, Scales
from sprint_bridge.speech.search.system_words import SystemWords
from sprint_bridge.speech.search.topology import TOPOLOGIES, Topology
from sprint_bridge.speech.system.parts import (
    LanguageModel,
    Part,
    SystemLexicon,
    SystemModels,
    Writer,
    copier,
)
from sprint_bridge.util.errors import ConfigError, DataError
from sprint_bridge.util.held_file import HeldFile
from sprint_bridge.util.versions import Draft, VersionChangedError, next_version, preserve

Value = TypeVar("Value")


@dataclass(frozen=True)
class System:
    """All that recognition and forced alignment need. `build`, `import` and `update` make one.

    >>> system = System.open("system")
    >>> replace(system, scales=Scales(lm=8)).save("other/recogniser")
    """

    description: Description
    models: SystemModels
    lexicon: SystemLexicon
    language_model: LanguageModel
    scales: Scales
    beam: Beam

    @property
    def model(self) -> AcousticModel:
        assert self.models.main, "Only a system that `open` gave has its networks loaded."
        return self.models.main

    @property
    def topology(self) -> type[Topology]:
        return TOPOLOGIES[self.description.topology]

    @cached_property
    def normaliser(self) -> TextNormaliser:
        words = self.lexicon.words
        lexicon = words.read().lexicon if words else self.language_model.search_lexicon.read()
        return lexicon.normaliser()

    @classmethod
    def open(
        cls, source: str | os.PathLike[str] | AcousticModel, *, trust_code: bool = False
    ) -> "System":
        """Loads one whole version. Decoding and aligning never look at the folder again.

        Args:
            source: the folder of `build` or `import`, a copy of its subfolder `recogniser`, or
                the model of one, opened with options of its own.
        """
        given = source if isinstance(source, AcousticModel) else None
        if given and not given.source.system:
            raise ConfigError(f"{given} is a model, but no system.")
        name = given.source.system.path if given and given.source.system else source
        assert not isinstance(name, AcousticModel)
        return read_whole(name, lambda folder: _loaded(folder, given, trust_code))

    @classmethod
    def read(cls, name: str | os.PathLike[str]) -> "System":
        """Is like `open`, but loads neither the networks nor the search."""
        return read_whole(name, _checked)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Puts all files in place, or none. `folder` is the one that is to hold recogniser.json."""
        with saving(Path(folder)) as writer:
            writer.put(self)


class SystemWriter:
    """Writes the next version of a system's folder, which no other writer can change meanwhile."""

    def __init__(self, folder: Path, draft: Draft) -> None:
        self._folder = folder
        self._draft = draft
        self._current: System | None = None
        self._prior = files.PRIOR

    def current(self) -> System:
        """Returns what the folder holds. `put` then writes only the parts that differ from it."""
        found = SystemFolder.open(self._folder)
        self._current = _unloaded(found)
        self._prior = found.prior_name
        return self._current

    def put(self, system: System) -> None:
        if system.lexicon.words is None:
            raise DataError("A system of release 0.2.0 cannot be saved. Run `build` on it again.")
        old, target = self._current, self._draft.folder
        kept = _writers(old) if old else {}
        writers = _writers(system)
        for name, write in writers.items():
            if write is not kept.get(name):
                write(target / name)
        system.description.write(target)
        language = system.language_model
        search = (language, system.scales, system.beam)
        if not old or search != (old.language_model, old.scales, old.beam):
            for name in (files.LEXICON, files.LM):  # The old config may have named other files.
                if not (target / name).exists():
                    writers[name](target / name)
            prior = files.PRIOR if (target / files.PRIOR).exists() else self._prior
            write_search_config(target / files.SEARCH_CONFIG, system.scales, system.beam, prior)
        if language.compiled and (target / files.LM).exists():
            store_network(language.compiled, *_search_files(target))
        self._draft.removed |= {*files.ENTRIES} - {*writers, files.SEARCH_CONFIG}

    def finish(self) -> None:
        """Compiling needs much memory, so it waits until the caller has let go of its n-grams."""
        target = self._draft.folder
        if (target / files.LM).exists() and not (target / files.COMPILED).exists():
            stored_network(*_search_files(target))
        names = {*os.listdir(target), *self._draft.removed} & {*files.ENTRIES}
        previous = self._folder / files.PREVIOUS
        own = [p for p in previous.glob("*") if p.name not in files.ENTRIES]
        for path in (*own, *(self._folder / name for name in names)):
            preserve(path, target / files.PREVIOUS / path.name)


@contextlib.contextmanager
def saving(folder: Path) -> Iterator[SystemWriter]:
    """Commits what was `put` when the block ends. The replaced files go to `previous`."""
    try:
        with next_version(folder) as draft:
            writer = SystemWriter(folder, draft)
            yield writer
            writer.finish()
    except OSError as error:
        raise DataError(f"Cannot save the system {folder}: {error.strerror or error}.") from error


def _search_files(folder: Path) -> tuple[Path, Path, Path]:
    return folder / files.LEXICON, folder / files.LM, folder / files.COMPILED


def _writers(system: System) -> dict[str, Writer]:
    parts = {
        files.WORDS: system.lexicon.words,
        files.G2P_MODEL: system.lexicon.g2p,
        files.CART: system.lexicon.tree,
        files.LEXICON: system.language_model.search_lexicon,
        files.LM: system.language_model.ngrams,
    }
    return {**system.models.files, **{name: part.write for name, part in parts.items() if part}}


def _unloaded(folder: SystemFolder) -> System:
    def held(name: str, parse: Callable[[HeldFile], Value]) -> Part[Value] | None:
        return Part.held(folder.file(name), parse) if folder.file(name).exists() else None

    config = SearchConfig.of(folder)
    present = [name for name in files.MODEL_ENTRIES if folder.file(name).exists()]
    models = {name: copier(folder.file(name)) for name in present}
    return System(
        description=folder.description,
        models=SystemModels(models | {files.PRIOR: copier(folder.file(folder.prior_name))}),
        lexicon=SystemLexicon(
            words=held(files.WORDS, SystemWords.read),
            g2p=held(files.G2P_MODEL, read_g2p),
            tree=held(files.CART, read_cart),
        ),
        language_model=LanguageModel(
            Part.on_disk(config.lm, read_arpa), Part.held(config.lexicon, read_lexicon)
        ),
        scales=config.scales,
        beam=config.beam,
    )


def _checked(folder: SystemFolder) -> System:
    system = _unloaded(folder)
    folder.version.check()
    return system


def _loaded(folder: SystemFolder, given: AcousticModel | None, trust_code: bool) -> System:
    """The networks come last: they take longest, and an update meanwhile does not touch them."""
    system = _unloaded(folder)
    config = SearchConfig.of(folder)
    cache = folder.file(files.COMPILED)
    network = stored_network(config.lexicon, config.lm, cache, not folder.version.pending)
    folder.version.check()
    model = given or AcousticModel(folder.path, trust_code=trust_code)
    if model.front_end is None:
        raise DataError(f"{model} has no front end, so it is no system's. Run `build` again.")
    _ = model.scorer, model.log_prior
    aligning = None
    if files.ALIGNER in system.models.files:
        aligning = AcousticModel(folder.file(files.ALIGNER))
        aligning.source.hold_weights()
    assert model.source.system
    folder.version.check(files.MODEL_FILES)
    if not folder.version.is_same(model.source.system.version, files.MODEL_FILES):
        raise VersionChangedError(folder.path)
    if network.classes != model.classes:
        raise DataError(
            f"The lexicon {config.lexicon} has {network.classes} classes, but {model} has "
            f"{model.classes}. They belong to different systems."
        )
    return replace(
        system,
        models=replace(system.models, main=model, aligning=aligning),
        language_model=replace(system.language_model, compiled=network),
    )
