"""Finds the transcript beside each recording, and reads it."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sprint_bridge.speech.annotations.cues import SUBTITLE_SUFFIXES, SubtitleFile
from sprint_bridge.speech.annotations.elan import read_elan
from sprint_bridge.speech.annotations.textgrid import read_textgrid
from sprint_bridge.speech.annotations.tiers import RECOGNISED, Interval, Tier
from sprint_bridge.speech.annotations.whisper import WHISPER_SUFFIXES, read_whisper
from sprint_bridge.speech.corpus.annotated import of_cues, of_tier
from sprint_bridge.speech.corpus.folders import (
    ANNOTATION_SUFFIXES,
    TEXT_SUFFIXES,
    transcripts_beside,
)
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.tier_choice import (
    TierChoiceError,
    chosen_tiers,
    described,
    is_machine_made,
    matches,
)
from sprint_bridge.speech.corpus.typed_text import turns
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.util.errors import some_of
from sprint_bridge.util.log import log
from sprint_bridge.util.text import read_text

# As in HTK's labels, TIMIT's text files, Audacity's labels and subtitles; or rich text.
_TIMED_LINE = re.compile(r"\s*(0 +\d{4,} |[\d.]+\t[\d.]+\t|1\s+[\d:,]+ -->|WEBVTT|\{\\rtf)")
_TIER_REMEDY = "Name the tiers of what is said by --tier, which takes patterns such as 'tx@*'."
_MACHINE_MADE = "Files that look like the output of `transcribe` or of an aligner"
_MACHINE_MADE_REMEDY = "If their words are right, name the tier by --tier."
_MAX_LOGGED_TIERS = 12


class _PassedOverError(Exception):
    """A file is no transcript, though the next may be. The arguments are those of a problem."""


class TranscriptFiles:
    """Reads those of one source, and logs which it took. `patterns` choose their tiers."""

    def __init__(self, patterns: Sequence[str], problems: Problems, with_text: bool) -> None:
        self._patterns = patterns
        self._problems = problems
        self._with_text = with_text
        self._notes: dict[str, list[str]] = {}
        self._warnings: dict[str, list[str]] = {}
        self._tiers: dict[str, str] = {}
        self._listed: set[tuple[str, ...]] = set()

    def utterances(
        self, recordings: Sequence[Utterance], named: Path | None = None
    ) -> list[Utterance]:
        """`named` is the transcript of the only recording, if the user gave that."""
        files = {one: [named] if named else transcripts_beside(one.audio) for one in recordings}
        # Fieldwork is annotated bit by bit, while a corpus of plain transcripts is whole.
        is_fieldwork = any(
            own[0].suffix.lower() in ANNOTATION_SUFFIXES for own in files.values() if own
        )
        found = []
        taken = set()
        for whole in sorted(recordings, key=lambda one: not one.audio.lower().endswith(".wav")):
            if not (own := files[whole]):
                self._lacks_transcript(whole, is_fieldwork)
            elif own[0] in taken and not _is_plain(own[0]):
                self._note("Left out, as other audio has the same annotations", whole.audio)
            else:
                taken.add(own[0])
                with self._problems.caught("Unreadable transcripts"):
                    found += self._of_first(whole, own)
        self._log()
        places = {whole.audio: place for place, whole in enumerate(recordings)}
        return sorted(found, key=lambda one: (places[one.audio], one.start))

    def _lacks_transcript(self, whole: Utterance, is_fieldwork: bool) -> None:
        if is_fieldwork:
            self._warn("Left out, as no transcript has the same name", whole.audio)
        else:
            remedy = "An .eaf, .TextGrid, .srt or .vtt file will do as well."
            self._problems.add("Audio without a .lab or .txt of the same name", whole.audio, remedy)

    def _of_first(self, whole: Utterance, files: Sequence[Path]) -> list[Utterance]:
        passed: list[tuple[Path, _PassedOverError]] = []
        for file in files:
            try:
                found = self._of_file(whole, file)
            except _PassedOverError as error:
                passed.append((file, error))
                continue
            except TierChoiceError:
                return []
            if found:
                for other, _ in passed:
                    self._warn("Passed over, as a program has written them", str(other))
                if len(files) > 1:
                    self._note("Of several transcripts of a recording, took", str(file))
                elif not _is_plain(file):
                    self._note("Took the annotations of", str(file))
                return found
            self._warn("Nothing is annotated in", str(file))
        for _, reason in passed:
            self._problems.add(*reason.args)
        return []

    def _of_file(self, whole: Utterance, file: Path) -> list[Utterance]:
        whole = replace(whole, annotation_file=file)
        if _is_plain(file):
            return self._of_text(whole, file)
        if file.suffix.lower() in WHISPER_SUFFIXES:
            return list(of_cues(whole, read_whisper(file), self._with_text))
        if file.suffix.lower() in SUBTITLE_SUFFIXES:
            return self._of_subtitles(whole, file)
        return self._of_tiers(whole, file)

    def _of_text(self, whole: Utterance, file: Path) -> list[Utterance]:
        """As in Montreal Forced Aligner, a folder is a speaker."""
        audio = Path(whole.audio)
        text = read_text(file, "transcript")
        name, stem = re.escape(audio.name), re.escape("_".join(audio.stem.split()))
        if re.match(rf'(.*/)?{name}\t|{stem} 1 \d+\.\d\d \d+\.\d\d |\{{"name": ', text):
            remedy = "If their words are right, remove all else from them."
            raise _PassedOverError(_MACHINE_MADE, str(file), remedy)
        if _TIMED_LINE.match(text):
            remedy = "It must be plain text with just the words, in UTF-8."
            raise _PassedOverError("Transcripts with times, or of another kind", str(file), remedy)
        return [replace(whole, speaker=audio.parent.name or None).saying(turns(text))]

    def _of_subtitles(self, whole: Utterance, file: Path) -> list[Utterance]:
        subtitles = SubtitleFile(file)
        if subtitles.is_recognised:
            if not matches(RECOGNISED, self._patterns):
                example = f"{file} has `{RECOGNISED}`"
                raise _PassedOverError(_MACHINE_MADE, example, _MACHINE_MADE_REMEDY)
            self._warn("Taken for transcripts, though `transcribe` wrote them", str(file))
        shown = Tier("subtitles", [Interval(*cue[:3]) for cue in subtitles.cues])
        self._tiers.setdefault(shown.name, described(shown))
        return list(of_cues(whole, subtitles.cues, self._with_text))

    def _of_tiers(self, whole: Utterance, file: Path) -> list[Utterance]:
        tiers = read_tiers(file, whole.audio)
        names = tuple(tier.name for tier in tiers)
        listing = f"{file} has {', '.join(described(t) for t in tiers if not t.is_points)}"
        if is_machine_made(tiers) and not any(matches(name, self._patterns) for name in names):
            raise _PassedOverError(_MACHINE_MADE, listing, _MACHINE_MADE_REMEDY)
        try:
            chosen = chosen_tiers(tiers, self._patterns)
        except TierChoiceError as error:
            example = f"{file} has the same tiers" if names in self._listed else listing
            self._problems.add(str(error), example, _TIER_REMEDY)
            self._listed.add(names)
            raise
        if is_machine_made(chosen):
            self._warn(
                "Taken for transcripts, though `transcribe` may have written them", str(file)
            )
        for tier in chosen:
            self._tiers.setdefault(tier.name, described(tier))
        return [one for tier in chosen for one in of_tier(whole, tier, self._with_text)]

    def _note(self, what: str, file: str) -> None:
        self._notes.setdefault(what, []).append(file)

    def _warn(self, what: str, file: str) -> None:
        self._warnings.setdefault(what, []).append(file)

    def _log(self) -> None:
        for write, lines in (log.info, self._notes), (log.warning, self._warnings):
            for what, files in lines.items():
                write("%s: %s.", what, some_of(files))
        if tiers := list(self._tiers.values()):
            more = ", ..." if len(tiers) > _MAX_LOGGED_TIERS else ""
            log.info("The tiers of speech are %s%s.", ", ".join(tiers[:_MAX_LOGGED_TIERS]), more)


def read_tiers(file: Path | None, audio: str, with_empty: bool = False) -> list[Tier]:
    """Returns none unless it is an ELAN file or a TextGrid."""
    if file and file.suffix.lower() == ".eaf":
        return read_elan(file, Path(audio))
    return read_textgrid(file, with_empty) if file and file.suffix.lower() == ".textgrid" else []


def has_own_tiers(file: Path, audio: str) -> bool:
    return not all(tier.generated_kind for tier in read_tiers(file, audio))


def _is_plain(file: Path) -> bool:
    return os.path.splitext(file)[1].lower() in TEXT_SUFFIXES
