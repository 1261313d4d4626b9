"""Audio and its transcript to the times of words and phones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from sprint_bridge.nn.frontends.front_end import FRAMES_PER_SECOND
from sprint_bridge.nn.io.cart import STATES_PER_PHONE
from sprint_bridge.speech.audio.chunks import ChunkClock, chunks
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.language.numbers import checked_language
from sprint_bridge.speech.recognition.frame_costs import FrameCosts, FrameScorer
from sprint_bridge.speech.recognition.results import (
    OTHER_SPEECH_TEXT,
    AlignedTranscript,
    AlignedWord,
    Phone,
    Status,
)
from sprint_bridge.speech.recognition.transcript_words import TranscriptReader, TranscriptWord
from sprint_bridge.speech.search.boundaries import CTC_MARGINS, HMM_MARGINS, Refiner
from sprint_bridge.speech.search.tolerant_alignment import (
    OTHER_SPEECH,
    Stretch,
    TolerantAligner,
)
from sprint_bridge.speech.system.system import System
from sprint_bridge.util.arrays import Array

# Short chunks have one speaker each, whose mean the front end then takes away.
_MIN_CHUNK_SECONDS = 1.5


class Aligner:
    """Forced alignment with an open system. `Recogniser` makes one.

    Args:
        language: whose rules read numbers, if not those of the system's build.
    """

    def __init__(self, system: System, language: str | None = None) -> None:
        self.reader = reader = TranscriptReader(system, checked_language(language))
        self._scorer = FrameScorer(system, reader.monophones() if system.models.aligning else [])
        self._knows_noise = system.description.knows_noise
        topology = system.topology
        step = topology.frame_step(system.model)
        self._refines = topology.has_tied_states or system.models.aligning is not None
        self._margins = CTC_MARGINS if topology.has_blank else HMM_MARGINS
        # How many of the results' frames and states there are for each of the search's
        self._finer = step if self._refines else 1
        self._states_per_phone = STATES_PER_PHONE if self._refines else 1
        self._states_per_class = self._states_per_phone // topology.states_per_phone
        self.frame_seconds = step / self._finer / FRAMES_PER_SECOND
        self._search = TolerantAligner(
            pause=reader.pause,
            has_blank=topology.has_blank,
            frame_seconds=step / FRAMES_PER_SECOND,
            tolerance=topology.refined_tolerance if self._refines else topology.aligning_tolerance,
        )

    def align(self, utterance: Utterance, show: Callable[[float], None]) -> AlignedTranscript:
        """Takes a measured one. `show` takes the seconds of it that are done."""
        parts = self.reader.words([turn.text for turn in utterance.spoken_turns])
        result = self.align_words(utterance, [word for part in parts for word in part], show)
        places = (place for place, part in enumerate(parts) for _ in part)
        words = []
        for word in result.words:
            turn = None if word.status == "not in transcript" else next(places)
            speaker = utterance.speaker if turn is None else utterance.spoken_turns[turn].speaker
            words.append(replace(word, speaker=speaker, turn=turn))
        return replace(result, words=words)

    def scored(
        self,
        utterance: Utterance,
        clock: ChunkClock,
        min_chunk_seconds: float,
        show: Callable[[float], None],
    ) -> Iterator[FrameCosts]:
        """Yields each chunk's costs, and adds its frames to the clock."""
        for chunk in chunks(utterance.blocks(), utterance.rate, min_chunk_seconds):
            can_judge = self._knows_noise or not chunk.is_steady
            if can_judge and (costs := self._scorer.costs(chunk)):
                clock.add(chunk, len(costs.boundary_costs))
                yield costs
            show(chunk.end)

    def align_words(
        self, utterance: Utterance, words: Sequence[TranscriptWord], show: Callable[[float], None]
    ) -> AlignedTranscript:
        clock = ChunkClock(utterance.start, utterance.end, self.frame_seconds)
        aligned: list[AlignedWord] = []
        done = 0
        excess = 0.0
        frames = 0
        for stretch in self._stretches(utterance, words, clock, show):
            start, end = clock.span(stretch.start, stretch.end)
            excess += stretch.excess
            frames += stretch.end - stretch.start
            if stretch.place == OTHER_SPEECH:
                is_continued = aligned and aligned[-1].status == "not in transcript"
                start = aligned.pop().start if is_continued and aligned[-1].end == start else start
                aligned.append(AlignedWord(OTHER_SPEECH_TEXT, start, end, "not in transcript"))
                continue
            aligned += _not_said(words[done : stretch.place.word], aligned, start)
            aligned.append(self._word(words[stretch.place.word], stretch, clock))
            done = stretch.place.word + 1
        aligned += _not_said(words[done:], aligned, utterance.start)
        excess += self._search.tolerance.skip * sum(word.status == "not said" for word in aligned)
        seconds = max(frames * self.frame_seconds, 0.1)
        return AlignedTranscript(utterance, aligned, round(excess / seconds / FRAMES_PER_SECOND, 3))

    def _stretches(
        self,
        utterance: Utterance,
        words: Sequence[TranscriptWord],
        clock: ChunkClock,
        show: Callable[[float], None],
    ) -> Iterator[Stretch]:
        states = [word.states for word in words]
        pause = self.reader.boundary_pause
        refiner = Refiner(states, pause, self._margins) if self._refines else None

        def blocks() -> Iterator[Array]:
            for costs in self.scored(utterance, clock, _MIN_CHUNK_SECONDS, show):
                if refiner:
                    refiner.add(costs.boundary_costs, costs.change)
                yield costs.recognition_costs

        stretches = self._search.align([word.classes for word in words], blocks())
        return refiner.refined(map(self._in_states, stretches)) if refiner else stretches

    def _in_states(self, stretch: Stretch) -> Stretch:
        """Counts frames and positions as the HMM does."""
        finer, positions = self._finer, stretch.position_starts.items()
        starts = {position * self._states_per_class: frame * finer for position, frame in positions}
        start, end = stretch.start * finer, stretch.end * finer
        return replace(stretch, start=start, end=end, position_starts=starts)

    def _word(self, word: TranscriptWord, stretch: Stretch, clock: ChunkClock) -> AlignedWord:
        start, end = clock.span(stretch.start, stretch.end)
        if stretch.place.pronunciation < 0:
            return AlignedWord(word.text, start, end, "unpronounceable", (), word.is_joined)
        starts: dict[int, int] = {}
        for position, frame in sorted(stretch.position_starts.items()):
            starts.setdefault(position // self._states_per_phone, frame)
        names = word.phonemes[stretch.place.pronunciation] if word.phonemes else ()
        times = [start, *(clock.span(frame, frame)[0] for frame in list(starts.values())[1:]), end]
        phones = map(Phone, names, times, times[1:])
        status: Status = "guessed" if word.is_guessed else "said"
        return AlignedWord(word.text, start, end, status, tuple(phones), word.is_joined)


def _not_said(
    words: Sequence[TranscriptWord], before: Sequence[AlignedWord], otherwise: float
) -> Iterator[AlignedWord]:
    time = before[-1].end if before else otherwise
    return (AlignedWord(word.text, time, time, "not said", (), word.is_joined) for word in words)
