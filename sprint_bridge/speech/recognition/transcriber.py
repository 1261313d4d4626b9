"""Samples to timed words. Files and live audio both take this path."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.frontends.front_end import FRAMES_PER_SECOND
from sprint_bridge.nn.io.system_files import SPACE
from sprint_bridge.speech.audio.chunks import Chunk, chunks, speech_levels
from sprint_bridge.speech.audio.files import resampled
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.language.scripts import join_without_space, lacks_spaces, split_unspaced
from sprint_bridge.speech.recognition.results import Transcript, Word, text_of
from sprint_bridge.speech.search.confidence import USUAL_WEIGHTS, confidence
from sprint_bridge.speech.search.decoder import Decoder, Sentence
from sprint_bridge.speech.system.system import System
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError

# The encoder and the language model both gain by context.
_MIN_CHUNK_SECONDS = 8
# Front ends adapt to the loudest talker, so context of another level would hide the softer one.
_MAX_CONTEXT_DECIBELS = 12
_MIN_SECONDS_FOR_CONTEXT = 0.2


class Transcriber:
    """A system's model with the decoder of one call. It is cheap to make, and keeps no state."""

    def __init__(self, system: System, decoder: Decoder, n_best: int = 1) -> None:
        if n_best < 1:
            raise ConfigError(f"`n_best` is {n_best}, but must be at least 1.")
        assert system.model.front_end
        self._system = system
        self._front_end = system.model.front_end
        self._scorer = system.model.scorer
        self._decoder = decoder
        self.n_best = n_best

    def pieces(
        self, utterance: Utterance, blocks: Iterable[Array], context: Array | None = None
    ) -> Iterator[Transcript]:
        """Takes its samples in blocks [N]. The last piece reaches its end, even without words.

        `context` [N] is earlier speech, which the model hears before a short chunk.
        """
        start = utterance.start
        for chunk in chunks(blocks, utterance.rate, _MIN_CHUNK_SECONDS):
            sentences = self._recognise(chunk, context)
            end = _in_recording(utterance, chunk, 0, chunk.end - chunk.start)[1]
            texts = [text_of(self._words(utterance, chunk, s)) for s in sentences]
            scores = [round(-sentence.cost, 3) for sentence in sentences]
            words = self._words(utterance, chunk, sentences[0])
            yield Transcript(utterance, start, end, words, texts, scores)
            start = end
        if start == utterance.start or start < utterance.end - 0.001:
            yield Transcript(utterance, start, utterance.end, [], [""], [0.0])

    def _recognise(self, chunk: Chunk, context: Array | None) -> list[Sentence]:
        system = self._system
        if not system.description.knows_noise and chunk.is_steady:
            return [Sentence([], 0.0)]
        step = system.model.frame_step
        before = _fitting(context, chunk, step)
        samples = np.concatenate([before, chunk.samples])
        samples = resampled(samples, chunk.rate, self._front_end.sample_rate)
        features = self._front_end.features(samples)
        if not features.any():  # There is no sound, or less than two frames of it.
            return [Sentence([], 0.0)]
        skipped = round(len(before) / chunk.rate * FRAMES_PER_SECOND)
        scores = self._scorer.log_posteriors(Segment(None, features))[skipped // step :]
        frames = len(features) - skipped
        return self._decoder.decode(scores, frames, self.n_best)

    def _words(self, utterance: Utterance, chunk: Chunk, sentence: Sentence) -> list[Word]:
        weights = self._system.description.confidence or USUAL_WEIGHTS
        words = [
            Word(
                word.text,
                *_in_recording(utterance, chunk, word.start, word.end),
                round(confidence(word.evidence, weights), 3),
            )
            for word in sentence.words
        ]
        if self._decoder.gives_letters:
            return _of_letters(words)
        if self._system.description.is_unspaced:
            return [replace(w, is_joined=_joins(b, w)) for b, w in pairwise([None, *words]) if w]
        return words


def _in_recording(
    utterance: Utterance, chunk: Chunk, start: float, end: float
) -> tuple[float, float]:
    start, end = (min(utterance.start + chunk.start + t, utterance.end) for t in (start, end))
    return round(start, 3), round(end, 3)


def _fitting(context: Array | None, chunk: Chunk, frame_step: int) -> Array:
    """Returns as much of the end of `context` [N] as helps, in whole steps of the model."""
    none = chunk.samples[:0]
    own_seconds = chunk.end - chunk.start
    if context is None or own_seconds < _MIN_SECONDS_FOR_CONTEXT:
        return none
    seconds = min(len(context) / chunk.rate, _MIN_CHUNK_SECONDS - own_seconds)
    frames = int(seconds * FRAMES_PER_SECOND) // frame_step * frame_step
    if frames <= 0:
        return none
    before = context[-round(frames * chunk.rate / FRAMES_PER_SECOND) :]
    earlier, own = (speech_levels(part, chunk.rate).max() for part in (before, chunk.samples))
    return before if abs(earlier - own) <= _MAX_CONTEXT_DECIBELS else none


def _of_letters(letters: Sequence[Word]) -> list[Word]:
    """Where the model parts no words of a script without spaces, each character is one."""
    runs = [
        list(run) for is_space, run in groupby(letters, lambda w: w.text == SPACE) if not is_space
    ]
    splits = lacks_spaces([" ".join("".join(letter.text for letter in run) for run in runs)])
    words: list[Word] = []
    for first, *others in runs:
        words.append(replace(first, is_joined=splits and not words and _joins(None, first)))
        for letter in others:
            word = words[-1]
            if splits and len(split_unspaced(word.text + letter.text)) > 1:
                words.append(replace(letter, is_joined=True))
            else:
                lower = min(word.confidence, letter.confidence)
                words[-1] = Word(
                    word.text + letter.text, word.start, letter.end, lower, word.is_joined
                )
    return words


def _joins(before: Word | None, word: Word) -> bool:
    return join_without_space(before.text if before else "", word.text)
