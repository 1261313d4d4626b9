"""Transcripts and alignments as JSON and as subtitles."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from sprint_bridge.speech.annotations.cues import SUBTITLE_SUFFIXES, Cue, SubtitleFile, in_order
from sprint_bridge.speech.annotations.subtitles import TimedWord, cue_lines, cues, readable
from sprint_bridge.speech.recognition.results import (
    AlignedTranscript,
    AlignedWord,
    Phone,
    Transcript,
    Word,
)

_MAX_GAP_SECONDS = 2.5  # in a cue. Words further apart have matched other speech by chance.


def json_line(result: Transcript | AlignedTranscript, **more: object) -> str:
    utterance = result.utterance
    fields: dict[str, Any] = {"name": utterance.name, "recording": utterance.recording}
    fields |= {"start": round(utterance.start, 3), "end": round(utterance.end, 3)}
    fields |= {"speaker": utterance.speaker} if utterance.speaker else {}
    if isinstance(result, AlignedTranscript):
        fields |= {"misfit": result.misfit, "words": result.words}
    else:
        ranked = zip(result.n_best, result.n_best_scores, strict=True)
        fields |= {"text": result.text, "words": result.timed_words}
        fields |= {"n_best": [{"text": text, "score": score} for text, score in ranked]}
    return json.dumps(fields | more, default=_as_json)  # One word at a time is a dictionary.


def _as_json(word: Word | AlignedWord | Phone) -> dict[str, Any]:
    own = asdict(word).items()
    return {
        key: value for key, value in own if value is not None and key not in ("is_joined", "turn")
    }


def timed_words(transcript: Transcript) -> Iterator[TimedWord]:
    speaker = transcript.utterance.speaker
    return (TimedWord(w.start, w.end, w.text, w.is_joined, speaker) for w in transcript.timed_words)


def subtitle_lines(
    chunks: Iterable[Transcript], kind: str, may_overlap: bool = False
) -> Iterator[str]:
    """`kind` is srt or vtt. If the chunks are of several utterances, those `may_overlap`.

    They are marked as recognised, so that they never pass for a transcript.
    """
    utterances = [chunks]
    if may_overlap:
        utterances = [list(own) for _, own in groupby(chunks, lambda chunk: chunk.utterance)]
    words = [(word for chunk in own for word in timed_words(chunk)) for own in utterances]
    return cue_lines(cues(*words), kind, is_recognised=True)


def aligned_subtitle_lines(results: Sequence[AlignedTranscript], kind: str) -> Iterable[str]:
    """Takes those of one recording. Subtitles keep their cues; other transcripts get new ones."""
    source = results[0].utterance.annotation_file
    if source and source.suffix.lower() in SUBTITLE_SUFFIXES:
        return _retimed(source, results[0].words, kind)
    has_voices = len({word.speaker for one in results for word in one.words} - {None}) > 1
    segments = [
        [
            TimedWord(w.start, w.end, w.text, w.is_joined, w.speaker if has_voices else None)
            for w in result.words
            if w.status != "not in transcript"
        ]
        for result in results
    ]
    return cue_lines(cues(*segments), kind)


def _retimed(source: Path, words: Sequence[AlignedWord], kind: str) -> Iterable[str]:
    """A cue in which nothing was found, such as `[music]`, moves as the one before it does."""
    file = SubtitleFile(source)
    places = in_order(file.cues)
    found: dict[int, list[AlignedWord]] = {}
    for word in words:
        if word.turn is not None and word.status != "not said":
            found.setdefault(places[word.turn], []).append(word)
    spans = {
        place: (own[0].start, own[-1].end)
        for place, own in found.items()
        if all(b.start - a.end < _MAX_GAP_SECONDS for a, b in pairwise(own))
    }
    shift = next((start - file.cues[place].start for place, (start, _) in spans.items()), 0.0)
    moved: dict[int, Cue] = {}
    for place in places:
        cue = file.cues[place]
        start, end = spans.get(place, (max(cue.start + shift, 0), max(cue.end + shift, 0)))
        shift = start - cue.start
        moved[place] = cue._replace(start=start, end=end)
    moved = dict(zip(moved, readable(moved.values()), strict=True))
    if kind == file.format:
        return file.with_times(moved).removesuffix("\n").split("\n")
    return cue_lines(moved.values(), kind)
