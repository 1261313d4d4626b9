"""A file's content, read once, for readers that parse it later."""

import io
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias


@dataclass(frozen=True)
class HeldFile:
    """Stands for the file as it was, whatever happens to `path`, which messages still name."""

    path: Path
    content: bytes = field(repr=False)

    def __str__(self) -> str:
        return str(self.path)

    def open(self, mode: str) -> io.BufferedReader:
        assert mode == "rb"
        return io.BufferedReader(io.BytesIO(self.content))


Readable: TypeAlias = Path | HeldFile
AnyFile: TypeAlias = str | os.PathLike[str] | HeldFile
