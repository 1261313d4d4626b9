"""Audio to words, and words to their times, with a system that `build` or `import` made."""

import copy
import functools
import os
from collections.abc import Iterator

from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.speech.corpus.annotated import with_cues_joined
from sprint_bridge.speech.corpus.checks import UNREADABLE, file_by_file, measured
from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.sources import Paths, Patterns, read_all_utterances
from sprint_bridge.speech.corpus.typed_text import turns
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.recognition.aligner import Aligner
from sprint_bridge.speech.recognition.live import LiveSession
from sprint_bridge.speech.recognition.progress import AudioProgress
from sprint_bridge.speech.recognition.results import AlignedTranscript, Transcript, joined
from sprint_bridge.speech.recognition.sounds import Sound, as_utterance
from sprint_bridge.speech.recognition.transcriber import Transcriber
from sprint_bridge.speech.system.decoders import CallWords, Decoders, Texts
from sprint_bridge.speech.system.system import System

_CACHED_WORD_LISTS = 8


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
        self._decoder_for = functools.lru_cache(_CACHED_WORD_LISTS)(Decoders(system).for_words)
        self._decoder = self._decoder_for(CallWords())
        self._aligners: dict[str | None, Aligner] = {}

    def with_words(self, *, hotwords: Texts = None, phrases: Texts = None) -> "Recogniser":
        """Returns a recogniser with these words, which shares all else with this one.

        Args:
            hotwords: names and terms that become likelier. G2P pronounces the OOV words.
            phrases: the only sentences. Other speech is rejected, and gets no words.
        """
        if hotwords is None and phrases is None:
            return self
        other = copy.copy(self)
        other._decoder = self._decoder_for(CallWords.of(hotwords, phrases))
        return other

    def transcribe(
        self,
        audio: Sound,
        *,
        rate: int | None = None,
        n_best: int = 1,
        hotwords: Texts = None,
        phrases: Texts = None,
    ) -> Transcript:
        """Takes a file's name, an open file, or samples [N] or [N, tracks] with their `rate`.

        `hotwords` and `phrases` hold for this call; see `with_words`.
        """
        pieces = self.stream(audio, rate=rate, n_best=n_best, hotwords=hotwords, phrases=phrases)
        return joined(list(pieces), n_best)

    def stream(
        self,
        audio: Sound,
        *,
        rate: int | None = None,
        n_best: int = 1,
        hotwords: Texts = None,
        phrases: Texts = None,
    ) -> Iterator[Transcript]:
        """Is like `transcribe`, but yields long audio piece by piece."""
        own = self.with_words(hotwords=hotwords, phrases=phrases)
        with as_utterance(audio, rate) as utterance:
            yield from own.pieces(utterance, n_best)

    def transcribe_all(
        self,
        paths: Paths,
        *,
        audio_dir: str | os.PathLike[str] = "",
        tier: Patterns = (),
        n_best: int = 1,
        hotwords: Texts = None,
        phrases: Texts = None,
    ) -> Iterator[Transcript]:
        """Takes audio files, folders of them, Kaldi folders and Bliss corpora, in their order.

        Of an ELAN file or a TextGrid it takes the annotations, in the tiers that `tier` matches.

        What cannot be read is left out, and raises one error after all the rest.
        """
        own = self.with_words(hotwords=hotwords, phrases=phrases)
        problems = Problems()

        def transcribed(listed: Utterance) -> Iterator[Transcript]:
            for utterance in measured([listed], problems):
                with problems.caught(UNREADABLE):
                    yield joined(list(own.pieces(utterance, n_best)), n_best)

        listed = read_all_utterances(paths, audio_dir, problems, tiers=tier)
        yield from file_by_file(listed, transcribed)
        problems.raise_any()

    def pieces(self, utterance: Utterance, n_best: int = 1) -> Iterator[Transcript]:
        """Takes a measured utterance. The last piece reaches its end, if only without words."""
        return self._transcriber(n_best).pieces(utterance, utterance.blocks())

    def listen(
        self, *, rate: int = 16000, n_best: int = 1, hotwords: Texts = None, phrases: Texts = None
    ) -> LiveSession:
        """Opens a session for live audio. Any number of them may share a recogniser."""
        own = self.with_words(hotwords=hotwords, phrases=phrases)
        return LiveSession(own._transcriber(n_best), rate)

    def align(
        self, audio: Sound, text: str, *, rate: int | None = None, language: str | None = None
    ) -> AlignedTranscript:
        """Finds the times of the words in `text`, and of their phones. See `transcribe`.

        `language` is a code such as `en`, by whose rules numbers are read.
        """
        with as_utterance(audio, rate) as utterance:
            return self.aligner(language).align(utterance.saying(turns(text)), lambda _: None)

    def align_all(
        self,
        paths: Paths,
        *,
        audio_dir: str | os.PathLike[str] = "",
        tier: Patterns = (),
        language: str | None = None,
    ) -> Iterator[AlignedTranscript]:
        """Takes data with transcripts, such as audio files with a .lab or .txt beside each."""
        problems = Problems()
        listed = read_all_utterances(paths, audio_dir, problems, with_text=True, tiers=tier)
        aligner = self.aligner(language)
        utterances = list(measured(with_cues_joined(listed), problems))

        def aligned(utterance: Utterance) -> Iterator[AlignedTranscript]:
            with problems.caught(UNREADABLE):
                yield aligner.align(utterance, progress.show)
            progress.finish(utterance)

        with AudioProgress("Aligning", utterances) as progress:
            yield from file_by_file(utterances, aligned)
        problems.raise_any()

    def aligner(self, language: str | None = None) -> Aligner:
        """It is opened on first use, as `transcribe` should not wait for it."""
        if language not in self._aligners:
            self._aligners[language] = Aligner(self._system, language)
        return self._aligners[language]

    def _transcriber(self, n_best: int) -> Transcriber:
        return Transcriber(self._system, self._decoder, n_best)
