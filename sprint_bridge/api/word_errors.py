"""Word error rates: of RASR's logs, of a system on some data, or between two files."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from sprint_bridge.nn.io.system_files import SEARCH_CONFIG, WORDS, SystemFolder, open_system
from sprint_bridge.rasr.transcripts import is_cut, logged_segments
from sprint_bridge.speech.annotations.ctm import read_ctm
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.sources import read_utterances
from sprint_bridge.speech.language.lexicon import read_lexicon
from sprint_bridge.speech.language.normaliser import TextNormaliser
from sprint_bridge.speech.language.spelling import Spellings, is_marker, plain
from sprint_bridge.speech.recognition.recogniser import Recogniser
from sprint_bridge.speech.search.config import SearchConfig
from sprint_bridge.speech.search.system_words import SystemWords
from sprint_bridge.speech.search.word_errors import WordErrors
from sprint_bridge.util.errors import ConfigError, DataError, some_of
from sprint_bridge.util.log import ensure_logging, log
from sprint_bridge.util.text import decode, read_bytes, read_text

_Path: TypeAlias = str | os.PathLike[str]
_Sentences: TypeAlias = list[Sequence[str]]

_LOG = re.compile(r"<(\?xml|sprint|corpus|segment|orth|critical-error)\b[^<>]*[=>]")
_CTM_LINE = re.compile(r"\s*(;;|\S+\s+\S+(\s+\d+[.,]\d+){2}\s+\S)")


@dataclass(frozen=True)
class _Result:
    """What was said and what was recognised in one segment."""

    reference: Sequence[str]
    recognised: Sequence[str]
    speaker: str | None = None

    def read_by(self, read: Callable[[str], list[str]]) -> "_Result":
        return _Result(
            read(" ".join(self.reference)), read(" ".join(self.recognised)), self.speaker
        )


def wer(
    logs: _Path | Iterable[_Path],
    *more: _Path,
    lexicon: _Path | None = None,
    audio_dir: _Path = "",
    trust_code: bool = False,
) -> WordErrors:
    """Counts word errors. Punctuation, and markers such as [noise] and <UNK>, are no words.

    >>> wer("recognize.log")  # or the logs of a run's parts
    >>> wer("system", "dev")
    >>> wer("reference.ctm", "recognised.ctm")  # or two text files

    Args:
        lexicon: for logs and files, the one that says how words are spelt and which do not count.
    """
    ensure_logging()
    given = [logs] if isinstance(logs, str | os.PathLike) else logs
    paths = [os.fspath(path) for path in (*given, *more)]
    if paths and os.path.isdir(paths[0]):
        if lexicon:
            raise ConfigError("A system has its own lexicon. Leave --lexicon out.")
        return _counted(_of_system(paths[0], paths[1:], os.fspath(audio_dir), trust_code))
    normaliser = read_lexicon(Path(lexicon)).normaliser() if lexicon else None
    if len(paths) == 2 and not any(_LOG.search(_text(path)) for path in paths):
        results = list(_of_files(*paths))
        return _counted(
            _by_lexicon(results, normaliser) if normaliser else _without_lexicon(results)
        )
    return errors_in_logs(paths, normaliser)


def errors_in_logs(paths: list[str], normaliser: TextNormaliser | None) -> WordErrors:
    """Takes RASR's logs, and the normaliser of its lexicon if that is known."""
    results = list(_of_logs(paths))
    if normaliser:
        return _counted(_by_lexicon(results, normaliser))
    # What RASR recognises is spelt as in its lexicon, with any punctuation that belongs to a word.
    vocabulary = dict.fromkeys(chain.from_iterable(result.recognised for result in results))
    return _counted(_as_spelt(results, TextNormaliser(tuple(vocabulary))))


def _by_lexicon(results: list[_Result], normaliser: TextNormaliser) -> list[_Result]:
    return [one.read_by(lambda text: normaliser.scored(normaliser.words(text))) for one in results]


def _without_lexicon(results: list[_Result]) -> list[_Result]:
    recognised = (" ".join(result.recognised) for result in results)
    return _as_spelt(results, TextNormaliser.without_lexicon(recognised))


