"""What the ways to run RASR's newer search have in common: their files, and their result."""

from dataclasses import dataclass
from pathlib import Path

from sprint_bridge.errors import DataError
from sprint_bridge.formats.rasr_config import RasrConfig

CONFIG = "search.config"
_FILE_KEYS = ("lexicon.file", "lm.file", "prior-file")


@dataclass(frozen=True)
class Found:
    """The best path's lemmas with the frame after each, and the best word sequences in order."""

    traceback: list[tuple[str, int]]
    n_best: list[str]


def search_files(folder: Path) -> dict[str, str]:
    """Returns the files that the folder's config names, by key. librasr exits if one is missing."""
    config = RasrConfig.read(folder / CONFIG)
    files = {key: config.get(f"lib-rasr.{key}") or "" for key in _FILE_KEYS}
    for key, name in files.items():
        if not (folder / name).is_file():
            raise DataError(
                f"{folder / name}, the search's `{key}`, is missing. Run `build` again."
            )
    if not config.get("lib-rasr.label-scorer.type"):
        raise DataError(f"{folder / CONFIG} lacks `label-scorer.type`, without which RASR hangs.")
    return files
