"""Aligns a transcript of any length that may have words too many, too few or wrong.

It goes through the audio window by window, and settles each up to its last trustworthy word.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sprint_bridge.nn.data.transcript_graph import (
    PAUSE,
    TRANSITION_SCALE,
    GraphBuilder,
    Place,
    Sources,
    TranscriptGraph,
    Word,
)
from sprint_bridge.util.arrays import Array

OTHER_SPEECH = Place(-2, -1, -1)

_WINDOW_SECONDS = 30
_UNSETTLED_SECONDS = 6  # at a window's end, where what follows may still change the path
_WORDS_A_WINDOW = 180
_JUMPS = (1, 2, 4, 8, 16, 32, 64)  # words, from one pause to a later one
_TRUSTED_RUN = 3  # words in a row
# Answers to prompts that nobody transcribed. Chance matches lie within other speech instead.
_TRUSTED_LONE_RUN = 2
_LONE_PAUSE_SECONDS = 0.15
# After this much other speech, the words may be further on than a window looks.
_LOST_SECONDS = 5
_TRUSTED_DISTANT_RUN = 8
_PROBES_A_WINDOW = 10
_SHORTEST_OTHER_SECONDS = 0.08


@dataclass(frozen=True)
class Tolerance:
    """The costs of a word that was not said, of a start of other speech, and of a second of it."""

    skip: float
    start: float
    second: float


@dataclass(frozen=True)
class Stretch:
    """A word or other speech, from `start` to before `end`. Frames count from the first block.

    `position_starts` has the first frame of each position of the pronunciation that was passed.
    `excess` is how much its frames cost more than their best classes.
    """

    place: Place
    start: int
    end: int
    position_starts: dict[int, int]
    excess: float


@dataclass(frozen=True)
class TolerantAligner:
    """For one model. A word without any pronunciation matches any speech."""

    pause: int
    has_blank: bool
    frame_seconds: float
    tolerance: Tolerance

    def align(self, words: Sequence[Word], blocks: Iterable[Array]) -> Iterator[Stretch]:
        """Takes costs [T, C] in blocks. Yields all but pauses, so words not said are missing."""
        size = self._frames(_WINDOW_SECONDS)
        progress = _Progress()
        waiting = None
        for block in blocks:
            block = self._with_other_speech(block)
            waiting = block if waiting is None else np.concatenate([waiting, block])
            while len(waiting) > size:
                before = progress.frame
                yield from self._settle(words, waiting[:size], progress, is_last=False)
                waiting = waiting[progress.frame - before :]
        if waiting is not None and len(waiting):
            yield from self._settle(words, waiting, progress, is_last=True)

    def _frames(self, seconds: float) -> int:
        return max(round(seconds / self.frame_seconds), 1)

    def _with_other_speech(self, costs: Array) -> Array:
        """Adds a last class, which is a little worse than the best. CTC's speech has blanks too."""
        sounds = costs if self.has_blank else np.delete(costs, self.pause, axis=1)
        other = sounds.min(axis=1) + self.tolerance.second * self.frame_seconds
        return np.column_stack([costs, other])

    def _settle(
        self, words: Sequence[Word], costs: Array, progress: "_Progress", is_last: bool
    ) -> Iterator[Stretch]:
        limit = len(costs) - (0 if is_last else self._frames(_UNSETTLED_SECONDS))
        found = self._window(words, progress.word, costs, is_last)
        count = _trusted(found, limit, progress.word, progress.run, _TRUSTED_RUN)
        lone = _lone_words(found, self._frames(_LONE_PAUSE_SECONDS), len(costs))
        count = max(count, _trusted_lone(found, lone, limit, progress.word, progress.run))
        other = sum(s.end - s.start for s in found if s.place == OTHER_SPEECH)
        if not count and other > self._frames(_LOST_SECONDS):
            for first in progress.probes(len(words)):
                distant = self._window(words, first, costs, is_last)
                if count := _trusted(distant, limit, first, 0, _TRUSTED_DISTANT_RUN):
                    found = distant
                    break
        frame = progress.frame
        if is_last:
            settled = found
        elif count:
            settled = found[:count]
            progress.trust(settled[-1])
        else:  # Words that stand alone amid other speech are matches by chance.
            settled = [_as_other_speech(s, limit) for s in found if s.start < limit]
            progress.pass_over(limit, had_speech=bool(settled))
        return (_moved(stretch, frame) for stretch in settled)

    def _window(
        self, words: Sequence[Word], first: int, costs: Array, is_last: bool
    ) -> list[Stretch]:
        last = min(first + _WORDS_A_WINDOW, len(words))
        graph = self._graph(words, first, last, costs.shape[1] - 1, is_last and last == len(words))
        path = graph.path(costs)
        assert path is not None  # It may end anywhere.
        places = graph.places_on(path)
        excess = graph.excess(path, costs)
        stretches = []
        start = 0
        for _, run in itertools.groupby(places, lambda place: place.word):
            within = list(run)
            end = start + len(within)
            if within[0] != PAUSE:
                starts = {p.position: start + at for at, p in reversed(list(enumerate(within)))}
                total = float(excess[start:end].sum())
                stretches.append(Stretch(within[0], start, end, starts, total))
            start = end
        return stretches

    def _graph(
        self, words: Sequence[Word], first: int, last: int, other: int, must_finish: bool
    ) -> TranscriptGraph:
        graph = GraphBuilder(self.pause, self.has_blank)
        skip = self.tolerance.skip / TRANSITION_SCALE
        start = self.tolerance.start / TRANSITION_SCALE

        def any_speech(place: Place, sources: Sources) -> Sources:
            for _ in range(self._frames(_SHORTEST_OTHER_SECONDS)):
                sources = [(graph.add(other, place, sources), 0.0)]
            return sources

        ends: Sources = [(0, 0.0)]
        skipping: Sources = []
        pauses: list[int] = []
        finals: Sources = []
        for index in range(first, last + 1):
            # Cheaper jumps would leave a wrong word for a later repetition of the text.
            jumps = [(pauses[-n], skip * (1 + n / 2)) for n in _JUMPS if n <= len(pauses)]
            pause = graph.add_pause(ends + skipping + jumps)
            pauses.append(pause[0])
            extra = any_speech(OTHER_SPEECH, [(s, cost + start) for s, cost in (*ends, pause)])
            graph.connect(extra, pause[0])
            starts = [*ends, pause, *extra]
            left = skip * min(last - index, 2)
            finals += [(state, cost + left) for state, cost in starts if state]
            if index < last and words[index]:
                ends = graph.add_word(index, words[index], starts + skipping)
            elif index < last:
                ends = any_speech(Place(index, -1, -1), starts + skipping)
            skipping = [(state, cost + skip) for state, cost in starts]
        return graph.finish(finals if must_finish else [(s, 0.0) for s in range(1, graph.states)])


