"""Word error rates from RASR's recognition logs."""

import os
from collections.abc import Iterable

from sprint_bridge.errors import DataError
from sprint_bridge.log import ensure_logging, log
from sprint_bridge.rasr.transcripts import is_cut, logged_segments
from sprint_bridge.search.word_errors import WordErrors
from sprint_bridge.text import decode, read_bytes


def wer(logs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> WordErrors:
    """Counts the errors in the log of one recognition run, or in those of its parts."""
    ensure_logging()
    result, sources = WordErrors(), dict[str, str]()
    for path in map(str, [logs] if isinstance(logs, str | os.PathLike) else logs):
        text = decode(read_bytes(path, "log"))
        segments = list(logged_segments(text))
        if not any(segment.recognised is not None for segment in segments):
            raise DataError(f"{path} holds no recognition. Give what RASR's `log.channel` got.")
        if is_cut(text):
            raise DataError(f"{path} breaks off after {len(segments)} segments: RASR failed.")
        for segment in segments:
            if segment.recognised is None:
                raise DataError(f"{path} has a segment without a result: RASR did not finish.")
            if segment.name and segment.name in sources:
                raise DataError(
                    f"{segment.name!r} is in both {sources[segment.name]} and {path}. "
                    "Give the logs of one run at a time."
                )
            sources[segment.name] = path
            result.add(segment.reference, segment.recognised, segment.speaker)
    if not result.total.words:
        raise DataError("The logs hold no reference words. The corpus needs transcripts.")
    if cased := sum(n for (a, b), n in result.confusions.items() if a.casefold() == b.casefold()):
        log.warning("%d errors are of letter case; see RASR's `capitalize-transcriptions`.", cased)
    return result
