"""Audio to words, with a system that `build` made."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.audio.files import resampled
from sprint_bridge.corpus.checks import measured
from sprint_bridge.corpus.problems import Problems
from sprint_bridge.corpus.sources import read_utterances
from sprint_bridge.corpus.utterances import Utterance
from sprint_bridge.data.frame_rate import at_input_rate
from sprint_bridge.errors import ConfigError, DataError
from sprint_bridge.formats.flow_cache import FRAME_SECONDS
from sprint_bridge.language.spelling import is_marker
from sprint_bridge.rasr.label_search import LabelSearch
from sprint_bridge.rasr.search_files import Found
from sprint_bridge.recipe.features import log_mel
from sprint_bridge.recipe.training import trained_model

FOLDER, DESCRIPTION = "recogniser", "recogniser.json"
_FORMAT = 1
_BATCH_SCORES = 2**24


@dataclass(frozen=True)
class Description:
    """The content of recogniser.json. The search takes one step for `frame_step` frames."""

    topology: str
    sample_rate: int
    frame_step: int
    format: int = _FORMAT


@dataclass(frozen=True)
class Transcript:
    """`times` has each word's start and end, in seconds from the start of the recording."""

    name: str
    recording: str
    words: list[str]
    times: list[tuple[float, float]]
    n_best: list[str]  # the best texts, starting with `text`

    @property
    def text(self) -> str:
        return " ".join(self.words)

    def __str__(self) -> str:
        return self.text


class Recogniser:
    """Transcribes audio.

    >>> Recogniser("system").transcribe("hello.wav").text

    Args:
        system: the folder that `build` wrote, or a copy of its subfolder `recogniser`.
        use_librasr: whether to search by librasr, if it is installed, instead of flf-tool.
    """

    def __init__(self, system: str | os.PathLike[str], *, use_librasr: bool = True) -> None:
        folder = Path(system).absolute()
        folder = folder if (folder / DESCRIPTION).exists() else folder / FOLDER
        self._description = _description_in(folder, system)
        self._search = LabelSearch(folder, use_librasr)
        self._model = trained_model(folder)

    @property
    def search(self) -> str:
        """`librasr`, `librasr in a child` or `flf-tool`."""
        return self._search.name

    def transcribe(self, audio: str | os.PathLike[str], *, n_best: int = 1) -> Transcript:
        """Takes one audio file."""
        transcripts = self.transcribe_all([audio], n_best=n_best)
        first = next(transcripts)
        if next(transcripts, None) is not None:
            raise ConfigError(f"{audio} has several segments. Use `transcribe_all`.")
        return first

    def transcribe_all(
        self,
        paths: Iterable[str | os.PathLike[str]],
        *,
        audio_dir: str | os.PathLike[str] = "",
        n_best: int = 1,
    ) -> Iterator[Transcript]:
        """Takes audio files, Kaldi data folders and Bliss corpora, and keeps their order."""
        if n_best < 1:
            raise ConfigError(f"`n_best` is {n_best}, but must be at least 1.")
        problems, utterances = Problems(), list[Utterance]()
        for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
            listed = read_utterances(os.fspath(path), os.fspath(audio_dir), problems, False)
            utterances += measured(listed, problems)
        problems.raise_any()
        batch, scores, size = list[Utterance](), list[Array](), 0
        for utterance in utterances:
            batch.append(utterance)
            scores.append(self._log_posteriors(utterance))
            if (size := size + scores[-1].size) > _BATCH_SCORES or utterance is utterances[-1]:
                yield from map(self._transcript, batch, self._search.search(scores, n_best))
                batch, scores, size = [], [], 0

    def _log_posteriors(self, utterance: Utterance) -> Array:
        rate = self._description.sample_rate
        features = log_mel(32768 * resampled(utterance.samples(), utterance.rate, rate), rate)
        if not features.any():  # There is no sound, or less than two frames of it.
            return np.zeros((0, 0))
        scores = self._model.log_posteriors(features)
        return (
            scores if self._description.topology == "ctc" else at_input_rate(scores, len(features))
        )

    def _transcript(self, utterance: Utterance, found: Found) -> Transcript:
        words, times, start = [], [], utterance.start
        for lemma, frame in found.traceback:
            seconds = frame * self._description.frame_step * FRAME_SECONDS
            end = min(utterance.start + seconds, utterance.end)
            if not is_marker(lemma):
                words.append(lemma)
                times.append((round(start, 3), round(end, 3)))
            start = end
        return Transcript(utterance.name, utterance.recording, words, times, found.n_best)


def _description_in(folder: Path, system: object) -> Description:
    path = folder / DESCRIPTION
    if not path.is_file():
        raise ConfigError(f"{system} is no finished system. Give the --output of `build`.")
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > _FORMAT:
            raise DataError(f"{path} is of a newer release. Upgrade sprint_bridge.")
        return Description(**stored)
    except (ValueError, TypeError, KeyError) as error:
        raise DataError(
            f"{path} is damaged ({error}). Remove it, and run `build` again."
        ) from error