def _as_spelt(results: list[_Result], normaliser: TextNormaliser) -> list[_Result]:
    """Takes punctuation and markers out of both sides, and keeps their letter case."""

    def scored(text: str) -> list[str]:
        return normaliser.scored(word.spelling for word in normaliser.read(text))

    return [result.read_by(scored) for result in results]


def _counted(results: list[_Result]) -> WordErrors:
    references, recognised = _in_like_case(
        [result.reference for result in results], [result.recognised for result in results]
    )
    errors = WordErrors()
    for reference, words, result in zip(references, recognised, results, strict=True):
        errors.add(reference, words, result.speaker)
    if not errors.total.words:
        raise DataError("There are no reference words. The corpus needs transcripts.")
    if cased := sum(n for (a, b), n in errors.confusions.items() if a.lower() == b.lower()):
        log.warning("%d errors are only of letter case.", cased)
    return errors


def _in_like_case(*sides: _Sentences) -> list[_Sentences]:
    """A side that is all in capitals, or has none, says nothing of letter case."""
    for is_in_case in (str.isupper, str.islower):
        for side in sides:
            if is_in_case("".join(words := dict.fromkeys(chain.from_iterable(side)))):
                spellings = Spellings(words)
                written = set(chain.from_iterable(chain(*sides)))
                cased = {w: (spellings.candidates(w) or [w])[0] for w in written}
                return [[[cased[word] for word in sentence] for sentence in one] for one in sides]
    return list(sides)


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


def _of_system(system: str, data: list[str], audio_dir: str, trust_code: bool) -> list[_Result]:
    opened = open_system(system)
    if not data:
        raise ConfigError(f"After {system}, give a Kaldi data folder or a Bliss corpus.")
    problems = Problems()
    utterances = [u for name in data for u in read_utterances(name, audio_dir, problems, True)]
    problems.raise_any()
    recogniser = Recogniser(system, trust_code=trust_code)
    normaliser = _normaliser_of(opened)
    transcripts = list(recogniser.transcribe_all(data, audio_dir=audio_dir))
    results = [
        _Result(utterance.text.split(), transcript.words, utterance.speaker)
        for utterance, transcript in zip(utterances, transcripts, strict=True)
    ]
    if opened.description.spells_freely:
        return _without_lexicon(results)
    return _by_lexicon(results, normaliser)


def _normaliser_of(system: SystemFolder) -> TextNormaliser:
    """The search's lexicon may have been edited, but lacks further spellings and some words."""
    lexicon = read_lexicon(SearchConfig.read(system.path / SEARCH_CONFIG).lexicon)
    if (system.path / WORDS).exists():
        lexicon = SystemWords.read(system.path / WORDS).lexicon.joined(lexicon)
    return lexicon.normaliser()


def _of_files(reference: str, recognised: str) -> Iterator[_Result]:
    paths = (reference, recognised)
    if any(map(_is_ctm, paths)):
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


def _is_ctm(path: str) -> bool:
    lines = list(filter(str.strip, _text(path).split("\n")))
    timed = sum(_CTM_LINE.match(line) is not None for line in lines)
    return path.lower().endswith(".ctm") or 2 * timed > len(lines)


def _words_by_channel(path: str) -> dict[str, list[str]]:
    words: dict[str, list[str]] = {}
    for word in read_ctm(path):
        # A CTM has `_` for each space in a word.
        text = word.word if is_marker(word.word) else word.word.replace("_", " ")
        words.setdefault(f"{word.file} {word.channel}", []).append(text)
    return words


def _words_by_name(path: str) -> dict[str, list[str]]:
    """A name ends at a tab, as `transcribe` writes it, or else at a blank, as in Kaldi's `text`."""
    # Files that were joined have a byte-order mark at each seam.
    text = read_text(path, "transcript file").replace("\ufeff", "")
    lines = [line.lstrip() for line in text.split("\n") if line.strip()]
    has_tabs = any("\t" in line.rstrip() for line in lines)
    words: dict[str, list[str]] = {}
    for line in lines:
        written = line.partition("\t")[0] if has_tabs and "\t" in line else line.split()[0]
        if (name := plain(written.strip())) in words:
            raise DataError(f"{path} has two lines for {name!r}. Each must start with a segment.")
        words[name] = line.removeprefix(written).split()
    return words


def _text(path: str) -> str:
    return decode(read_bytes(path, "file"), f"file {path}")
