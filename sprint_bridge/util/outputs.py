"""Guards the files that a command is asked to write."""

import os
from pathlib import Path

from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.extras import require_extra


def new_output(path: str | os.PathLike[str], force: bool) -> Path:
    output = Path(path)
    if output.is_dir() and not (output / "saved_model.pb").exists():
        raise ConfigError(f"{output} is a folder. Name a file.")
    if output.exists() and not force:
        raise ConfigError(f"{output} exists. Give --force to replace it.")
    return output


def new_picture(path: str | os.PathLike[str], force: bool) -> Path:
    require_extra("plot", "--plot")
    if Path(path).suffix.lower() not in (".png", ""):
        raise ConfigError(f"A picture is written as PNG, so {path} must end in .png.")
    return new_output(path, force)
