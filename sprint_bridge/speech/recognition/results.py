"""What a recogniser returns. Times are in seconds from the start of the recording."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from sprint_bridge.speech.annotations.ctm import CtmWord
from sprint_bridge.speech.corpus.utterances import Utterance

Status: TypeAlias = Literal["said", "guessed", "unpronounceable", "not said", "not in transcript"]
OTHER_SPEECH_TEXT = "[speech]"


@dataclass(frozen=True, slots=True)
class Word:
    """`confidence` is the probability that it is right. If it `is_joined`, no blank precedes it."""

    text: str
    start: float
    end: float
    confidence: float
    is_joined: bool = field(default=False, repr=False)


def text_of(words: Iterable[Word]) -> str:
    return "".join(" " * (not word.is_joined) + word.text for word in words).removeprefix(" ")


@dataclass(frozen=True)
class Transcript:
    """The words of an utterance, or of a piece of it from `start` to `end`."""

    utterance: Utterance = field(repr=False)
    start: float
    end: float
    timed_words: list[Word]
    n_best: list[str]  # the best texts, starting with `text`
    n_best_scores: list[float]  # scaled log probabilities, so the highest is the best
    final: bool = True  # if not, the next result of its live session replaces it

    @property
    def name(self) -> str:
        return self.utterance.name

    @property
    def recording(self) -> str:
        return self.utterance.recording

    @property
    def words(self) -> list[str]:
        return [word.text for word in self.timed_words]

    @property
    def times(self) -> list[tuple[float, float]]:
        return [(word.start, word.end) for word in self.timed_words]

    @property
    def text(self) -> str:
        return text_of(self.timed_words)

    @property
    def blank_before(self) -> str:
        """What stands between the text of the piece before it and its own."""
        return "" if self.timed_words and self.timed_words[0].is_joined else " "

    @property
    def ctm(self) -> list[CtmWord]:
        line = self.utterance.ctm_word
        return [line(w.text, w.start, w.end, w.confidence) for w in self.timed_words]

    def __str__(self) -> str:
        return self.text


def joined(pieces: Sequence[Transcript], n_best: int) -> Transcript:
    """Takes all pieces of one utterance."""
    best: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
    for piece in pieces:
        longer = [(s + own, b, at) for s, b in best for at, own in enumerate(piece.n_best_scores)]
        kept = heapq.nlargest(n_best, longer, lambda entry: entry[0])
        best = [(score, (*before, at)) for score, before, at in kept]
    texts: dict[str, float] = {}
    for score, choices in best:
        chosen = zip(pieces, choices, strict=True)
        parts = (piece.blank_before + piece.n_best[at] for piece, at in chosen if piece.n_best[at])
        texts.setdefault("".join(parts).removeprefix(" "), round(score, 3))
    return Transcript(
        utterance=pieces[0].utterance,
        start=pieces[0].start,
        end=pieces[-1].end,
        timed_words=[word for piece in pieces for word in piece.timed_words],
        n_best=list(texts),
        n_best_scores=list(texts.values()),
    )


@dataclass(frozen=True, slots=True)
class Phone:
    """One sound of an aligned word, as the lexicon names it."""

    text: str
    start: float
    end: float


@dataclass(frozen=True, slots=True)
class AlignedWord:
    """A word as the transcript spells it, or speech that the transcript lacks.

    One that was `not said` starts and ends at the place where it was expected. `guessed` is said
    with a pronunciation from G2P, and `unpronounceable` takes whatever speech is at its place.
    """

    text: str
    start: float
    end: float
    status: Status
    phones: tuple[Phone, ...] = ()
    is_joined: bool = field(default=False, repr=False)  # to the word before it, without a blank
    speaker: str | None = None
    turn: int | None = field(default=None, repr=False)  # its place in the utterance's turns


@dataclass(frozen=True)
class AlignedTranscript:
    """`misfit` is 0 if the best class of each frame fits the transcript, and grows with faults."""

    utterance: Utterance = field(repr=False)
    words: list[AlignedWord]
    misfit: float

    @property
    def name(self) -> str:
        return self.utterance.name

    @property
    def ctm(self) -> list[CtmWord]:
        return [self.utterance.ctm_word(word.text, word.start, word.end) for word in self.words]
