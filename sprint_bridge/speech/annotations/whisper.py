"""The segments in Whisper's JSON and TSV output. Its other formats are subtitles and text."""

import contextlib
import json
import re
from pathlib import Path

from sprint_bridge.speech.annotations.cues import Cue
from sprint_bridge.util.text import read_text

WHISPER_SUFFIXES = (".json", ".tsv")
_ROW = re.compile(r"^(\d+)\t(\d+)\t(.*)$", re.MULTILINE)  # in milliseconds


def read_whisper(path: Path) -> list[Cue]:
    """Returns none for another kind of file, as many programs leave JSON beside a recording."""
    text = read_text(path, "transcript")
    if text.lower().split()[:3] == ["start", "end", "text"]:
        rows = _ROW.findall(text)
        return [Cue(int(start) / 1000, int(end) / 1000, said, None) for start, end, said in rows]
    with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return [
            Cue(float(one["start"]), float(one["end"]), one["text"].strip(), one.get("speaker"))
            for one in json.loads(text)["segments"]
        ]
    return []
