"""Lists the utterances of a Kaldi data folder, a Bliss corpus, Common Voice, or audio files."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from sprint_bridge.nn.io.bliss import read_corpus
from sprint_bridge.speech.annotations.whisper import WHISPER_SUFFIXES, read_whisper
from sprint_bridge.speech.corpus.common_voice import read_common_voice
from sprint_bridge.speech.corpus.folders import (
    ANNOTATION_SUFFIXES,
    AUDIO_SUFFIXES,
    TEXT_SUFFIXES,
    audio_beside,
    audio_in,
)
from sprint_bridge.speech.corpus.kaldi import KaldiFolder
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.transcript_files import TranscriptFiles
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.util.errors import DataError

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Patterns: TypeAlias = str | Sequence[str]  # of tiers' names, as in a shell


def read_utterances(
    name: str, audio_dir: str, problems: Problems, with_text: bool, tiers: Patterns = ()
) -> list[Utterance]:
    """Returns the utterances as they are listed, without looking at their audio.

    Without text, annotations are used only if they are named, or if `tiers` has patterns.
    """
    path = Path(name)
    patterns = [tiers] if isinstance(tiers, str) else tiers
    transcripts = TranscriptFiles(patterns, problems, with_text)
    known_faults = len(problems)
    with problems.caught("Unreadable data"):
        if os.path.exists(path / "wav.scp") or (with_text and os.path.isfile(path / "text")):
            utterances = list(KaldiFolder(path, audio_dir, problems).utterances(with_text))
        elif os.path.isdir(path):
            if with_text and os.path.isdir(path / "clips") and any(path.glob("*.tsv")):
                raise DataError(f"{path} is Common Voice's. Name one of its .tsv files.")
            utterances = [_whole(str(file)) for file in audio_in(path, problems)]
            utterances = transcripts.utterances(utterances) if with_text or tiers else utterances
        elif path.suffix.lower() in (*ANNOTATION_SUFFIXES, *TEXT_SUFFIXES) or _is_whispers(path):
            utterances = transcripts.utterances([_whole(str(audio_beside(path)))], path)
        elif path.suffix.lower() == ".tsv":
            utterances = list(read_common_voice(path, audio_dir, problems))
        elif _is_bliss(path) or (with_text and path.suffix.lower() not in AUDIO_SUFFIXES):
            utterances = list(_bliss(path, audio_dir, problems, with_text))
        else:
            utterances = [_whole(name)]
            utterances = transcripts.utterances(utterances) if with_text or tiers else utterances
        if not utterances and len(problems) == known_faults:
            problems.add("Data without any usable segment", str(path))
        return utterances
    return []


def read_all_utterances(
    names: Paths,
    audio_dir: str | os.PathLike[str],
    problems: Problems,
    with_text: bool = False,
    tiers: Patterns = (),
) -> list[Utterance]:
    """Lists several sources. No two audio files share a channel of a CTM."""
    utterances = [
        utterance
        for name in as_paths(names)
        for utterance in read_utterances(
            os.fspath(name), os.fspath(audio_dir), problems, with_text, tiers
        )
    ]
    places = {(u.ctm_file or u.recording, u.ctm_channel, u.audio) for u in utterances}
    files = Counter((file, channel) for file, channel, _ in places)
    return [
        replace(u, ctm_file=u.audio) if files[u.ctm_file or u.recording, u.ctm_channel] > 1 else u
        for u in utterances
    ]


def as_paths(names: Paths) -> list[str | os.PathLike[str]]:
    return [names] if isinstance(names, str | os.PathLike) else list(names)


def _whole(audio: str) -> Utterance:
    return Utterance(audio, Path(audio).stem, audio)


def _is_whispers(path: Path) -> bool:
    return path.suffix.lower() in WHISPER_SUFFIXES and bool(read_whisper(path))


def _is_bliss(path: Path) -> bool:
    return Path(path.name.lower().removesuffix(".gz")).suffix in (".xml", ".corpus")


def _bliss(path: Path, audio_dir: str, problems: Problems, with_text: bool) -> Iterator[Utterance]:
    for segment in read_corpus(path, audio_dir):
        if with_text and not segment.is_transcribed:
            problems.add(f"Segments without <orth> in {path}", segment.name)
        recording = segment.name.rpartition("/")[0]
        yield Utterance(
            name=segment.name,
            recording=recording,
            audio=segment.audio,
            start=segment.start,
            end=segment.end,
            track=segment.track,
            speaker=segment.speaker,
            text=segment.orthography,
            ctm_file=recording.rpartition("/")[2],
            ctm_channel=str(segment.track + 1),
        )
