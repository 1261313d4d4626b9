"""Finds the audio and video files below a folder, and names what it leaves out."""

import os
from collections.abc import Iterator
from pathlib import Path

from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.util.errors import DataError, some_of
from sprint_bridge.util.log import log

TEXT_SUFFIXES = (".lab", ".txt")
ANNOTATION_SUFFIXES = (".eaf", ".textgrid", ".srt", ".vtt")
# The first that is beside a recording is taken.
_TRANSCRIPT_SUFFIXES = [
    spelt
    for suffix in (
        ".eaf",
        ".TextGrid",
        ".Textgrid",
        *TEXT_SUFFIXES,
        ".srt",
        ".vtt",
        ".json",
        ".tsv",
    )
    for spelt in dict.fromkeys([suffix, suffix.lower(), suffix.upper()])
]
AUDIO_SUFFIXES = (
    ".3g2 .3ga .3gp .aac .ac3 .aif .aifc .aiff .amr .ape .asf .au .avi .awb .bwf .caf .dss .dts "
    ".dv .eac3 .f4v .flac .flv .m2t .m2ts .m4a .m4b .m4r .m4v .mka .mkv .mov .mp2 .mp3 .mp4 .mpeg "
    ".mpg .mpga .mts .mxf .nist .oga .ogg .ogv .opus .ra .rf64 .rm .rmvb .shn .snd .sph .spx .ts "
    ".tta .vob .voc .w64 .wav .wave .weba .webm .wma .wmv .wtv .wv .wv1 .wv2"
).split()
_MAX_NAMED = 10  # of each ending


def audio_in(folder: Path, problems: Problems) -> list[Path]:
    """Returns them sorted. A transcript beside its audio belongs to that, and needs no mention."""
    files = sorted(_files_in(folder, problems))
    audio = [f for f in files if f.suffix.lower() in AUDIO_SUFFIXES and not f.name.startswith(".")]
    used = {file.with_suffix(end) for file in audio for end in (file.suffix, *_TRANSCRIPT_SUFFIXES)}
    left_out: dict[str, list[str]] = {}
    for file in files:
        if file not in used:
            reason = f"the ending {file.suffix.lower()}" if file.suffix else "no ending"
            reason = "a hidden name" if file.name.startswith(".") else reason
            left_out.setdefault(reason, []).append(str(file))
    for reason, names in left_out.items():
        log.warning("Not taken as audio, with %s: %s.", reason, some_of(names, _MAX_NAMED))
    return audio


def transcripts_beside(audio: str) -> list[Path]:
    """Returns the files of the same name, with the preferred one first."""
    stem = os.path.splitext(audio)[0]
    found: dict[str, Path] = {}
    for suffix in _TRANSCRIPT_SUFFIXES:
        if os.path.exists(stem + suffix):
            found.setdefault(suffix.lower(), Path(stem + suffix))
    return list(found.values())


def audio_beside(transcript: Path) -> Path:
    """Returns the recording of the same name, which is a WAV file if there is one."""
    if not os.path.exists(transcript):
        raise DataError(f"There is no file {transcript}.")
    suffixes = (spelt for one in (".wav", *AUDIO_SUFFIXES) for spelt in (one, one.upper()))
    if not (audio := next(filter(os.path.exists, map(transcript.with_suffix, suffixes)), None)):
        raise DataError(f"{transcript} has no audio or video file of the same name beside it.")
    return audio


def _files_in(folder: Path, problems: Problems) -> Iterator[Path]:
    """Follows links to folders, but not into one that is read anyway."""

    def note(error: OSError) -> None:
        problems.add("Unreadable folders", f"{error.filename} ({error.strerror})")

    top = folder.resolve()
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=note, followlinks=True):
        real = Path(parent).resolve()
        is_linked = os.path.islink(parent) and Path(parent) != folder
        if real in seen or (is_linked and (real.is_relative_to(top) or top.is_relative_to(real))):
            log.warning("Not followed, as it leads to files that are read already: %r.", parent)
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        # These are the notes that macOS leaves beside each file and folder.
        own = (name for name in names if not name.startswith("._") and name != ".DS_Store")
        yield from (Path(parent, name) for name in own)
