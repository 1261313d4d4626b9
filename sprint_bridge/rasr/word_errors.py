"""Counts the word errors in RASR's recognition logs."""

from collections.abc import Iterator
from itertools import chain

from sprint_bridge.rasr.transcripts import is_cut, logged_segments
from sprint_bridge.speech.evaluation.file_results import text_of
from sprint_bridge.speech.evaluation.results import Result, as_spelt, by_lexicon, counted
from sprint_bridge.speech.evaluation.word_errors import WordErrors
from sprint_bridge.speech.language.normaliser import TextNormaliser
from sprint_bridge.util.errors import DataError


def errors_in_logs(paths: list[str], normaliser: TextNormaliser | None) -> WordErrors:
    """Takes RASR's logs, and the normaliser of its lexicon if that is known."""
    results = list(_of_logs(paths))
    if normaliser:
        return counted(by_lexicon(results, normaliser))
    # What RASR recognises is spelt as in its lexicon, with any punctuation that belongs to a word.
    vocabulary = dict.fromkeys(chain.from_iterable(result.recognised for result in results))
    return counted(as_spelt(results, TextNormaliser(tuple(vocabulary))))


def _of_logs(paths: list[str]) -> Iterator[Result]:
    sources: dict[str, str] = {}
    for path in paths:
        text = text_of(path)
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
            yield Result(segment.reference, segment.recognised, segment.speaker)
