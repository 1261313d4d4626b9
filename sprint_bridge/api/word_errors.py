"""Word error rates: of RASR's logs, of a system on some data, or between two files."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from sprint_bridge.rasr.word_errors import errors_in_logs
from sprint_bridge.speech.corpus.sources import Patterns
from sprint_bridge.speech.evaluation.file_results import of_files, text_of
from sprint_bridge.speech.evaluation.results import (
    by_lexicon,
    counted,
    without_lexicon,
)
from sprint_bridge.speech.evaluation.system_results import of_system
from sprint_bridge.speech.evaluation.word_errors import WordErrors
from sprint_bridge.speech.language.lexicon import read_lexicon
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import ensure_logging

_Path: TypeAlias = str | os.PathLike[str]


_LOG = re.compile(r"<(\?xml|sprint|corpus|segment|orth|critical-error)\b[^<>]*[=>]")


def wer(
    logs: _Path | Iterable[_Path],
    *more: _Path,
    lexicon: _Path | None = None,
    audio_dir: _Path = "",
    tier: Patterns = (),
    trust_code: bool = False,
) -> WordErrors:
    """Counts word errors. Punctuation, and markers such as [noise] and <UNK>, are no words.

    >>> wer("recognize.log")  # or the logs of a run's parts
    >>> wer("system", "dev")
    >>> wer("reference.ctm", "recognised.ctm")  # or two text files
    >>> wer("system", "dev").compare(wer("other", "dev"))

    Args:
        lexicon: for logs and files, the one that says how words are spelt and which do not count.
        tier: patterns for the names of the ELAN or Praat tiers that hold the references.
    """
    ensure_logging()
    given = [logs] if isinstance(logs, str | os.PathLike) else logs
    paths = [os.fspath(path) for path in (*given, *more)]
    if paths and os.path.isdir(paths[0]):
        if lexicon:
            raise ConfigError("A system has its own lexicon. Leave --lexicon out.")
        return counted(of_system(paths[0], paths[1:], os.fspath(audio_dir), tier, trust_code))
    normaliser = read_lexicon(Path(lexicon)).normaliser() if lexicon else None
    if len(paths) == 2 and not any(map(is_log, paths)):
        results = list(of_files(*paths))
        return counted(by_lexicon(results, normaliser) if normaliser else without_lexicon(results))
    return errors_in_logs(paths, normaliser)


def is_log(path: str) -> bool:
    return _LOG.search(text_of(path)) is not None
