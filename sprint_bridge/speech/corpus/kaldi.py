"""Kaldi's data folders."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from sprint_bridge.speech.corpus.kaldi_commands import audio_of_command
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.util.text import file_name, read_text

_CONVERT = (
    "They are never run, and only those of flac, sox and sph2pipe that just decode a file or one "
    "of its channels are understood. Run each yourself with its output sent to a file, and name "
    "that file in wav.scp."
)


class KaldiFolder:
    """wav.scp and text, with segments, utt2spk and reco2file_and_channel if they are there."""

    def __init__(self, folder: Path, audio_dir: str, problems: Problems) -> None:
        self._folder = folder
        self._audio_dir = audio_dir
        self._problems = problems

    def utterances(self, with_text: bool) -> Iterator[Utterance]:
        entries = self._table(
            "wav.scp", lambda _, rest: rest.endswith("|") or os.path.isfile(self._located(rest))
        )
        recordings = self._recordings(entries)
        has_segments = (self._folder / "segments").exists()
        spans = entries
        if has_segments:
            spans = self._table("segments", lambda _, rest: rest and rest.split()[0] in entries)
        texts = self._table("text", lambda name, _: name in spans) if with_text else {}
        speakers = self._optional_table("utt2spk", spans)
        for name in sorted(texts.keys() - spans.keys()):
            self._problems.add(f"Transcripts without audio in {self._folder}", name)
        for name, span in spans.items():
            if with_text and name not in texts:
                self._problems.add(f"Segments that {self._folder}/text lacks", name)
            found = self._segment(name, span, recordings) if has_segments else recordings[name]
            if found:
                yield replace(found, speaker=speakers.get(name), text=texts.get(name, ""))

    def _recordings(self, entries: dict[str, str]) -> dict[str, Utterance | None]:
        """Returns each recording as a whole, or None if its fault has been reported."""
        places = self._optional_table("reco2file_and_channel", entries)
        recordings: dict[str, Utterance | None] = dict.fromkeys(entries)
        for name, entry in entries.items():
            source = audio_of_command(entry[:-1]) if entry.endswith("|") else (entry, None)
            place = places.get(name, f"{name} 1").split()
            if not entry:
                self._problems.add(f"Recordings that {self._folder}/wav.scp lacks", name)
            elif source is None:
                self._problems.add(f"Commands in {self._folder}/wav.scp", name, _CONVERT)
            elif len(place) != 2:
                self._bad_line("reco2file_and_channel", name, "recording, file and channel")
            else:
                recordings[name] = Utterance(
                    name=name,
                    recording=name,
                    audio=self._located(source[0]),
                    track=source[1],
                    ctm_file=place[0],
                    ctm_channel=place[1],
                )
        return recordings

    def _segment(
        self, name: str, span: str, recordings: dict[str, Utterance | None]
    ) -> Utterance | None:
        try:
            recording, start, end, *channel = span.split()
            start_time = float(start)
            end_time = math.inf if float(end) == -1 else float(end)
            (track,) = map(int, channel or ["-1"])
        except ValueError:
            form = "name, recording, start and end, with decimal points"
            self._bad_line("segments", f"{name} {span}", form)
            return None
        if recording not in recordings:
            self._problems.add(f"Recordings that {self._folder}/wav.scp lacks", recording)
        if (whole := recordings.get(recording)) is None:
            return None
        if track >= 0 and whole.track is None:
            label = str(track + 1) if whole.ctm_channel == "1" else whole.ctm_channel
            whole = replace(whole, track=track, ctm_channel=label)
        return replace(whole, name=name, start=start_time, end=end_time)

    def _bad_line(self, file: str, line: str, form: str) -> None:
        self._problems.add(f"Bad lines in {self._folder / file}", line, f"A line is {form}.")

    def _optional_table(self, file: str, names: dict[str, str]) -> dict[str, str]:
        is_there = (self._folder / file).exists()
        return self._table(file, lambda name, _: name in names) if is_there else {}

    def _table(self, file: str, is_entry: Callable[[str, str], object]) -> dict[str, str]:
        """`is_entry` tells a name that starts with `#` from a comment."""
        table: dict[str, str] = {}
        for line in read_text(self._folder / file, "Kaldi file").split("\n"):
            # Files that were joined have a byte-order mark at each seam.
            name, rest, *_ = [*line.lstrip("\ufeff").strip().split(None, 1), "", ""]
            if not name or (name.startswith("#") and not is_entry(name, rest)):
                continue
            if name in table:
                self._problems.add(f"Duplicate names in {self._folder / file}", name)
            table[name] = rest
        return table

    def _located(self, audio: str) -> str:
        """Kaldi reads a relative path from the working folder; the data's own is the fallback."""
        if audio[:1] in ("'", '"') and audio.endswith(audio[0]):
            audio = audio[1:-1]
        name = file_name(audio)
        audio = os.path.join(self._audio_dir, name)
        places = (audio, os.path.join(self._folder, audio), os.path.join(self._folder, name))
        return next(filter(os.path.exists, places), audio)
