"""The stretches of audio that a Kaldi data folder, a Bliss corpus or an audio file names."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from sprint_bridge.arrays import Array
from sprint_bridge.audio.files import audio_size, read_audio
from sprint_bridge.corpus.bliss import read_corpus
from sprint_bridge.corpus.problems import Problems
from sprint_bridge.limits import MAX_SEGMENT_FRAMES
from sprint_bridge.text import file_name, read_text

_OVERSHOOT_SECONDS = 0.05  # Ends are often rounded up.
_LONGEST_SECONDS = MAX_SEGMENT_FRAMES / 100
_CONVERT = (
    "They are never run. Run each yourself with its output sent to a file, as in "
    "`sph2pipe -f wav a.sph > a.wav`, and name that WAV or FLAC file in wav.scp."
)


@dataclass(frozen=True, slots=True)
class Utterance:
    """Times are in seconds. Without a track, all are mixed. `rate` is known once it is measured."""

    name: str
    recording: str
    audio: str
    start: float = 0.0
    end: float = math.inf
    track: int | None = None
    speaker: str | None = None
    text: str = ""
    rate: int = 0

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def samples(self) -> Array:
        """Returns [N] at `rate`."""
        return read_audio(Path(self.audio), self.start, self.end, self.track)[0]


def read_utterances(
    name: str, audio_dir: str, problems: Problems, with_text: bool
) -> list[Utterance]:
    """Returns the utterances as they are listed, without looking at their audio."""
    path = Path(name)
    with problems.caught("Unreadable data"):
        if path.is_dir():
            utterances = list(_KaldiFolder(path, audio_dir, problems).utterances(with_text))
        elif with_text or ".xml" in path.suffixes or ".corpus" in path.suffixes:
            utterances = list(_bliss(path, audio_dir))
        else:
            utterances = [Utterance(name, path.stem, name)]
        if not utterances:
            problems.add("Data without any usable segment", str(path))
        return utterances
    return []


def measured(utterances: list[Utterance], problems: Problems) -> Iterator[Utterance]:
    """Yields those that lie within their audio, with its rate and with a finite end."""
    for utterance in utterances:
        with problems.caught("Missing or unreadable audio"):
            seconds, rate = audio_size(Path(utterance.audio))
            end = seconds if utterance.end == math.inf else utterance.end
            if end > seconds + _OVERSHOOT_SECONDS or not 0 <= utterance.start <= min(end, seconds):
                times = f"{utterance.start:g} to {end:g} s of {seconds:g}"
                problems.add("Segments beyond their recording", f"{utterance.name} ({times})")
            elif end - utterance.start > _LONGEST_SECONDS:
                kind = f"Segments over the limit of {_LONGEST_SECONDS:.0f} s"
                problems.add(kind, utterance.name, "Cut them with a `segments` file.")
            else:
                yield replace(utterance, end=min(end, seconds), rate=rate)


def _bliss(path: Path, audio_dir: str) -> Iterator[Utterance]:
    for segment in read_corpus(path, audio_dir):
        yield Utterance(
            segment.name,
            segment.name.rpartition("/")[0],
            segment.audio,
            segment.start,
            segment.end,
            segment.track,
            segment.speaker,
            segment.orthography,
        )


class _KaldiFolder:
    """wav.scp and text, with segments and utt2spk if they are there."""

    def __init__(self, folder: Path, audio_dir: str, problems: Problems) -> None:
        self._folder, self._audio_dir, self._problems = folder, audio_dir, problems

    def utterances(self, with_text: bool) -> Iterator[Utterance]:
        audio = self._table("wav.scp", lambda _, rest: os.path.isfile(self._located(rest)))
        spans = dict.fromkeys(audio, "")
        if has_segments := (self._folder / "segments").exists():
            spans = self._table("segments", lambda _, rest: rest[:1] and rest.split()[0] in audio)
        texts = self._table("text", lambda name, _: name in spans) if with_text else {}
        speakers = {}
        if with_text and (self._folder / "utt2spk").exists():
            speakers = self._table("utt2spk", lambda name, _: name in spans)
        for name in texts.keys() - spans.keys():
            self._problems.add(f"Transcripts without audio in {self._folder}", name)
        for name, span in spans.items():
            try:
                recording, start, end = span.split() if has_segments else (name, "0", "-1")
                times = float(start), math.inf if float(end) == -1 else float(end)
            except ValueError:
                remedy = "A line is name, recording, start and end, with decimal points."
                self._problems.add(
                    f"Bad lines in {self._folder}/segments", f"{name} {span}", remedy
                )
                continue
            if not audio.get(recording):
                self._problems.add(f"Recordings that {self._folder}/wav.scp lacks", recording)
            elif audio[recording].endswith("|"):
                self._problems.add(f"Commands in {self._folder}/wav.scp", recording, _CONVERT)
            else:
                utterance = Utterance(name, recording, self._located(audio[recording]), *times)
                yield replace(utterance, speaker=speakers.get(name), text=texts.get(name, ""))

    def _table(self, file: str, is_entry: Callable[[str, str], object]) -> dict[str, str]:
        """`is_entry` tells a name that starts with `#` from a comment."""
        table: dict[str, str] = {}
        for line in read_text(self._folder / file, "Kaldi file").split("\n"):
            name, rest, *_ = [*line.strip().split(None, 1), "", ""]
            if not name or (name.startswith("#") and not is_entry(name, rest)):
                continue
            if name in table:
                self._problems.add(f"Duplicate names in {self._folder / file}", name)
            table[name] = rest
        return table

    def _located(self, audio: str) -> str:
        """Kaldi reads a relative path from the working folder; the data's own is the fallback."""
        audio = os.path.join(self._audio_dir, file_name(audio))
        beside = os.path.join(self._folder, audio)
        return beside if not os.path.exists(audio) and os.path.exists(beside) else audio
