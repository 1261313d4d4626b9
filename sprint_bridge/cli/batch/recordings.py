"""Takes `transcribe` and `align` through their data, and sends each result where it belongs."""

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import TypeAlias, TypeVar

from sprint_bridge.cli.printing import output_lines, problems_by_line
from sprint_bridge.speech.annotations.ctm import CtmWord, ctm_lines
from sprint_bridge.speech.corpus.annotated import with_cues_joined
from sprint_bridge.speech.corpus.checks import UNREADABLE, file_by_file, measured
from sprint_bridge.speech.corpus.folders import transcripts_beside
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.sources import Patterns, read_all_utterances
from sprint_bridge.speech.corpus.transcript_files import has_own_tiers
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.recognition.progress import AudioProgress
from sprint_bridge.util.atomic import shortened
from sprint_bridge.util.errors import ConfigError, DataError, some_of
from sprint_bridge.util.log import log

Result = TypeVar("Result")
Recording: TypeAlias = list[Utterance]

_MAX_NAME_BYTES = 255


class Batch:
    """The readable utterances of some data. A fault costs only its own, and is raised last."""

    def __init__(
        self, names: Sequence[str], audio_dir: str, with_text: bool, tiers: Patterns
    ) -> None:
        self._problems = Problems()
        listed = read_all_utterances(names, audio_dir, self._problems, with_text, tiers)
        self._sources = {one.annotation_file for one in listed if one.annotation_file}
        self.utterances = list(
            measured(with_cues_joined(listed) if with_text else listed, self._problems)
        )
        self._faults = 0
        self._progress: AudioProgress | None = None

    @property
    def is_from_elan(self) -> bool:
        return {source.suffix.lower() for source in self._sources} == {".eaf"}

    @contextlib.contextmanager
    def running(self, title: str, output: str | None) -> Iterator[None]:
        """On a terminal the results themselves show the progress, and a bar would cover them."""
        self._protect([output])
        with contextlib.ExitStack() as stack:
            if output or not sys.stdout.isatty():
                self._progress = stack.enter_context(AudioProgress(title, self.utterances))
            yield
        with problems_by_line():
            self._problems.raise_any()

    def show(self, seconds: float) -> None:
        if self._progress:
            self._progress.show(seconds)

    def each(
        self, utterances: Sequence[Utterance], work: Callable[[Utterance], Iterable[Result]]
    ) -> Iterator[Result]:
        def guarded(utterance: Utterance) -> Iterator[Result]:
            try:
                yield from work(utterance)
            except DataError as error:
                self._problems.add(UNREADABLE, str(error).rstrip("."))
                self._faults += 1
            if self._progress:
                self._progress.finish(utterance)

        return file_by_file(utterances, guarded)

    def recordings(self) -> list[Recording]:
        """Returns the utterances of each channel by time, in the order of a CTM."""
        groups: dict[tuple[str, str], Recording] = {}
        for utterance in sorted(self.utterances, key=lambda u: u.ctm_word("", u.start, 0).place):
            groups.setdefault(utterance.ctm_word("", 0, 0).place[:2], []).append(utterance)
        return list(groups.values())

    def write_ctm(
        self, work: Callable[[Utterance], Iterable[list[CtmWord]]], output: str | None, force: bool
    ) -> None:
        with output_lines(output, force) as write:
            for recording in self.recordings():
                parts = self.each(recording, work)
                # Segments may overlap, so only a single one is sorted as it comes.
                for words in parts if len(recording) == 1 else [[w for one in parts for w in one]]:
                    for line in ctm_lines(words):
                        write(line)

    def write_each_recording(
        self,
        lines_of: Callable[[Recording, str | None], Iterable[str]],
        suffix: str,
        output: str | None,
        force: bool,
    ) -> None:
        """`output` is a folder, unless it has the suffix, or else stdout."""
        recordings = self.recordings()
        targets: Sequence[str | None] = [output] * len(recordings)
        if output and not output.lower().endswith(suffix.lower()):
            targets = [_target(output, name, suffix) for name in _file_names(recordings)]
        elif len(recordings) > 1:
            raise ConfigError(f"There are {len(recordings)} recordings. Give --output a folder.")
        self._protect(targets)
        if not force and (taken := [path for path in targets if path and os.path.exists(path)]):
            raise ConfigError(f"There is {some_of(taken)} already. Give --force to replace it.")
        for recording, target in zip(recordings, targets, strict=True):
            faults = self._faults
            lines = list(lines_of(recording, target)) if target else lines_of(recording, target)
            if self._faults == faults:  # A file must not pass for whole if it is not.
                with output_lines(target, force) as write:
                    for line in lines:
                        write(*line.split("\t"))

    def _protect(self, targets: Iterable[str | None]) -> None:
        """Not even --force replaces what is read, or somebody's own tiers beside a recording."""
        present = {os.path.realpath(path) for path in targets if path and os.path.isfile(path)}
        audio = {one.audio for one in self.utterances} if present else ()
        beside = ((file, one) for one in audio for file in transcripts_beside(one))
        own = [file for file in self._sources if present and os.path.realpath(file) in present]
        own += [f for f, one in beside if os.path.realpath(f) in present and has_own_tiers(f, one)]
        if own:
            raise ConfigError(
                f"Your transcript {some_of(map(str, own))} is never overwritten. Give --output "
                "another name or folder."
            )


def _target(folder: str, name: str, suffix: str) -> str:
    """The audio's own ending may be shorter than ours, and a corpus's names have no limit."""
    *parents, stem = name.split("/")
    parts = [shortened(parent, _MAX_NAME_BYTES) for parent in parents]
    parts.append(shortened(stem, _MAX_NAME_BYTES - len(suffix)) + suffix)
    if parts != [*parents, stem + suffix]:
        log.warning("The name %r is too long for a file, which is called %r.", name, parts[-1])
    return str(Path(folder, *parts))


def _file_names(recordings: Sequence[Recording]) -> list[str]:
    """Audio files of one name keep the folders that tell them apart. No name leads outside."""
    firsts = [recording[0] for recording in recordings]
    alike = [os.path.abspath(u.audio) for u in firsts if u.ctm_file == u.audio]
    common = os.path.commonpath(list(map(os.path.dirname, alike))) if alike else ""
    stems = Counter(os.path.splitext(path)[0] for path in alike)
    names = []
    for utterance in firsts:
        name = utterance.ctm_file or utterance.recording
        if name == utterance.audio:
            stem = os.path.splitext(path := os.path.abspath(name))[0]
            name = os.path.relpath(stem if stems[stem] == 1 else path, common)
        name += "" if utterance.ctm_channel == "1" else f"-{utterance.ctm_channel}"
        parts = PurePath(name.replace("\0", "_").lstrip("/")).parts
        names.append("/".join("__" if part == ".." else part for part in parts))
    if shared := [name for name, count in Counter(names).items() if count > 1]:
        raise ConfigError(f"Several recordings would be written to {some_of(shared)}. Rename them.")
    return names
