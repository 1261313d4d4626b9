"""Transcripts and alignments as JSON, TextGrids and subtitles."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from sprint_bridge.speech.annotations.subtitles import srt_lines, vtt_lines
from sprint_bridge.speech.annotations.textgrid import Interval, Tier, textgrid_lines
from sprint_bridge.speech.audio.files import audio_size
from sprint_bridge.speech.recognition.results import AlignedTranscript, Transcript

Result = TypeVar("Result", Transcript, AlignedTranscript)


def json_line(result: Transcript | AlignedTranscript, **more: object) -> str:
    utterance = result.utterance
    fields: dict[str, Any] = {"name": utterance.name, "recording": utterance.recording}
    fields |= {"start": round(utterance.start, 3), "end": round(utterance.end, 3)}
    if isinstance(result, AlignedTranscript):
        fields |= {"misfit": result.misfit, "words": result.words}
    else:
        ranked = zip(result.n_best, result.n_best_scores, strict=True)
        fields |= {"text": result.text, "words": result.timed_words}
        fields |= {"n_best": [{"text": text, "score": score} for text, score in ranked]}
    return json.dumps(fields | more, default=asdict)  # One word at a time is a dictionary.


def subtitle_lines(
    chunks: Iterable[Transcript], kind: str, may_overlap: bool = False
) -> Iterator[str]:
    """`kind` is srt or vtt. If the chunks are of several utterances, those `may_overlap`."""
    utterances = [chunks]
    if may_overlap:
        utterances = [list(own) for _, own in groupby(chunks, lambda chunk: chunk.utterance)]
    words = [
        (Interval(w.start, w.end, w.text) for chunk in own for w in chunk.timed_words)
        for own in utterances
    ]
    return srt_lines(*words) if kind == "srt" else vtt_lines(*words)


def textgrid_of(audio: str, results: Sequence[Result]) -> Iterator[str]:
    """Takes those of one recording. Each speaker gets tiers, and so does what overlaps."""
    lanes: list[list[Result]] = []
    for result in sorted(results, key=lambda one: one.utterance.start):
        new = result.utterance
        for lane in lanes:
            if (
                lane[-1].utterance.speaker == new.speaker
                and lane[-1].utterance.end <= new.start + 0.01
            ):
                lane.append(result)
                break
        else:
            lanes.append([result])
    speakers = [lane[0].utterance.speaker or "speech" for lane in lanes]
    tiers = []
    for place, (speaker, lane) in enumerate(zip(speakers, lanes, strict=True)):
        earlier = speakers[:place].count(speaker)
        prefix = f"{speaker} {earlier + 1} - " if earlier else f"{speaker} - "
        tiers += _tiers(lane, prefix if len(lanes) > 1 else "")
    return textgrid_lines(tiers, audio_size(Path(audio)).seconds)


def _tiers(results: Sequence[Transcript | AlignedTranscript], prefix: str) -> list[Tier]:
    words = []
    phones = []
    not_said: list[Interval] = []
    for result in results:
        if isinstance(result, Transcript):
            words += [Interval(w.start, w.end, w.text) for w in result.timed_words]
            continue
        for word in result.words:
            interval = Interval(word.start, word.end, word.text)
            (not_said if word.status == "not said" else words).append(interval)
            phones += [Interval(phone.start, phone.end, phone.text) for phone in word.phones]
    tiers = [Tier(f"{prefix}words", words)]
    if isinstance(results[0], AlignedTranscript):
        tiers.append(Tier(f"{prefix}phones", phones))
    if not_said:
        tiers.append(Tier(f"{prefix}not said", not_said, is_points=True))
    return tiers
