"""Lists the utterances of a Kaldi data folder, a Bliss corpus, or audio files."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from sprint_bridge.nn.io.bliss import read_corpus
from sprint_bridge.speech.corpus.folders import AUDIO_SUFFIXES, TEXT_SUFFIXES, audio_in
from sprint_bridge.speech.corpus.kaldi import KaldiFolder
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.util.text import read_text

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

# As in HTK's labels, TIMIT's text files, Audacity's labels and subtitles; or rich text.
_TIMED_LINE = re.compile(r"\s*(0 +\d{4,} |[\d.]+\t[\d.]+\t|1\s+[\d:,]+ -->|WEBVTT|\{\\rtf)")


def read_utterances(
    name: str, audio_dir: str, problems: Problems, with_text: bool
) -> list[Utterance]:
    """Returns the utterances as they are listed, without looking at their audio."""
    path = Path(name)
    with problems.caught("Unreadable data"):
        if os.path.exists(path / "wav.scp") or (with_text and os.path.isfile(path / "text")):
            utterances = list(KaldiFolder(path, audio_dir, problems).utterances(with_text))
        elif os.path.isdir(path):
            utterances = [
                Utterance(str(file), file.stem, str(file)) for file in audio_in(path, problems)
            ]
            utterances = list(_with_texts(utterances, problems)) if with_text else utterances
        elif _is_bliss(path) or (with_text and path.suffix.lower() not in AUDIO_SUFFIXES):
            utterances = list(_bliss(path, audio_dir, problems, with_text))
        else:
            utterances = [Utterance(name, path.stem, name)]
            utterances = list(_with_texts(utterances, problems)) if with_text else utterances
        if not utterances:
            problems.add("Data without any usable segment", str(path))
        return utterances
    return []


def read_all_utterances(
    names: Paths, audio_dir: str | os.PathLike[str], problems: Problems, with_text: bool = False
) -> list[Utterance]:
    """Lists several sources. No two audio files share a channel of a CTM."""
    utterances = [
        utterance
        for name in ([names] if isinstance(names, str | os.PathLike) else names)
        for utterance in read_utterances(os.fspath(name), os.fspath(audio_dir), problems, with_text)
    ]
    places = {(u.ctm_file or u.recording, u.ctm_channel, u.audio) for u in utterances}
    files = Counter((file, channel) for file, channel, _ in places)
    return [
        replace(u, ctm_file=u.audio) if files[u.ctm_file or u.recording, u.ctm_channel] > 1 else u
        for u in utterances
    ]


def _is_bliss(path: Path) -> bool:
    return Path(path.name.lower().removesuffix(".gz")).suffix in (".xml", ".corpus")


def _with_texts(utterances: Iterable[Utterance], problems: Problems) -> Iterator[Utterance]:
    """As in Montreal Forced Aligner, a .lab comes before a .txt, and a folder is a speaker."""
    for utterance in utterances:
        audio = Path(utterance.audio)
        if not (file := next(filter(os.path.exists, map(audio.with_suffix, TEXT_SUFFIXES)), None)):
            problems.add("Audio without a .lab or .txt of the same name", utterance.audio)
            continue
        with problems.caught("Unreadable transcripts"):
            text = read_text(file, "transcript")
            if _TIMED_LINE.match(text):
                remedy = "It must be plain text with just the words, in UTF-8."
                problems.add("Transcripts with times, or of another kind", str(file), remedy)
            else:
                yield replace(
                    utterance, text=" ".join(text.split()), speaker=audio.parent.name or None
                )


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
