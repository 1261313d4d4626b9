"""Audio to words, and words to their times, with a system that `build` or `import` made."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.io.system_files import (
    SPACE,
)
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.speech.audio.chunks import Chunk, chunks
from sprint_bridge.speech.audio.files import resampled
from sprint_bridge.speech.corpus.checks import UNREADABLE, file_by_file, measured
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.sources import Paths, read_all_utterances
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.recognition.aligner import Aligner
from sprint_bridge.speech.recognition.progress import AudioProgress
from sprint_bridge.speech.recognition.results import AlignedTranscript, Transcript, Word, joined
from sprint_bridge.speech.recognition.sounds import Sound, as_utterance
from sprint_bridge.speech.search.beam import BeamSearch
from sprint_bridge.speech.search.confidence import USUAL_WEIGHTS, confidence
from sprint_bridge.speech.search.decoder import Decoder, Sentence
from sprint_bridge.speech.system.system import System
from sprint_bridge.util.errors import ConfigError

# The encoder and the language model both gain by context.
_MIN_CHUNK_SECONDS = 8


class Recogniser:
    """Transcribes and aligns. It keeps the system that it opened; threads and forks may share it.

    >>> Recogniser("system").transcribe("hello.wav").text

    Args:
        system: the folder that `build` or `import` wrote, or a copy of its subfolder `recogniser`.
        trust_code: whether the system's own Python may run, if its network needs that.
    """

    def __init__(
        self, system: str | os.PathLike[str] | AcousticModel | System, *, trust_code: bool = False
    ) -> None:
        if not isinstance(system, System):
            system = System.open(system, trust_code=trust_code)
        self._system = system
        assert system.model.front_end
        self._front_end = system.model.front_end
        self._scorer = system.model.scorer
        search = BeamSearch(system.language_model.network)
        self._decoder = Decoder(system.model, search, system.topology, system.description.separator)
        self._aligner: Aligner | None = None

    def transcribe(self, audio: Sound, *, rate: int | None = None, n_best: int = 1) -> Transcript:
        """Takes a file's name, an open file, or samples [N] or [N, tracks] with their `rate`."""
        return joined(list(self.stream(audio, rate=rate, n_best=n_best)), n_best)

    def stream(
        self, audio: Sound, *, rate: int | None = None, n_best: int = 1
    ) -> Iterator[Transcript]:
        """Is like `transcribe`, but yields long audio piece by piece."""
        with as_utterance(audio, rate) as utterance:
            yield from self.pieces(utterance, n_best)

    def transcribe_all(
        self, paths: Paths, *, audio_dir: str | os.PathLike[str] = "", n_best: int = 1
    ) -> Iterator[Transcript]:
        """Takes audio files, folders of them, Kaldi folders and Bliss corpora, in their order.

        What cannot be read is left out, and raises one error after all the rest.
        """
        problems = Problems()

        def transcribed(listed: Utterance) -> Iterator[Transcript]:
            for utterance in measured([listed], problems):
                with problems.caught(UNREADABLE):
                    yield joined(list(self.pieces(utterance, n_best)), n_best)

        yield from file_by_file(read_all_utterances(paths, audio_dir, problems), transcribed)
        problems.raise_any()

    def pieces(self, utterance: Utterance, n_best: int = 1) -> Iterator[Transcript]:
        """Takes a measured utterance. The last piece reaches its end, if only without words."""
        if n_best < 1:
            raise ConfigError(f"`n_best` is {n_best}, but must be at least 1.")
        start = utterance.start
        for chunk in chunks(utterance.blocks(), utterance.rate, _MIN_CHUNK_SECONDS):
            sentences = self._recognise(chunk, n_best)
            end = self._in_recording(utterance, chunk, 0, chunk.end - chunk.start)[1]
            texts = [" ".join(w.text for w in self._words(utterance, chunk, s)) for s in sentences]
            scores = [round(-sentence.cost, 3) for sentence in sentences]
            words = self._words(utterance, chunk, sentences[0])
            yield Transcript(utterance, start, end, words, texts, scores)
            start = end
        if start == utterance.start or start < utterance.end - 0.001:
            yield Transcript(utterance, start, utterance.end, [], [""], [0.0])

    def align(self, audio: Sound, text: str, *, rate: int | None = None) -> AlignedTranscript:
        """Finds the times of the words in `text`, and of their phones. See `transcribe`."""
        with as_utterance(audio, rate) as utterance:
            return self.aligner().align(replace(utterance, text=text), lambda _: None)

    def align_all(
        self, paths: Paths, *, audio_dir: str | os.PathLike[str] = ""
    ) -> Iterator[AlignedTranscript]:
        """Takes data with transcripts, such as audio files with a .lab or .txt beside each."""
        problems = Problems()
        listed = read_all_utterances(paths, audio_dir, problems, with_text=True)
        aligner = self.aligner()
        utterances = list(measured(listed, problems))

        def aligned(utterance: Utterance) -> Iterator[AlignedTranscript]:
            with problems.caught(UNREADABLE):
                yield aligner.align(utterance, progress.show)
            progress.finish(utterance)

        with AudioProgress("Aligning", utterances) as progress:
            yield from file_by_file(utterances, aligned)
        problems.raise_any()

    def aligner(self) -> Aligner:
        """It is opened on first use, as `transcribe` should not wait for it."""
        self._aligner = self._aligner or Aligner(self._system)
        return self._aligner

    def _recognise(self, chunk: Chunk, n_best: int) -> list[Sentence]:
        if not self._system.description.knows_noise and chunk.is_steady:
            return [Sentence([], 0.0)]
        samples = resampled(chunk.samples, chunk.rate, self._front_end.sample_rate)
        features = self._front_end.features(samples)
        if not features.any():  # There is no sound, or less than two frames of it.
            return [Sentence([], 0.0)]
        scores = self._scorer.log_posteriors(Segment(None, features))
        system = self._system
        return self._decoder.decode(scores, len(features), system.scales, system.beam, n_best)

    def _words(self, utterance: Utterance, chunk: Chunk, sentence: Sentence) -> list[Word]:
        description = self._system.description
        weights = description.confidence or USUAL_WEIGHTS
        words = [
            Word(
                word.text,
                *self._in_recording(utterance, chunk, word.start, word.end),
                round(confidence(word.evidence, weights), 3),
            )
            for word in sentence.words
        ]
        return _of_letters(words) if description.spells_freely else words

    @staticmethod
    def _in_recording(
        utterance: Utterance, chunk: Chunk, start: float, end: float
    ) -> tuple[float, float]:
        start, end = (min(utterance.start + chunk.start + t, utterance.end) for t in (start, end))
        return round(start, 3), round(end, 3)


def _of_letters(letters: Sequence[Word]) -> list[Word]:
    runs = (
        list(run) for is_space, run in groupby(letters, lambda w: w.text == SPACE) if not is_space
    )
    return [
        Word(
            text="".join(letter.text for letter in run),
            start=run[0].start,
            end=run[-1].end,
            confidence=min(letter.confidence for letter in run),
        )
        for run in runs
    ]
