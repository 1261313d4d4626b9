"""`ship`: a small copy of a system, for those who only recognise and align."""

import os
from dataclasses import replace
from pathlib import Path

from sprint_bridge.nn.io import system_files as files
from sprint_bridge.nn.io.checkpoint import read_checkpoint, write_checkpoint
from sprint_bridge.speech.system.parts import SystemModels, Writer
from sprint_bridge.speech.system.system import System
from sprint_bridge.util.atomic import is_vacant
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import ensure_logging


def ship(system: str | os.PathLike[str], output: str | os.PathLike[str]) -> int:
    """Copies what recognition, alignment and `update` need. Returns the copy's size in bytes.

    A model that scores in `int8`, as one with a pretrained encoder does, is also stored so.

    >>> ship("system", "shipped")
    """
    ensure_logging()
    target = Path(output)
    whole = System.read(system)
    if not is_vacant(target, files.FOLDER):
        raise ConfigError(f"{target} exists. Give --output a new folder.")
    writers = dict(whole.models.files)
    in_int8 = {files.MODEL: whole.description.precision == "int8", files.ALIGNER: False}
    for name in in_int8.keys() & writers.keys():
        writers[name] = _for_scoring(writers[name], in_int8[name])
    replace(whole, models=SystemModels(writers)).save(target / files.FOLDER)
    return sum(path.stat().st_size for path in target.rglob("*") if path.is_file())


def _for_scoring(copy: Writer, in_int8: bool) -> Writer:
    """Works on a copy, as making that is what notices a change of the system meanwhile."""

    def write(path: Path) -> None:
        copy(path)
        write_checkpoint(path, read_checkpoint(path, training_state=False), in_int8=in_int8)

    return write
