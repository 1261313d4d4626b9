"""Word error rates: of RASR's logs, of a system on some data, or between two files."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from sprint_bridge.corpus.problems import Problems
from sprint_bridge.corpus.sources import read_utterances
from sprint_bridge.errors import ConfigError, DataError, some_of
from sprint_bridge.formats.ctm import read_ctm
from sprint_bridge.formats.system import SEARCH_CONFIG, open_system
from sprint_bridge.language.lexicon import read_lexicon
from sprint_bridge.language.spelling import without_markers
from sprint_bridge.log import ensure_logging, log
from sprint_bridge.rasr.transcripts import is_cut, logged_segments
from sprint_bridge.recogniser.recogniser import Recogniser
from sprint_bridge.search.config import SearchConfig
from sprint_bridge.search.word_errors import WordErrors
from sprint_bridge.text import decode, read_bytes, read_text

_Path: TypeAlias = str | os.PathLike[str]

_LOG = re.compile(r"<(\?xml|sprint|corpus|segment|orth|critical-error)\b[^<>]*[=>]")
_CTM_LINE = re.compile(r"^\S+[ \t]+\S+([ \t]+\d+[.,]\d+){2}[ \t]+\S", re.M)


@dataclass(frozen=True)
class _Result:
    """What was said and what was recognised in one segment."""

    reference: Sequence[str]
    recognised: Sequence[str]
    speaker: str | None = None


def wer(
    logs: _Path | Iterable[_Path], *more: _Path, audio_dir: _Path = "", trust_code: bool = False
) -> WordErrors:
    """Counts word errors. Markers such as [noise] and <UNK> are no words.

    >>> wer("recognize.log")  # or the logs of a run's parts
    >>> wer("system", "dev")
    >>> wer("reference.ctm", "recognised.ctm")  # or two text files
    """
    ensure_logging()
    given = [logs] if isinstance(logs, str | os.PathLike) else logs
    paths = [os.fspath(path) for path in (*given, *more)]
    if paths and os.path.isdir(paths[0]):
        return _counted(list(_of_system(paths[0], paths[1:], os.fspath(audio_dir), trust_code)))
    if len(paths) == 2 and not any(_LOG.search(_text(path)) for path in paths):
        return _counted(list(_of_files(*paths)))
    return _counted(list(_of_logs(paths)))


def _counted(results: list[_Result]) -> WordErrors:
    references = [_plain(result.reference) for result in results]
    recognised = [_plain(result.recognised) for result in results]
    # What is all in capitals says nothing of letter case.
    if any("".join(map("".join, side)).isupper() for side in (references, recognised)):
        for words in (*references, *recognised):
            words[:] = map(str.upper, words)
    errors = WordErrors()
    for reference, words, result in zip(references, recognised, results, strict=True):
        errors.add(reference, words, result.speaker)
    if not errors.total.words:
        raise DataError("There are no reference words. The corpus needs transcripts.")
    if cased := sum(n for (a, b), n in errors.confusions.items() if a.lower() == b.lower()):
        log.warning("%d errors are only of letter case.", cased)
    return errors


def _plain(words: Sequence[str]) -> list[str]:
    """A lexicon's entry with blanks counts as the words that it is printed as."""
    return " ".join(without_markers(words)).split()


def _of_logs(paths: list[str]) -> Iterator[_Result]:
    sources: dict[str, str] = {}
    for path in paths:
        text = _text(path)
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
            yield _Result(segment.reference, segment.recognised, segment.speaker)


def _of_system(system: str, data: list[str], audio_dir: str, trust_code: bool) -> Iterator[_Result]:
    search = SearchConfig.read(open_system(system).path / SEARCH_CONFIG)
    if not data:
        raise ConfigError(f"After {system}, give a Kaldi data folder or a Bliss corpus.")
    problems = Problems()
    utterances = [u for name in data for u in read_utterances(name, audio_dir, problems, True)]
    problems.raise_any()
    spellings = read_lexicon(search.lexicon).normaliser()
    recogniser = Recogniser(system, trust_code=trust_code)
    transcripts = list(recogniser.transcribe_all(data, audio_dir=audio_dir))
    for utterance, transcript in zip(utterances, transcripts, strict=True):
        yield _Result(spellings.words(utterance.text), transcript.words, utterance.speaker)


def _of_files(reference: str, recognised: str) -> Iterator[_Result]:
    paths = (reference, recognised)
    if any(path.endswith(".ctm") or _CTM_LINE.search(_text(path)) for path in paths):
        spoken, found = map(_words_by_channel, paths)
        # A CTM has no line for a recording without words, so only a total mismatch shows.
        unmatched = list(found) if spoken.keys().isdisjoint(found) else []
    else:
        spoken, found = map(_words_by_name, paths)
        unmatched = sorted(spoken.keys() ^ found.keys())
    if unmatched:
        raise DataError(
            f"Only one of {reference} and {recognised} has {some_of(unmatched)}. Both must name "
            "the same segments, at the start of each line."
        )
    for name in spoken | found:
        yield _Result(spoken.get(name, ()), found.get(name, ()))


def _words_by_channel(path: str) -> dict[str, list[str]]:
    words: dict[str, list[str]] = {}
    for word in read_ctm(path):
        words.setdefault(f"{word.file} {word.channel}", []).append(word.word)
    return words


def _words_by_name(path: str) -> dict[str, list[str]]:
    """A name ends at a tab, as `transcribe` writes it, or else at a blank, as in Kaldi's `text`."""
    words: dict[str, list[str]] = {}
    for line in filter(None, map(str.strip, read_text(path, "transcript file").split("\n"))):
        name = line.partition("\t")[0].strip() if "\t" in line else line.split()[0]
        if name in words:
            raise DataError(f"{path} has two lines for {name!r}. Each must start with a segment.")
        words[name] = line.removeprefix(name).split()
    return words


def _text(path: str) -> str:
    return decode(read_bytes(path, "file"), f"file {path}")
