"""The names in a system's folder, and what scoring its model needs. See docs/formats.md."""

import contextlib
import json
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from sprint_bridge.nn.io.rasr_config import RasrConfig
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import BridgeError, ConfigError, DataError
from sprint_bridge.util.held_file import HeldFile
from sprint_bridge.util.versions import Version, VersionChangedError, finish_save

Value = TypeVar("Value")

FORMAT_VERSION = 3
FOLDER = "recogniser"
DESCRIPTION = "recogniser.json"
MODEL = "model.h5"
ONNX_FOLDER = "onnx"
ONNX_MODEL = f"{ONNX_FOLDER}/model.onnx"  # in place of MODEL
ONNX_OPTIONS = "onnx.json"
ALIGNER = "aligner.h5"
MODEL_CONFIG = "model.config"  # Python, so it is only run on request
SEARCH_CONFIG = "search.config"
PRIOR = "prior.xml"
LEXICON = "lexicon.xml"
LM = "lm.arpa"
WORDS = "words.json"
CART = "cart.xml"
G2P_MODEL = "pronouncing.npz"
COMPILED = "compiled"  # the search's tree and n-grams, which it can make again
SPACE = "|"  # what the search of a system that spells freely puts between words
PREVIOUS = "previous"  # the files that the last update replaced

MODEL_ENTRIES = (MODEL, ONNX_FOLDER, ONNX_OPTIONS, ALIGNER, MODEL_CONFIG, PRIOR)
MODEL_FILES = (*MODEL_ENTRIES, ONNX_MODEL)
ENTRIES = (*MODEL_ENTRIES, DESCRIPTION, SEARCH_CONFIG, LEXICON, LM, WORDS, CART, G2P_MODEL)
_MAX_TRIES = 50
_MAX_OOV_COST = 1000


@dataclass(frozen=True)
class Description:
    """What recogniser.json says."""

    topology: str  # hmm or ctc
    precision: str = "float32"  # in which it scores, unless the user asks for another
    separator: int | None = None  # the class that a ready CTC model puts between words
    spells_freely: bool = False  # whether the search's words are only letters
    confidence: Sequence[float] = ()  # the weights that the dev set gave
    knows_noise: bool = False  # Builds before 0.4.0 trained on no stretch without speech.
    is_unspaced: bool = False  # whether its language is written without spaces between words
    rejects: bool = False  # whether speech that the language model does not cover gets no words
    phrases: Sequence[Sequence[str]] = ()  # the words of the only sentences, while it rejects
    hotwords: Sequence[str] = ()  # what `update --words` gave a system that spells freely
    oov_cost: float | None = None  # -log p of a word that is spelt; None for a closed vocabulary
    spelling_shift: Sequence[float] = ()  # the `ScaleShift` for a search that spells

    def __post_init__(self) -> None:
        if self.topology not in ("hmm", "ctc"):
            raise ValueError(f"the topology is {self.topology!r}")
        if self.precision not in ("float32", "float16", "int8"):
            raise ValueError(f"the precision is {self.precision!r}")
        if len(self.confidence) not in (0, 4) or not all(map(math.isfinite, self.confidence)):
            raise ValueError("`confidence` is not four numbers")
        if not abs(self.oov_cost or 0) <= _MAX_OOV_COST:
            raise ValueError(f"`oov_cost` is not within {_MAX_OOV_COST} of 0")
        if len(shift := self.spelling_shift) not in (0, 3) or not all(map(math.isfinite, shift)):
            raise ValueError("`spelling_shift` is not three numbers")
        if not isinstance(self.rejects, bool):
            raise ValueError("`rejects` is neither true nor false")
        for words in (self.hotwords, *self.phrases):
            if isinstance(words, str) or not all(isinstance(word, str) for word in words):
                raise ValueError("`hotwords` or one of `phrases` is no list of texts")

    def write(self, folder: Path) -> None:
        described = asdict(self) | {"format": FORMAT_VERSION}
        write_file(folder / DESCRIPTION, json.dumps(described, indent=1).encode())


@dataclass(frozen=True)
class SystemFolder:
    """One version of a system's folder, with its small files. `read_whole` gives one.

    Args:
        front_end: only for format 1, whose checkpoint does not hold its own.
    """

    version: Version
    description: Description
    front_end: dict[str, Any] | None
    search_config: RasrConfig
    prior_name: str
    prior: HeldFile | None

    @classmethod
    def open(cls, name: str | os.PathLike[str]) -> "SystemFolder":
        """Is for a folder that nobody else writes."""
        return cls.of(_version(system_folder(name)))

    @classmethod
    def of(cls, version: Version) -> "SystemFolder":
        description, front_end = _read_description(version.path(DESCRIPTION))
        config = RasrConfig.read(version.path(SEARCH_CONFIG), folder=version.folder)
        prior_name = config.get("prior-file") or PRIOR
        prior = None
        with contextlib.suppress(OSError):  # Whoever needs it says what is wrong.
            prior = HeldFile(version.folder / prior_name, version.path(prior_name).read_bytes())
        return cls(version, description, front_end, config, prior_name, prior)

    @property
    def path(self) -> Path:
        return self.version.folder

    @property
    def model(self) -> Path:
        return self.file(ONNX_MODEL if self.version.identities[ONNX_OPTIONS] else MODEL)

    def file(self, name: str) -> Path:
        return self.version.path(name)


def is_system(name: str | os.PathLike[str]) -> bool:
    return any(_has_description(Path(name, inner)) for inner in ("", FOLDER))


def system_folder(name: str | os.PathLike[str]) -> Path:
    """Takes the folder that `build` wrote, or a copy of its subfolder `recogniser`."""
    if not is_system(name):
        raise ConfigError(f"{name} is no finished system. Give the --output of `build`.")
    folder = Path(name).absolute()
    return folder if _has_description(folder) else folder / FOLDER


def read_whole(name: str | os.PathLike[str], read: Callable[[SystemFolder], Value]) -> Value:
    """Calls `read`, again if a save gets in its way. It must `check` the files that it took."""
    folder = system_folder(name)
    finish_save(folder)
    for _ in range(_MAX_TRIES):
        version = _version(folder)
        with contextlib.suppress(VersionChangedError):
            try:
                found = SystemFolder.of(version)
                version.check()
                return read(found)
            except (BridgeError, OSError):
                version.check()
                raise
    raise VersionChangedError(folder)


def _version(folder: Path) -> Version:
    return Version.of(folder, (*ENTRIES, ONNX_MODEL))


def _has_description(folder: Path) -> bool:
    return (folder / DESCRIPTION).is_file() or Version.of(folder, ()).path(DESCRIPTION).is_file()


def _read_description(path: Path) -> tuple[Description, dict[str, Any] | None]:
    try:
        stored = dict(json.loads(path.read_bytes()))
        version = stored.pop("format")
        if version > FORMAT_VERSION:
            raise DataError(f"{path} is of a newer release. Upgrade sprint_bridge.")
        if version > 1:
            return Description(**stored), None
        rate = int(stored["sample_rate"])
        front_end = {"class": "log_mel", "sample_rate": rate, "mean_of_speech": False}
        return Description(stored["topology"]), front_end
    except (ValueError, TypeError, KeyError) as error:
        raise DataError(
            f"{path} is damaged ({error}). Remove it, and run `build` again."
        ) from error
