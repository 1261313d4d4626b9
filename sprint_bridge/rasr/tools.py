"""RASR's programs, whose names may end in their build's description, and their logs."""

import glob
import os
from pathlib import Path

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


def log_tail(path: Path) -> str:
    """Returns the end of a tool's log, where its error is."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return file.read().decode(errors="replace")
