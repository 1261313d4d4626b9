"""Audio to words, with a system that `build` made."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from sprint_bridge.arrays import Array
from sprint_bridge.audio.files import resampled
from sprint_bridge.corpus.checks import with_samples
from sprint_bridge.corpus.problems import Problems
from sprint_bridge.corpus.sources import read_all_utterances
from sprint_bridge.corpus.utterances import Utterance
from sprint_bridge.data.segment import Segment
from sprint_bridge.errors import ConfigError, DataError
from sprint_bridge.formats.ctm import CtmWord
from sprint_bridge.formats.system import COMPILED, SEARCH_CONFIG, SPACE, open_system
from sprint_bridge.scoring.model import AcousticModel
from sprint_bridge.search.beam import BeamSearch
from sprint_bridge.search.config import SearchConfig
from sprint_bridge.search.decoder import Decoder, Word


@dataclass(frozen=True)
class Transcript:
    """`times` has each word's start and end, in seconds from the start of the recording."""

    name: str
    recording: str
    words: list[str]
    times: list[tuple[float, float]]
    n_best: list[str]  # the best texts, starting with `text`
    ctm: list[CtmWord] = field(repr=False)

    @property
    def text(self) -> str:
        return " ".join(self.words)

    def __str__(self) -> str:
        return self.text


class Recogniser:
    """Transcribes audio. It keeps the system that it opened, and threads and forks may share it.

    >>> Recogniser("system").transcribe("hello.wav").text

    Args:
        system: the folder that `build` wrote, or a copy of its subfolder `recogniser`.
        trust_code: whether the system's own Python may run, if its network needs that.
    """

    def __init__(self, system: str | os.PathLike[str], *, trust_code: bool = False) -> None:
        found = open_system(system)
        folder = found.path
        opened = folder.stat()
        self._config = config = SearchConfig.read(folder / SEARCH_CONFIG)
        model = AcousticModel(
            folder, options={"prior_file": str(config.prior)}, trust_code=trust_code
        )
        if model.front_end is None:
            raise DataError(f"{model} has no front end, so it is no system's. Run `build` again.")
        self._front_end = model.front_end
        self._spells_freely = found.description.spells_freely
        self._scorer = model.scorer
        search = BeamSearch(config.lexicon, config.lm, folder / COMPILED)
        self._decoder = Decoder(model, search, found.description.separator)
        if not os.path.samestat(opened, folder.stat()):
            raise DataError(f"{folder} was rebuilt while it was being opened. Try again.")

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
        """Takes audio files, Kaldi data folders and Bliss corpora, and keeps their order.

        What cannot be read is left out, and raises one error after all the rest.
        """
        if n_best < 1:
            raise ConfigError(f"`n_best` is {n_best}, but must be at least 1.")
        problems = Problems()
        names = [paths] if isinstance(paths, str | os.PathLike) else paths
        utterances = read_all_utterances(names, os.fspath(audio_dir), problems)
        for utterance, samples in with_samples(utterances, problems):
            yield _transcript(utterance, self._recognise(utterance, samples, n_best))
        problems.raise_any()

    def _recognise(self, utterance: Utterance, samples: Array, n_best: int) -> list[Sequence[Word]]:
        samples = resampled(samples, utterance.rate, self._front_end.sample_rate)
        features = self._front_end.features(samples)
        if not features.any():  # There is no sound, or less than two frames of it.
            return [[]]
        scores = self._scorer.log_posteriors(Segment(utterance.name, features))
        config = self._config
        found = self._decoder.decode(scores, len(features), config.scales, config.beam, n_best)
        return list(map(_joined, found)) if self._spells_freely else found


def _joined(letters: Sequence[Word]) -> Sequence[Word]:
    runs = (
        list(run) for is_space, run in groupby(letters, lambda w: w.text == SPACE) if not is_space
    )
    return [Word("".join(one.text for one in run), run[0].start, run[-1].end) for run in runs]


def _transcript(utterance: Utterance, found: list[Sequence[Word]]) -> Transcript:
    def in_recording(seconds: float) -> float:
        return round(min(utterance.start + seconds, utterance.end), 3)

    best = [
        utterance.ctm_word(w.text, in_recording(w.start), in_recording(w.end)) for w in found[0]
    ]
    return Transcript(
        name=utterance.name,
        recording=utterance.recording,
        words=[word.word for word in best],
        times=[(word.start, word.end) for word in best],
        n_best=[" ".join(word.text for word in words) for words in found],
        ctm=best,
    )
