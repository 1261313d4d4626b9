"""A first model from uncut recordings alone: one Gaussian a phone, good enough to find the words.

A flat start on the short recordings and on the first and last 45 s of the long ones mostly finds
the phones. As an end may not match its transcript, the best of a dozen tries on single ends comes
next. That model aligns more, and is estimated again, until it has all.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sprint_bridge.nn.data.transcript_graph import PAUSE, GraphBuilder, Sources, Word
from sprint_bridge.nn.frontends.levels import is_loud
from sprint_bridge.nn.kernels.full_sum import Automaton, full_sum
from sprint_bridge.speech.search.tolerant_alignment import Stretch, Tolerance, TolerantAligner
from sprint_bridge.util.arrays import Array

FRAME_SECONDS = 0.03
_TOLERANCE = Tolerance(skip=30, start=30, second=200)
_SEED_FRAMES = (1500, 700, 1100, 2200)  # A later one is tried if the earlier have failed.
_SEED_DIMENSIONS = (4, 8, 6, 3, 5, 10)  # With few, fewer wrong solutions look good.
_POOLED_FRAMES = (1500, 3000)
_POOLED_DIMENSIONS = 6
_MOST_SHORT_SEEDS = 100
_TRIES = 12
_ITERATIONS = 20
_RATE_SLACK = 0.15  # how far a seed's speed of speaking may be from its recording's
LEARNT_SECONDS = 1800
_GROWTH_SECONDS = (90, 180, 450, LEARNT_SECONDS)
_JUDGED_SECONDS = 300
_MIN_MODEL_CONTRAST = 1.7


@dataclass(frozen=True)
class Recording:
    """Cepstra [T, D] of FRAME_SECONDS each, the level first; and words in classes from 1."""

    cepstra: Array
    words: Sequence[Word]


@dataclass(frozen=True)
class Gaussians:
    """Means [C, D] with one covariance [D, D]. Class 0 is the pause.

    `gain` is the logarithm of how much the classes shrink the covariance's determinant.
    """

    means: Array
    covariance: Array
    gain: float

    @classmethod
    def of(cls, x: Array, occupancies: Array) -> "Gaussians":
        """Takes frames [T, D] and [T, C]. A class without frames gets the mean of all."""
        x = x.astype(np.float64)
        counts = occupancies.sum(axis=0)[:, None]
        means = (occupancies.T @ x + x.mean(axis=0)) / (counts + 1)
        total = np.cov(x.T, bias=True)
        centred = means - x.mean(axis=0)
        floor = 0.01 * np.diag(total.diagonal()) + 1e-6 * np.eye(len(total))
        within = total - centred.T @ (counts * centred) / len(x) + floor
        return cls(
            means, within, np.linalg.slogdet(total + floor)[1] - np.linalg.slogdet(within)[1]
        )

    def costs(self, x: Array) -> Array:
        """Returns [T, C], each row up to a constant."""
        weights = np.linalg.solve(self.covariance, self.means.T)
        return np.asarray((self.means.T * weights).sum(axis=0) / 2 - x @ weights, np.float32)

    def align(self, recording: Recording) -> Iterator[Stretch]:
        aligner = TolerantAligner(
            0, has_blank=False, frame_seconds=FRAME_SECONDS, tolerance=_TOLERANCE
        )
        blocks = np.array_split(recording.cepstra, len(recording.cepstra) // 1000 + 1)
        return aligner.align(recording.words, map(self.costs, blocks))


def bootstrap(recordings: Sequence[Recording], classes: int) -> Gaussians | None:
    """Learns from the first LEARNT_SECONDS. Returns None if it has not found the phones."""
    spoken = [one for one in recordings if len(one.cepstra) > 1 and any(one.words)]
    for model, ordered in _seeds(spoken, classes):
        for seconds in _GROWTH_SECONDS:
            model = _estimated_again(model, _start_of(ordered, seconds), classes)
        judged = next(_start_of(ordered, _JUDGED_SECONDS))
        if contrast(model, judged, list(model.align(judged))) > _MIN_MODEL_CONTRAST:
            return model
    return None


def _seeds(
    recordings: Sequence[Recording], classes: int
) -> Iterator[tuple[Gaussians, list[Recording]]]:
    """Yields first models, each with the long recordings in the order in which to go on."""
    short = [one for one in recordings if len(one.cepstra) < _SEED_FRAMES[0]]
    long = [one for one in recordings if len(one.cepstra) >= _SEED_FRAMES[0]]
    pooled = [*short[:_MOST_SHORT_SEEDS], *_ends(long)]
    if sum(len(one.cepstra) for one in short) >= _SEED_FRAMES[0]:
        rows = np.concatenate([one.cepstra for one in short])
        long = [Recording(rows, [word for one in short for word in one.words]), *long]
    if not long:
        return
    for frames in _POOLED_FRAMES:
        yield _seed(pooled, frames, _POOLED_DIMENSIONS, classes), long
    ends = _ends(long)
    for frames in _SEED_FRAMES:
        tries = itertools.islice(itertools.product(_SEED_DIMENSIONS, range(len(ends))), _TRIES)
        seeds = ((_seed([ends[end]], frames, count, classes), end) for count, end in tries)
        model, end = max(seeds, key=lambda seed: seed[0].gain)
        # Going on from the seed, the model meets its own speaker first.
        yield model, [ends[end], *(one for one in long if one is not long[end // 2])]


def contrast(model: Gaussians, recording: Recording, aligned: Sequence[Stretch]) -> float:
    """How much worse the words fit in reverse. A wrong model can bend any words to the audio."""

    def misfit(stretches: Sequence[Stretch]) -> float:
        frames = sum(stretch.end - stretch.start for stretch in stretches)
        return (sum(stretch.excess for stretch in stretches) + 1) / (frames + 1)

    reverse = model.align(Recording(recording.cepstra, recording.words[::-1]))
    return misfit(list(reverse)) / misfit(aligned)


def _ends(recordings: Sequence[Recording]) -> list[Recording]:
    """Returns the first few, each also turned round: with one state a phone, that is as good."""
    ends = []
    for one in recordings[: _TRIES // 2]:
        words = [[spoken[::-1] for spoken in word] for word in reversed(one.words)]
        ends += [one, Recording(one.cepstra[::-1], words)]
    return ends


def _seed(recordings: Sequence[Recording], frames: int, dimensions: int, classes: int) -> Gaussians:
    """A flat start on the first frames of each."""
    rows = [one.cepstra[:frames] for one in recordings]
    speaking, automata = zip(*(_opening(one, frames) for one in recordings), strict=True)
    x = np.concatenate(rows)
    speaks = np.concatenate(speaking)[:, None]
    occupancies = np.where(np.arange(classes) > 0, speaks, ~speaks)
    occupancies = occupancies / occupancies.sum(axis=1, keepdims=True)
    for _ in range(_ITERATIONS):
        model = Gaussians.of(x[:, :dimensions], occupancies)
        scores = (-model.costs(own[:, :dimensions]) for own in rows)
        occupancies = np.concatenate([found for _, found in map(full_sum, automata, scores)])
    return Gaussians.of(x, occupancies)


def _opening(recording: Recording, frames: int) -> tuple[Array, Automaton]:
    """Returns which of the first frames are speech [T], and their words, the last only roughly."""
    speaks = is_loud(recording.cepstra[:, 0], margin=3)
    speech_frames = max(speaks.sum(), 1)
    spoken = [word[0] for word in recording.words if word]
    phones = np.cumsum(list(map(len, spoken)))
    rate = float(np.clip(phones[-1] / speech_frames, 0.01, 0.9))  # phones a frame
    expected = phones[-1] * speaks[:frames].sum() / speech_frames
    least, most = np.searchsorted(phones, expected * (1 + _RATE_SLACK * np.array([-1, 1])))
    if len(speaks) <= frames:
        least = most = len(spoken)

    graph = GraphBuilder(0, is_ctc=False)
    sources: Sources = [(0, 0.0)]
    finals: Sources = []
    for count, word in enumerate([*spoken[: most + 1], ()]):
        sources = [*sources, (graph.add(0, PAUSE, [(s, 2.5) for s, _ in sources], 0.1), 0.0)]
        finals += sources if count >= least else []
        for label in word:
            entries = [(source, -np.log(rate)) for source, _ in sources]
            sources = [(graph.add(label, PAUSE, entries, -np.log(1 - rate)), 0.0)]
    return speaks[:frames], graph.finish([final for final in finals if final[0]]).automaton


def _start_of(recordings: Iterable[Recording], seconds: float) -> Iterator[Recording]:
    frames = round(seconds / FRAME_SECONDS)
    for recording in recordings:
        if frames > 0:
            yield Recording(recording.cepstra[:frames], recording.words)
        frames -= len(recording.cepstra)


def _estimated_again(model: Gaussians, recordings: Iterable[Recording], classes: int) -> Gaussians:
    rows = []
    all_labels = []
    for recording in recordings:
        labels = np.zeros(len(recording.cepstra), int)
        for stretch in model.align(recording):
            labels[stretch.start : stretch.end] = -1
            word, variant, _ = stretch.place
            for position, start in sorted(stretch.position_starts.items()) if variant >= 0 else ():
                labels[start : stretch.end] = recording.words[word][variant][position]
        rows.append(recording.cepstra[labels >= 0])
        all_labels.append(labels[labels >= 0])
    labels = np.concatenate(all_labels)
    if len(labels) < 2:
        return model
    return Gaussians.of(np.concatenate(rows), np.eye(classes, dtype=np.float32)[labels])
