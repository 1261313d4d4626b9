"""Lists the utterances of a Kaldi data folder, a Bliss corpus, or audio files."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from sprint_bridge.corpus.bliss import read_corpus
from sprint_bridge.corpus.kaldi import KaldiFolder
from sprint_bridge.corpus.problems import Problems
from sprint_bridge.corpus.utterances import Utterance

_AUDIO_SUFFIXES = (
    ".3gp .aac .aif .aifc .aiff .amr .au .avi .caf .flac .m4a .m4b .m4v .mka .mkv .mov .mp3 .mp4 "
    ".mpeg .mpg .nist .oga .ogg .opus .rf64 .snd .sph .w64 .wav .webm .wma .wmv"
).split()


def read_utterances(
    name: str, audio_dir: str, problems: Problems, with_text: bool
) -> list[Utterance]:
    """Returns the utterances as they are listed, without looking at their audio."""
    path = Path(name)
    with problems.caught("Unreadable data"):
        if path.is_dir() and (with_text or (path / "wav.scp").exists()):
            utterances = list(KaldiFolder(path, audio_dir, problems).utterances(with_text))
        elif path.is_dir():
            utterances = [Utterance(str(file), file.stem, str(file)) for file in _audio_in(path)]
        elif with_text or _is_bliss(path):
            utterances = list(_bliss(path, audio_dir, problems, with_text))
        else:
            utterances = [Utterance(name, path.stem, name)]
        if not utterances:
            problems.add("Data without any usable segment", str(path))
        return utterances
    return []


def read_all_utterances(
    names: Iterable[str | os.PathLike[str]], audio_dir: str, problems: Problems
) -> list[Utterance]:
    """Lists several sources to be transcribed. No two audio files share a channel of a CTM."""
    utterances = [
        utterance
        for name in names
        for utterance in read_utterances(os.fspath(name), audio_dir, problems, with_text=False)
    ]
    places = {(u.ctm_file or u.recording, u.ctm_channel, u.audio) for u in utterances}
    files = Counter((file, channel) for file, channel, _ in places)
    return [
        replace(u, ctm_file=u.audio) if files[u.ctm_file or u.recording, u.ctm_channel] > 1 else u
        for u in utterances
    ]


def _is_bliss(path: Path) -> bool:
    return Path(path.name.lower().removesuffix(".gz")).suffix in (".xml", ".corpus")


def _audio_in(folder: Path) -> list[Path]:
    # Beside each file, macOS leaves a hidden one with the same suffix.
    visible = (file for file in folder.rglob("[!.]*") if not file.is_dir())
    return sorted(file for file in visible if file.suffix.lower() in _AUDIO_SUFFIXES)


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