class _Progress:
    """The first frame and word that are not settled, and how many trusted words precede them."""

    def __init__(self) -> None:
        self.frame = 0
        self.word = 0
        self.run = _TRUSTED_RUN
        self._probe = 0

    def trust(self, last: Stretch) -> None:
        self.frame += last.end
        self.word = last.place.word + 1
        self.run = _TRUSTED_RUN
        self._probe = 0

    def pass_over(self, frames: int, had_speech: bool) -> None:
        self.frame += frames
        self.run = 0 if had_speech else self.run

    def probes(self, words: int) -> Iterator[int]:
        """Yields later words to start from. The next window goes on where this one stops."""
        starts = range(self.word, words, 2 * _WORDS_A_WINDOW // 3)[1:]
        for _ in range(min(_PROBES_A_WINDOW, len(starts))):
            self._probe += 1
            yield starts[(self._probe - 1) % len(starts)]


def _trusted(found: Sequence[Stretch], limit: int, word: int, run: int, needed: int) -> int:
    """Returns how many stretches reach to the last word before `limit` that ends a long run."""
    count = 0
    for place, stretch in enumerate(found, 1):
        if stretch.place == OTHER_SPEECH:
            run = 0
            continue
        run = (run if stretch.place.word == word else 0) + (stretch.place.pronunciation >= 0)
        word = stretch.place.word + 1
        if run >= needed and stretch.end <= limit:
            count = place
    return count


def _lone_words(found: Sequence[Stretch], min_pause: int, frames: int) -> set[int]:
    """Returns the words that stand in a group with a pause on either side."""
    lone: set[int] = set()
    group: list[Stretch] = []
    for stretch, following in itertools.zip_longest(found, found[1:]):
        group.append(stretch)
        if (following.start if following else frames) - stretch.end >= min_pause:
            if all(one.place.pronunciation >= 0 for one in group):
                lone.update(one.place.word for one in group)
            group = []
    return lone


def _trusted_lone(found: Sequence[Stretch], lone: set[int], limit: int, word: int, run: int) -> int:
    """Is like `_trusted` for runs of lone words, which other speech between them does not end."""
    count = 0
    for place, stretch in enumerate(found, 1):
        if stretch.place != OTHER_SPEECH:
            run = (run if stretch.place.word == word else 0) + 1
            run *= stretch.place.word in lone
            word = stretch.place.word + 1
            if run >= _TRUSTED_LONE_RUN and stretch.end <= limit:
                count = place
    return count


def _as_other_speech(stretch: Stretch, limit: int) -> Stretch:
    return replace(stretch, place=OTHER_SPEECH, end=min(stretch.end, limit), position_starts={})


def _moved(stretch: Stretch, frames: int) -> Stretch:
    starts = {position: start + frames for position, start in stretch.position_starts.items()}
    return replace(
        stretch, start=stretch.start + frames, end=stretch.end + frames, position_starts=starts
    )
