"""Finds a transcript's words in a long recording, with a CTC model that may not know the language.

Such a model hears about half of the letters. That is too little to judge a word by, so this takes
the best path through the whole recording, in which a gap is dear but may have any length. A gap
stands for speech that the transcript lacks, for words that were not spoken, or for both.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sprint_bridge.nn.data.transcript_graph import transcript_graph
from sprint_bridge.util.arrays import Array

# Costs are in nats, and count from what a frame costs in a gap.
_MAX_LABEL_COST = 8.0
# Otherwise wrong words could pick the letters that they like from any speech.
_UNWRITTEN_LETTER_COST = 5.0
# Of a frame of blank after a phrase, after a word and after a letter. Long pauses end phrases.
_BLANK_COSTS = (0.0, 0.15, 0.3)
_LETTER_REWARD = 3.0
_GAP_COSTS = (30.0, 45.0)  # after a phrase, and within one
_MAX_MEAN_PHRASE_WORDS = 50  # A text with longer ones does not mark them.
# Words between two gaps must cost less than this share of their letters in reverse order.
# Right ones had 0.1 in English, and 0.5 to 0.7 in three other languages; wrong ones about 0.85.
_MAX_COST_RATIO = 0.78
_CHECKED_WORDS = 12  # at a time
_CHECK_MARGIN_FRAMES = 5
_BLOCK_FRAMES = 500
_BAND_STATES = 32_000  # about 20 minutes of speech around the path, at two states a letter
_MAX_BAND_STEP = 2_000
_MIN_PROGRESS = 120.0  # in a block. Less may be a match by chance, anywhere in the band.
_GAP = -1


@dataclass(frozen=True)
class FoundWord:
    """The word's index, its first frame and the one after its last.

    Args:
        follows_gap: whether words or speech are left out before it.
    """

    word: int
    start: int
    end: int
    follows_gap: bool


def find_words(
    words: Sequence[Sequence[int]], ends_phrase: Sequence[bool], costs: Array, blank: int
) -> list[FoundWord]:
    """Takes each word's labels, and costs [T, C] above each frame's best class.

    A word without labels matches any speech.
    """
    floored = np.minimum(costs, _MAX_LABEL_COST)
    if len(words) > _MAX_MEAN_PHRASE_WORDS * sum(ends_phrase):
        ends_phrase = [True] * len(words)
    runs: list[list[FoundWord]] = []
    for word in _on_best_path(_Trellis(words, ends_phrase, _against_gap(floored, blank))):
        runs += [[]] * (word.follows_gap or not runs)
        runs[-1].append(word)
    return [word for run in runs if _fits(run, words, floored, blank) for word in run]


def _fits(
    run: Sequence[FoundWord], words: Sequence[Sequence[int]], costs: Array, blank: int
) -> bool:
    totals = np.zeros(2)
    for first in range(0, len(run), _CHECKED_WORDS):
        part = run[first : first + _CHECKED_WORDS]
        rows = costs[max(part[0].start - _CHECK_MARGIN_FRAMES, 0) :]
        rows = rows[: part[-1].end - part[0].start + 2 * _CHECK_MARGIN_FRAMES]
        forwards = [[words[one.word]] for one in part if words[one.word]]
        backwards = [[labels[::-1]] for (labels,) in reversed(forwards)]
        for side, spelt in enumerate((forwards, backwards)):
            graph = transcript_graph(spelt, blank, is_ctc=True)
            if (path := graph.path(rows)) is not None:  # Both have a path, or neither.
                totals[side] += graph.excess(path, rows).sum()
    return bool(totals[0] <= _MAX_COST_RATIO * totals[1])


def _on_best_path(trellis: "_Trellis") -> list[FoundWord]:
    states = trellis.best_path()
    frames = np.flatnonzero((states != _GAP) & (states % 2 == 0))
    gap_frames = np.cumsum(states == _GAP)
    owners = trellis.owners[states[frames]]
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    ends = np.flatnonzero(np.diff(owners, append=-1))
    follows_gap = np.diff(gap_frames[frames[starts]], prepend=0) > 0
    rows = (owners[starts], frames[starts], frames[ends] + 1, follows_gap)
    return list(map(FoundWord, *(row.tolist() for row in rows)))


def _against_gap(floored: Array, blank: int) -> Array:
    """Returns [T, C + 4], with the three blanks and any speech. A gap costs as the blank does."""
    relative = floored - floored[:, [blank]]
    unwritten = _UNWRITTEN_LETTER_COST * np.minimum(floored[:, blank], 1)
    blanks = [unwritten + cost for cost in _BLANK_COSTS]
    return np.column_stack([relative, *blanks, blanks[-1] / 2]).astype(np.float32)


class _Trellis:
    """Each letter has an even state, and the blank after it the next. Gaps lie before words.

    Only the scores at the start of each block of frames are kept, so that hours fit in memory.
    """

    def __init__(
        self, words: Sequence[Sequence[int]], ends_phrase: Sequence[bool], costs: Array
    ) -> None:
        after_phrase, after_word, after_letter, any_speech = range(costs.shape[1])[-4:]
        spelt = [word or [any_speech] for word in words]
        lengths = 2 * np.array(list(map(len, spelt)))
        self.owners = np.repeat(np.arange(len(spelt)), lengths)
        self._bounds = np.concatenate([[0], np.cumsum(lengths)])  # of the words, in states
        self._labels = np.full(len(self.owners), after_letter)
        self._labels[::2] = np.concatenate(spelt)
        self._labels[self._bounds[1:] - 1] = np.where(ends_phrase, after_phrase, after_word)
        self._gap_costs = np.where(ends_phrase, *_GAP_COSTS).astype(np.float32)
        self._costs = costs

    def best_path(self) -> Array:
        """Returns the state [T] at each frame."""
        scores = np.full(len(self._labels), np.inf, np.float32)
        gaps = np.zeros(len(self._bounds), np.float32)
        blocks = []
        first = 0
        for start in range(0, len(self._costs), _BLOCK_FRAMES):
            last = int(np.searchsorted(self._bounds[:-1], self._bounds[first] + _BAND_STATES))
            band = slice(self._bounds[first], self._bounds[last])
            blocks.append((start, first, scores[band].copy(), gaps[first : last + 1].copy()))
            rows, gap_rows = self._forward(*blocks[-1])
            best = min(rows[-1].min(), gap_rows[-1, -1])
            scores[band], gaps[first:] = rows[-1] - best, gap_rows[-1, -1] - best
            gaps[first : last + 1] = gap_rows[-1] - best
            if best < -_MIN_PROGRESS:
                step = min(int(rows[-1].argmin()) - _BAND_STATES // 2, _MAX_BAND_STEP)
                first = int(self.owners[band.start + max(step, 0)])
        return self._traced(blocks)

    def _forward(self, start: int, first: int, scores: Array, gaps: Array) -> tuple[Array, Array]:
        """Returns the scores [F + 1, S] and [F + 1, W + 1] before and after each frame."""
        costs = self._costs[start : start + _BLOCK_FRAMES]
        bounds = self._bounds[first : first + len(gaps)] - self._bounds[first]
        labels = self._labels[self._bounds[first] :][: len(scores)]
        rows = np.empty((len(costs) + 1, len(scores)), np.float32)
        gap_rows = np.empty((len(costs) + 1, len(gaps)), np.float32)
        rows[0], gap_rows[0] = scores, gaps
        rows[1:] = costs[:, labels]
        entering = np.empty(len(scores) // 2 + 1, np.float32)
        starts, ends = bounds[:-1] // 2, bounds[1:] // 2
        gap_costs = self._gap_costs[first:][: len(ends)]
        for old, new, old_gaps, new_gaps in zip(
            rows, rows[1:], gap_rows, gap_rows[1:], strict=False
        ):
            entering[0] = np.inf
            np.minimum(old[::2], old[1::2], out=entering[1:])
            new[1::2] += entering[1:]
            new_gaps[0] = old_gaps[0]
            np.minimum(old_gaps[1:], entering[ends] + gap_costs, out=new_gaps[1:])
            np.minimum.accumulate(new_gaps, out=new_gaps)
            entering[starts] = np.minimum(entering[starts], old_gaps[:-1])
            new[::2] += np.minimum(old[::2], entering[:-1] - _LETTER_REWARD)
        return rows, gap_rows

    def _traced(self, blocks: Sequence[tuple[int, int, Array, Array]]) -> Array:
        path = np.full(len(self._costs), _GAP)
        state, gap = _GAP, len(self._bounds) - 1  # A gap at the end is free, as at the start.
        for start, first, scores, gaps in reversed(blocks):
            offset = self._bounds[first]
            reached = gap if state == _GAP else self.owners[state] + 1
            gaps = gaps[: reached - first + 1]
            bounds = self._bounds[first : first + len(gaps)] - offset
            rows, gap_rows = self._forward(start, first, scores[: bounds[-1]], gaps)
            if start == blocks[-1][0] and rows[-1].min() < gap_rows[-1, -1]:
                state = int(rows[-1].argmin()) + offset
            for frame in reversed(range(len(rows) - 1)):
                path[start + frame] = state
                if state == _GAP:
                    ends = (bounds[1 : gap - first + 1, None] - [1, 2]).ravel()
                    opened = rows[frame, ends] + self._gap_costs[self.owners[ends + offset]]
                    gap = int(gap_rows[frame, : gap - first + 1].argmin())
                    is_new = opened.min(initial=np.inf) < gap_rows[frame, gap]
                    at = int(ends[opened.argmin()]) if is_new else _GAP
                else:
                    word = self.owners[state] - first
                    own_gap = gap_rows[frame, word] if state - offset == bounds[word] else np.inf
                    at, gap = _before_state(rows[frame], state - offset, own_gap), word
                state, gap = (_GAP if at == _GAP else at + offset), gap + first
        return path


def _before_state(scores: Array, state: int, gap_score: float) -> int:
    if state % 2:
        return state if scores[state] <= scores[state - 1] else state - 1
    sources = [(scores[state] + _LETTER_REWARD, state), (gap_score, _GAP)]
    sources += [(scores[before], before) for before in (state - 1, state - 2) if before >= 0]
    return min(sources, key=lambda source: source[0])[1]
