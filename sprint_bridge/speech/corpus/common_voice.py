"""Common Voice's tables, such as train.tsv, whose audio is in the folder `clips` beside them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.text import file_name, read_text

# A speaker is a hash, whose start is enough to tell it from the others.
_LONG_HASH = re.compile(r"^([0-9a-f]{16})[0-9a-f]{112}$")
# Common Voice quotes nothing, and has lone quotation marks. A spreadsheet quotes whole cells.
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def read_common_voice(path: Path, audio_dir: str, problems: Problems) -> Iterator[Utterance]:
    lines = enumerate(read_text(path, "Common Voice table").split("\n"), 1)
    rows = ((number, _cells(line)) for number, line in lines if line.strip())
    headers = ([cell.lower() for cell in cells] for _, cells in rows)
    if not (header := next((h for h in headers if {"path", "sentence"} <= set(h)), None)):
        raise DataError(
            f"{path} is no Common Voice table, which has the columns `path` and `sentence` "
            "with tabs between them."
        )
    seen = set()
    for number, cells in rows:
        row = dict(zip(header, cells, strict=False))
        if any(cells[len(header) :]) or "sentence" not in row or not row.get("path"):
            problems.add(f"Lines of {path} that do not fit its columns", str(number))
            continue
        name = file_name(row["path"])
        if name in seen:
            problems.add(f"Duplicate names in {path}", name)
            continue
        seen.add(name)
        places = [os.path.join(audio_dir or path.parent / "clips", name), str(path.parent / name)]
        yield Utterance(
            name=name,
            recording=Path(name).stem,
            audio=next(filter(os.path.exists, places), places[0]),
            speaker=_LONG_HASH.sub(r"\1", row.get("client_id", "")) or None,
            text=" ".join(row["sentence"].split()),
        )


def _cells(line: str) -> list[str]:
    cells = (cell.strip() for cell in line.split("\t"))
    return [cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell for cell in cells]
