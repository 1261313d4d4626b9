"""The parts of a system. Most are slow to parse and seldom needed, so they wait for first use."""

import functools
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeAlias, TypeVar

from sprint_bridge.nn.io.cart import Node
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.speech.language.arpa import NgramModel, write_arpa
from sprint_bridge.speech.language.g2p import G2pModel
from sprint_bridge.speech.language.lexicon import Lexicon, read_lexicon
from sprint_bridge.speech.search.network import SearchNetwork, compile_network
from sprint_bridge.speech.search.system_words import SystemWords
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.held_file import HeldFile, Readable
from sprint_bridge.util.versions import VersionChangedError, identity

Value = TypeVar("Value")
Writer: TypeAlias = Callable[[Path], object]


@dataclass(frozen=True, eq=False)
class Part(Generic[Value]):
    """The content of one file: `read` gives its value, and `write` puts it at a path.

    Args:
        path: where it was read from, for messages and for other programs.
    """

    read: Callable[[], Value]
    write: Writer
    path: Path | None = None

    @staticmethod
    def of(value: Value, write: Writer) -> "Part[Value]":
        return Part(lambda: value, write)

    @staticmethod
    def held(file: Readable, parse: Callable[[HeldFile], Value]) -> "Part[Value]":
        """Keeps the file's bytes, and parses them once."""
        try:
            held = file if isinstance(file, HeldFile) else HeldFile(file, file.read_bytes())
        except OSError as error:
            raise DataError(f"Cannot read {file}: {error.strerror}.") from error
        parsed = functools.cache(lambda: parse(held))
        return Part(parsed, lambda target: write_file(target, held.content), held.path)

    @staticmethod
    def on_disk(path: Path, parse: Callable[[Path], Value]) -> "Part[Value]":
        """Is for a file that is too large to keep. Using it after a change is an error."""
        return Part(_if_unchanged(path, lambda: parse(path)), copier(path), path)


def copier(path: Path) -> Writer:
    """Returns a function that copies a file or folder, unless that has changed by then."""
    copy = shutil.copytree if path.is_dir() else shutil.copyfile
    return _if_unchanged(path, functools.partial(copy, path))


def _if_unchanged(path: Path, use: Callable[..., Value]) -> Callable[..., Value]:
    expected = identity(path)

    def checked(*arguments: Path) -> Value:
        try:
            return use(*arguments)
        finally:
            if identity(path) != expected:
                raise VersionChangedError(path)

    return checked


@dataclass(frozen=True, eq=False)
class SystemModels:
    """The networks of a system.

    Args:
        files: what writes the weights, the prior and any code, by their names in the folder.
        main, aligning: the loaded networks, which `System.open` sets. The latter is a monophone
            HMM that places boundaries, and not every CTC system has one.
    """

    files: Mapping[str, Writer]
    main: AcousticModel | None = None
    aligning: AcousticModel | None = None


@dataclass(frozen=True)
class SystemLexicon:
    """All known words in the user's phonemes, and what spells further words in classes.

    Args:
        words: None in format 1.
        tree: a hybrid's decision tree.
    """

    words: Part[SystemWords] | None
    g2p: Part[G2pModel] | None = None
    tree: Part[Node] | None = None


@dataclass(frozen=True, eq=False)
class LanguageModel:
    """The n-grams, and the lexicon that spells their words in the model's classes.

    Args:
        compiled: both as the search reads them, if that form is at hand.
    """

    ngrams: Part[NgramModel]
    search_lexicon: Part[Lexicon]
    compiled: SearchNetwork | None = None

    @classmethod
    def of(cls, ngrams: NgramModel, search_lexicon: bytes) -> "LanguageModel":
        """`search_lexicon` is Bliss XML."""
        return cls(
            Part.of(ngrams, lambda path: write_arpa(path, ngrams)),
            Part.held(HeldFile(Path("lexicon"), search_lexicon), read_lexicon),
        )

    @functools.cached_property
    def network(self) -> SearchNetwork:
        if self.compiled:
            return self.compiled
        ngrams = self.ngrams.read()
        own = NgramModel(ngrams.tokens, list(ngrams.ngrams))  # Compiling empties that list.
        content = compile_network(self.search_lexicon.read, lambda: own, "system", "system")
        return SearchNetwork(content)
