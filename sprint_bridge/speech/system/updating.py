"""`update`: reads a system's words and language model, and puts the changed ones in place."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from sprint_bridge.nn.io import system_files as files
from sprint_bridge.nn.io.system_files import SystemFolder, open_system
from sprint_bridge.speech.language.arpa import read_arpa, write_arpa
from sprint_bridge.speech.language.estimation import read_lines
from sprint_bridge.speech.language.lexicon import read_lexicon
from sprint_bridge.speech.search.beam import BeamSearch
from sprint_bridge.speech.search.config import SearchConfig, write_search_config
from sprint_bridge.speech.search.system_words import SystemWords
from sprint_bridge.speech.search.topology import topology_of
from sprint_bridge.speech.system.new_words import read_system_g2p
from sprint_bridge.speech.system.system_language import Change, SystemLanguage, Update, changed
from sprint_bridge.util.errors import ConfigError, DataError
from sprint_bridge.util.log import ensure_logging

_PREVIOUS = "previous"


def update(
    system: str | os.PathLike[str],
    *,
    lexicon: str | os.PathLike[str] | None = None,
    lm: str | os.PathLike[str] | None = None,
    lm_text: str | os.PathLike[str] | None = None,
    lm_order: int | None = None,
    words: str | Iterable[str] = (),
) -> Update:
    """Gives a system more words or another language model. It needs no training data.

    >>> update("system", words=["Zürich"])

    Args:
        lexicon: its words are added, and replace the pronunciations of known ones.
        lm: an ARPA model, which replaces the system's.
        lm_text, lm_order: a file of sentences to estimate one from; by default a trigram.
        words: to be recognised from now on. G2P pronounces those that are unknown.
    """
    ensure_logging()
    words = [words] if isinstance(words, str) else list(words)
    if (lm and lm_text) or (lm_order and not lm_text):
        raise ConfigError("Give either --lm, or --lm-text with or without --lm-order.")
    if not (lexicon or lm or lm_text or words):
        raise ConfigError("Give --lexicon, --lm, --lm-text or --words.")
    opened = open_system(system)
    folder = opened.path
    if not (folder / files.WORDS).exists():
        raise DataError(
            f"{folder} has no {files.WORDS}, being of release 0.2.0. Run `build` on it again."
        )
    with opened.model.open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Of two updates at once, one would be lost.
        opened = open_system(folder)
        config = SearchConfig.read(folder / files.SEARCH_CONFIG)
        old = _read_language(opened, config, keeps_lm=not (lm or lm_text))
        change = Change(
            lexicon=read_lexicon(Path(lexicon), old.words.by_letters) if lexicon else None,
            lm=read_arpa(Path(lm)) if lm else None,
            lm_text=read_lines(Path(lm_text)) if lm_text else (),
            lm_order=lm_order,
            words=words,
        )
        new, done = changed(old, change)
        with tempfile.TemporaryDirectory(".partial", ".update.", folder) as name:
            aside = Path(name)
            write_language(new, opened, aside, os.path.relpath(config.prior, folder))
            del old, change, new  # Compiling needs the memory of their language model.
            if not done.spells_freely:
                BeamSearch(aside / files.LEXICON, aside / files.LM, aside / files.COMPILED)
            _swap_in(aside, folder)
    return done


def write_language(
    language: SystemLanguage, system: SystemFolder, folder: Path, prior: str = files.PRIOR
) -> None:
    """Writes its files for `system` into `folder`. Free spelling keeps the search that it has."""
    language.words.write(folder / files.WORDS)
    replace(system.description, spells_freely=language.spells_freely).write(folder)
    if language.lm:
        cart = system.path / files.CART if system.description.topology == "hmm" else None
        topology = topology_of(language.search_lexicon, cart)
        (folder / files.LEXICON).write_bytes(topology.search_lexicon())
        write_arpa(folder / files.LM, language.lm)
        write_search_config(folder / files.SEARCH_CONFIG, language.scales, language.beam, prior)


def _read_language(system: SystemFolder, config: SearchConfig, keeps_lm: bool) -> SystemLanguage:
    spells_freely = system.description.spells_freely
    return SystemLanguage(
        words=SystemWords.read(system.path / files.WORDS),
        g2p=read_system_g2p(system.path),
        lm=read_arpa(config.lm) if keeps_lm and not spells_freely else None,
        spells_freely=spells_freely,
        scales=config.scales,
        beam=config.beam,
    )


def _swap_in(aside: Path, folder: Path) -> None:
    """What needs room on the disk comes first, so that only renaming follows."""
    names = [path.name for path in aside.iterdir() if path.is_file()]
    (folder / _PREVIOUS).mkdir(exist_ok=True)
    for name in names:
        if (folder / name).exists():
            shutil.copyfile(folder / name, folder / _PREVIOUS / name)
    if (aside / files.COMPILED).exists():
        shutil.rmtree(folder / files.COMPILED, ignore_errors=True)
        names.append(files.COMPILED)
    for name in names:
        (aside / name).replace(folder / name)
