"""RASR's programs, whose names may end in their build's description, and their logs."""

import glob
import os
from pathlib import Path

from sprint_bridge.errors import ConfigError

_TAIL_BYTES = 16384


def find_tool(name: str, folder: str | Path | None = None) -> Path | None:
    """Looks in `folder`, or else in RASR_BIN and on the PATH."""
    folders = [str(folder)] if folder else [os.environ.get("RASR_BIN", ""), *os.get_exec_path()]
    for place in map(Path, filter(None, folders)):
        ending = f"{glob.escape(name)}.*-*"
        for path in (
            place / name,
            *sorted(place.glob(ending)),
            *sorted(place.glob(f"arch/*/{ending}")),
        ):
            if path.is_file() and os.access(path, os.X_OK):
                return path.absolute()
    return None


def require_tool(name: str, user: str) -> str:
    if (path := find_tool(name)) is None:
        raise ConfigError(
            f"{user} needs RASR's {name}. Build RASR (github.com/rwth-i6/rasr) with its Python "
            "module, and put its programs on the PATH or name their folder in RASR_BIN."
        )
    return str(path)


def log_tail(path: Path) -> str:
    """Returns the end of a tool's log, where its error is."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return file.read().decode(errors="replace")
