"""The folder that holds a finished recogniser. See docs/formats.md."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sprint_bridge.errors import ConfigError, DataError
from sprint_bridge.formats.atomic import write_file

FORMAT_VERSION = 2
FOLDER = "recogniser"
DESCRIPTION = "recogniser.json"
MODEL = "model.h5"
MODEL_CONFIG = "model.config"  # Python, so it is only run on request
SEARCH_CONFIG = "search.config"
PRIOR = "prior.xml"
LEXICON = "lexicon.xml"
LM = "lm.arpa"
PRONOUNCER = "pronouncing.npz"  # only if the lexicon is large enough to learn from
COMPILED = "compiled"  # the search's tree and n-grams, which it can make again


@dataclass(frozen=True)
class SystemFolder:
    """Where a system's files are, and what recogniser.json says of them."""

    path: Path
    topology: str  # hmm or ctc
    # Only for format 1, whose checkpoint does not hold its front end.
    front_end: dict[str, Any] | None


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
        stored = json.loads(path.read_bytes())
        if stored["format"] > FORMAT_VERSION:
            raise DataError(f"{path} is of a newer release. Upgrade sprint_bridge.")
        if stored["topology"] not in ("hmm", "ctc"):
            raise ValueError(f"the topology is {stored['topology']!r}")
        front_end = None
        if stored["format"] == 1:
            rate = int(stored["sample_rate"])
            front_end = {"class": "log_mel", "sample_rate": rate, "mean_of_speech": False}
        return SystemFolder(folder, stored["topology"], front_end)
    except (ValueError, TypeError, KeyError) as error:
        raise DataError(
            f"{path} is damaged ({error}). Remove it, and run `build` again."
        ) from error


def write_description(folder: Path, topology: str) -> None:
    described = {"topology": topology, "format": FORMAT_VERSION}
    write_file(folder / DESCRIPTION, json.dumps(described, indent=1).encode())
