"""Changes what a finished recogniser can say."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sprint_bridge.errors import ConfigError, DataError, some_of
from sprint_bridge.formats import system as files
from sprint_bridge.formats.system import SystemFolder, open_system
from sprint_bridge.language.arpa import NgramModel, read_arpa, unigram_model, with_words, write_arpa
from sprint_bridge.language.estimation import model_of_text, read_lines
from sprint_bridge.language.tokens import own_tokens, tokens_in_model
from sprint_bridge.log import ensure_logging
from sprint_bridge.recogniser.new_words import listed, system_g2p
from sprint_bridge.search.beam import BeamSearch
from sprint_bridge.search.config import SearchConfig, write_search_config
from sprint_bridge.search.scales import IMPORTED_SCALES, default_beam
from sprint_bridge.search.system_words import SEPARATOR_SYMBOL, SystemWords
from sprint_bridge.search.topology import topology_of

_PREVIOUS = "previous"


@dataclass(frozen=True)
class Update:
    """How many words the system can now say, and the pronunciations that were guessed."""

    words: int
    lm_order: int
    guessed: dict[str, tuple[str, ...]]


def update(
    system: str | os.PathLike[str],
    *,
    lexicon: str | os.PathLike[str] | None = None,
    lm: str | os.PathLike[str] | None = None,
    lm_text: str | os.PathLike[str] | None = None,
    lm_order: int | None = None,
    words: str | Iterable[str] = (),
) -> Update:
    """Gives a system other words or another language model. It needs no training data.

    >>> update("system", words=["Zürich"])

    Args:
        lexicon: its words are added, and replace the pronunciations of known ones.
        lm: an ARPA model, which replaces the system's.
        lm_text, lm_order: a file of sentences to estimate one from; by default a trigram.
        words: to be recognised from now on. Their pronunciations are guessed if they are unknown.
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
        change = _Change(open_system(folder))
        new_words = change.add_lexicon(Path(lexicon)) if lexicon else []
        if lm:
            change.take_model(read_arpa(Path(lm)))
        elif lm_text:
            change.estimate_model(read_lines(Path(lm_text)), lm_order)
        change.add_words(words, [] if lm or lm_text else new_words)
        return change.write()


class _Change:
    """A system's words and language model, from their files to their new files."""

    def __init__(self, system: SystemFolder) -> None:
        self._system = system
        self._config = SearchConfig.read(system.path / files.SEARCH_CONFIG)
        self._known = SystemWords.read(system.path / files.WORDS)
        self._guessed: dict[str, tuple[str, ...]] = {}
        self._lm: NgramModel | None = None

    def add_lexicon(self, path: Path) -> list[str]:
        """Returns the words that are new."""
        old = self._known.lexicon
        given = listed(path, self._known)
        self._known = replace(self._known, lexicon=old.joined(given))
        return [word for word in given.words if word not in old.words]

    def take_model(self, lm: NgramModel) -> None:
        self._lm = lm
        if self._known.by_letters:
            self._pronounce(lm.words)

    def estimate_model(self, lines: Sequence[str], order: int | None) -> None:
        self._pronounce(lines)
        self._lm = model_of_text(lines, self._known.lexicon, order)

    def add_words(self, spellings: Sequence[str], new_words: Sequence[str]) -> None:
        """Puts into the language model those that it lacks."""
        self._pronounce(spellings)
        lexicon = self._known.lexicon
        words = lexicon.normaliser().words(" ".join(spellings))
        if lost := [
            w for w in words if not any(map(self._known.can_say, lexicon.words.get(w, ())))
        ]:
            raise DataError(
                f"G2P finds no pronunciation for {some_of(lost)}. Write numbers out, or give "
                "it in --lexicon."
            )
        wanted = replace(
            lexicon, words={word: lexicon.words[word] for word in (*words, *new_words)}
        )
        if self._lm is None and not self._system.description.spells_freely:
            self._lm = read_arpa(self._config.lm)
        had = tokens_in_model(wanted, self._lm.words, is_quiet=True) if self._lm else {}
        tokens = [t for word, own in own_tokens(wanted).items() if word not in had for t in own]
        if self._lm:
            self._lm = with_words(self._lm, tokens)
        else:
            self._lm = unigram_model(dict.fromkeys(tokens, 1), max(len(tokens) // 5, 1))

    def write(self) -> Update:
        """Makes and tries all files aside, and keeps those that they replace."""
        assert self._lm
        folder = self._system.path
        tokens = tokens_in_model(self._known.lexicon, self._lm.words, is_quiet=True)
        searched = self._known.in_symbols(tokens, tokens)
        count = len(searched.words)
        if not any(map(tokens.get, searched.words)):
            raise DataError("The language model has no word that this system can pronounce.")
        if SEPARATOR_SYMBOL in searched.inventory:
            # A model may give it twice, or before all words.
            searched.add(SEPARATOR_SYMBOL, (SEPARATOR_SYMBOL,))
            searched.tokens[SEPARATOR_SYMBOL] = ()
        description = self._system.description
        cart = folder / files.CART if description.topology == "hmm" else None
        scales = IMPORTED_SCALES if description.spells_freely else self._config.scales
        beam = default_beam("ctc", scales.lm) if description.spells_freely else self._config.beam
        prior = os.path.relpath(self._config.prior, folder)
        with tempfile.TemporaryDirectory(".partial", ".update.", folder) as name:
            aside = Path(name)
            (aside / files.LEXICON).write_bytes(topology_of(searched, cart).search_lexicon())
            write_arpa(aside / files.LM, self._lm)
            self._known.write(aside / files.WORDS)
            write_search_config(aside / files.SEARCH_CONFIG, scales, beam, prior)
            replace(description, spells_freely=False).write(aside)
            BeamSearch(aside / files.LEXICON, aside / files.LM, aside / files.COMPILED)
            _swap_in(aside, folder)
        return Update(count, self._lm.order, self._guessed)

    def _pronounce(self, texts: Sequence[str]) -> None:
        unknown = self._known.lexicon.normaliser().oov_words(texts)
        found = system_g2p(self._known, self._system.path)(unknown)
        self._known = self._known.adding(found)
        if not self._known.by_letters:
            self._guessed |= {word: spoken[0] for word, spoken in found.items()}


def _swap_in(aside: Path, folder: Path) -> None:
    """What needs room on the disk comes first, so that only renaming follows."""
    names = [path.name for path in aside.iterdir() if path.is_file()]
    (folder / _PREVIOUS).mkdir(exist_ok=True)
    for name in names:
        if (folder / name).exists():
            shutil.copyfile(folder / name, folder / _PREVIOUS / name)
    shutil.rmtree(folder / files.COMPILED, ignore_errors=True)
    for name in (*names, files.COMPILED):
        (aside / name).replace(folder / name)
