"""The folder that holds a finished recogniser. See docs/formats.md."""

import json
import math
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import ConfigError, DataError

FORMAT_VERSION = 2
FOLDER = "recogniser"
DESCRIPTION = "recogniser.json"
MODEL = "model.h5"
ONNX_MODEL = "onnx/model.onnx"  # in place of MODEL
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


@dataclass(frozen=True)
class Description:
    """What recogniser.json says."""

    topology: str  # hmm or ctc
    precision: str = "float32"  # in which it scores, unless the user asks for another
    separator: int | None = None  # the class that a ready CTC model puts between words
    spells_freely: bool = False  # whether the search's words are only letters
    confidence: Sequence[float] = ()  # the weights that the dev set gave
    knows_noise: bool = False  # Builds before 0.4.0 trained on no stretch without speech.

    def __post_init__(self) -> None:
        if self.topology not in ("hmm", "ctc"):
            raise ValueError(f"the topology is {self.topology!r}")
        if self.precision not in ("float32", "float16", "int8"):
            raise ValueError(f"the precision is {self.precision!r}")
        if len(self.confidence) not in (0, 4) or not all(map(math.isfinite, self.confidence)):
            raise ValueError("`confidence` is not four numbers")

    def write(self, folder: Path) -> None:
        described = asdict(self) | {"format": FORMAT_VERSION}
        write_file(folder / DESCRIPTION, json.dumps(described, indent=1).encode())


@dataclass(frozen=True)
class SystemFolder:
    """Where a system's files are, and what recogniser.json says of them."""

    path: Path
    description: Description
    # Only for format 1, whose checkpoint does not hold its front end.
    front_end: dict[str, Any] | None = None

    @property
    def model(self) -> Path:
        return self.path / (ONNX_MODEL if (self.path / ONNX_OPTIONS).exists() else MODEL)


def is_system(name: str | os.PathLike[str]) -> bool:
    return any(Path(name, inner, DESCRIPTION).is_file() for inner in ("", FOLDER))


def open_system(name: str | os.PathLike[str]) -> SystemFolder:
    """Takes the folder that `build` wrote, or a copy of its subfolder `recogniser`."""
    if not is_system(name):
        raise ConfigError(f"{name} is no finished system. Give the --output of `build`.")
    folder = Path(name).absolute()
    if not (folder / DESCRIPTION).is_file():
        folder /= FOLDER
    path = folder / DESCRIPTION
    try:
        stored = dict(json.loads(path.read_bytes()))
        version = stored.pop("format")
        if version > FORMAT_VERSION:
            raise DataError(f"{path} is of a newer release. Upgrade sprint_bridge.")
        if version > 1:
            return SystemFolder(folder, Description(**stored))
        rate = int(stored["sample_rate"])
        front_end = {"class": "log_mel", "sample_rate": rate, "mean_of_speech": False}
        return SystemFolder(folder, Description(stored["topology"]), front_end)
    except (ValueError, TypeError, KeyError) as error:
        raise DataError(
            f"{path} is damaged ({error}). Remove it, and run `build` again."
        ) from error
