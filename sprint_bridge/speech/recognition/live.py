"""Recognises speech while it is spoken."""

import time
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from sprint_bridge.nn.frontends.levels import is_steady
from sprint_bridge.speech.audio.chunks import speech_levels
from sprint_bridge.speech.audio.files import AudioArray
from sprint_bridge.speech.audio.streams import SampleStream
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.recognition.endpoints import Endpointer, frame_samples
from sprint_bridge.speech.recognition.results import Transcript, joined
from sprint_bridge.speech.recognition.transcriber import Transcriber
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError

_NAME = "live"
_PARTIAL_SECONDS = 1
# Live utterances are shorter than a file's chunks. Without context, that costs up to 2 points.
_CONTEXT_SECONDS = 4
_LEAD_SECONDS = 0.3  # of the pause before an utterance that counts as context


class LiveSession:
    """One stream of audio, which `Recogniser.listen` opens. One thread at a time may use it.

    A partial result holds the open utterance so far, and the next result replaces it. Final ones
    depend on the audio alone: not on the sizes of its chunks, nor on the machine's speed.
    """

    def __init__(self, transcriber: Transcriber, rate: int) -> None:
        self._transcriber = transcriber
        self._stream = SampleStream(rate)
        self._endpointer = Endpointer()
        # Places are counted in samples of the stream.
        self._open: list[Array] = []  # [N, tracks] from `_start` to `_end`
        self._start = self._end = 0
        self._heard = 0  # how far the newest result reaches
        self._context = np.zeros(0, np.float32)  # the latest speech of final results, in mono
        self._finals: list[Transcript] = []  # kept here, so that an interrupted call loses none
        self._partial: Transcript | None = None
        self._shows_words = False  # whether the caller holds a partial result with words
        self._seconds_behind = 0.0  # of a source that delivers in real time
        self._is_finished = False

    @property
    def rate(self) -> int:
        return self._stream.rate

    @property
    def tracks(self) -> int:
        return self._stream.tracks

    def accept(self, samples: ArrayLike | bytes, *, partial: bool = True) -> list[Transcript]:
        """Returns the final results that are ready, and after them at most one partial result.

        Args:
            samples: any number of them, as an array [N] or [N, tracks] or as 16-bit bytes.
            partial: whether a partial result is wanted, which costs most of the time.
        """
        if self._is_finished:
            raise ConfigError("The session is finished. Call `listen` for another.")
        began = time.monotonic()
        new = self._stream.samples(samples)
        if len(new):
            self._open.append(new)
            self._end += len(new)
        self._seconds_behind = max(self._seconds_behind - len(new) / self.rate, 0)
        self._end_utterances()
        # Of two calls, the one nearer to the second gives the result.
        is_due = self._end - self._heard + len(new) / 2 >= _PARTIAL_SECONDS * self.rate
        if partial and is_due and not self._seconds_behind:
            self._renew_partial()
        self._seconds_behind += time.monotonic() - began
        return self._results(partial)

    def flush(self) -> list[Transcript]:
        """Ends the open utterance now. The last result is final, if only without words."""
        self._end_utterances()
        count = self._end - self._start
        self._finals.append(final := self._recognised(count, self._context))
        self._drop(count, final)
        return self._results(partial=False)

    def finish(self) -> list[Transcript]:
        """Is like `flush`, but ends the stream."""
        if self._is_finished:
            return []
        self._stream.check_end()
        results = self.flush()
        self._is_finished = True
        return results

    def _end_utterances(self) -> None:
        size = frame_samples(self.rate)
        while (count := (self._endpointer.frames + 1) * size) <= self._end - self._start:
            frame = self._samples()[count - size : count]
            self._endpointer.add(max(speech_levels(track, self.rate)[0] for track in frame.T))
            if self._endpointer.wants_words():
                self._look_for_pause(count)

    def _look_for_pause(self, count: int) -> None:
        size = frame_samples(self.rate)
        heard = self._recognised(count, self._context)
        spans = (np.reshape(heard.times, (-1, 2)) * self.rate - self._start) / size
        cut = self._endpointer.cut(spans.tolist(), self._is_steady(count - self.rate, count))
        self._heard = self._start + count
        if cut is None:
            self._partial = heard
            return
        taken = round(cut * size)
        if len(spans) and spans[-1, 0] >= cut - 0.01:  # The next utterance has begun.
            heard = self._recognised(taken, self._context)
        if heard.words or self._shows_words or not self._is_steady(0, count):
            utterance = self._utterance(taken)
            self._finals.append(replace(heard, utterance=utterance, end=utterance.end))
        self._drop(taken, heard)

    def _renew_partial(self) -> None:
        count = self._end - self._start
        if count >= self.rate:  # Any less is too little to tell speech from noise.
            if not self._is_steady(min(self._heard - self._start, count - self.rate), count):
                self._partial = self._recognised(count, context=None)  # It would double the work.
            self._heard = self._end

    def _results(self, partial: bool) -> list[Transcript]:
        results, self._finals = self._finals, []
        if partial and self._partial and (self._partial.words or self._shows_words):
            results.append(replace(self._partial, final=False))
            self._shows_words = bool(self._partial.words)
        self._partial = None
        return results

    def _recognised(self, count: int, context: Array | None) -> Transcript:
        """Takes so many of the open samples as a file of their own."""
        utterance = self._utterance(count)
        pieces = list(self._transcriber.pieces(utterance, self._blocks(count), context))
        return replace(joined(pieces, self._transcriber.n_best), end=utterance.end)

    def _blocks(self, count: int) -> list[Array]:
        return list(AudioArray(self._samples()[:count], self.rate).blocks()) if count else []

    def _utterance(self, count: int) -> Utterance:
        start, end = (round((self._start + place) / self.rate, 3) for place in (0, count))
        return Utterance(_NAME, _NAME, _NAME, start, end, rate=self.rate)

    def _is_steady(self, start: int, end: int) -> bool:
        part = self._samples()[max(start, 0) : end]
        return all(is_steady(track, self.rate) for track in part.T)

    def _samples(self) -> Array:
        if len(self._open) > 1:
            self._open = [np.concatenate(self._open)]
        return self._open[0]

    def _drop(self, count: int, final: Transcript) -> None:
        if final.words:
            first = round(max(final.times[0][0] - _LEAD_SECONDS - final.start, 0) * self.rate)
            speech = np.concatenate(self._blocks(count))[first:]
            self._context = np.concatenate([self._context, speech])[-_CONTEXT_SECONDS * self.rate :]
        self._open = [self._samples()[count:]] if self._start + count < self._end else []
        self._start += count
        self._heard = max(self._heard, self._start)
        self._endpointer = Endpointer()
        self._partial, self._shows_words = None, False
