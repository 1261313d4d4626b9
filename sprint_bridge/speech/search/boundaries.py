"""Moves the boundaries of aligned words and phones to where they are to be expected.

The best path is one of many that are nearly as good. Their mean is closer to the truth, the more
so if a new word or phone is favoured where the spectrum changes.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sprint_bridge.nn.data.transcript_graph import Word
from sprint_bridge.nn.io.cart import STATES_PER_PHONE
from sprint_bridge.nn.kernels.full_sum import Automaton, full_sum
from sprint_bridge.speech.search.tolerant_alignment import Stretch
from sprint_bridge.util.arrays import Array

_ACOUSTIC_SCALE = 0.25  # of the costs, as neighbouring frames say much the same
_WORD_CHANGE_WEIGHT = 4.0
_PHONE_CHANGE_WEIGHT = 2.0
_CHANGE_FRAMES = 2  # on either side
_PAUSE_COST = 0.5
_MIN_PAUSE_FRAMES = 3
_HELD_EVIDENCE = 2.0  # by which a frame must fit a phone better than a pause
_MAX_GROUP_FRAMES = 800
_SPILL_FRAMES = 1.5  # Frames beside a word still have its sound within their window.
# A window of 25 ms that starts at frame t has its middle 12.5 ms later.
_DELAY_FRAMES = 0.75


@dataclass(frozen=True)
class Margins:
    """By how many frames a word may start earlier, and end later, than the search found it.

    If `follows_sound`, a word first lasts for as long as its last phone is held.
    """

    before: int
    after: int
    follows_sound: bool = False


HMM_MARGINS = Margins(15, 15)
CTC_MARGINS = Margins(25, 30, follows_sound=True)  # A label is short, and comes early in its sound.


def spectral_change(log_mels: Array) -> Array:
    """Maps log-mel features [T, D] to how much they change at the start of each frame, [T]."""
    padded = np.pad(log_mels, [(_CHANGE_FRAMES, _CHANGE_FRAMES), (0, 0)], "edge")
    means = np.lib.stride_tricks.sliding_window_view(padded, _CHANGE_FRAMES, axis=0).mean(axis=2)
    steps = means[_CHANGE_FRAMES:-1] - means[: len(log_mels)]
    return np.asarray(np.sqrt((steps**2).mean(axis=1)))


class Refiner:
    """Takes an utterance's costs as they come, and keeps those that are still needed."""

    def __init__(self, words: Sequence[Word], pause: int, margins: Margins) -> None:
        self._words = words
        self._margins = margins
        self._pause = pause
        self._rows: list[Array] = []  # each frame's costs, and its change last
        self._first_frame = 0

    def add(self, costs: Array, change: Array) -> None:
        """Takes [T, C] and [T]."""
        self._rows.append(np.column_stack([costs, change]))

    def refined(self, stretches: Iterable[Stretch]) -> Iterator[Stretch]:
        """Works on words in a row, which may move a little into the pauses around them."""
        group: list[Stretch] = []
        earliest = 0
        for found, following in itertools.pairwise(itertools.chain(stretches, [None])):
            assert found
            stretch = found
            if stretch.place.pronunciation < 0:
                yield stretch
                earliest = stretch.end
                self._forget(earliest)
                continue
            if self._margins.follows_sound:
                stretch = self._held(stretch, following)
            group.append(stretch)
            before, after = self._margins.before, self._margins.after
            gap = following.start - stretch.end if following else before + after
            is_short = stretch.end - group[0].start < _MAX_GROUP_FRAMES
            if following and following.place.pronunciation >= 0 and gap < after and is_short:
                continue
            self._forget(max(earliest, group[0].start - before))
            earliest = stretch.end + min(gap * after // (before + after), after)
            rows = self._joined_rows()[: earliest - self._first_frame]
            yield from _refined(
                group, self._words, self._pause, rows[:, :-1], rows[:, -1], self._first_frame
            )
            group = []

    def _held(self, stretch: Stretch, following: Stretch | None) -> Stretch:
        end = following.start - self._first_frame if following else None
        rows = self._joined_rows()[stretch.end - self._first_frame : end]
        last = self._words[stretch.place.word][stretch.place.pronunciation][-STATES_PER_PHONE:]
        is_held = rows[:, list(last)].min(axis=1) + _HELD_EVIDENCE < rows[:, self._pause]
        return replace(stretch, end=stretch.end + int(np.cumprod(is_held).sum()))

    def _joined_rows(self) -> Array:
        if len(self._rows) > 1:
            self._rows = [np.concatenate(self._rows)]
        return self._rows[0]

    def _forget(self, frame: int) -> None:
        self._rows = [self._joined_rows()[frame - self._first_frame :]]
        self._first_frame = frame


def _refined(
    stretches: Sequence[Stretch],
    words: Sequence[Word],
    pause: int,
    costs: Array,
    change: Array,
    first_frame: int,
) -> list[Stretch]:
    """Takes words of an HMM in a row, and costs [T, C] and changes [T] from `first_frame` on."""
    labels = [pause]
    weights = [_WORD_CHANGE_WEIGHT]
    firsts = []
    for stretch in stretches:
        classes = words[stretch.place.word][stretch.place.pronunciation]
        firsts.append(len(labels))
        labels += [*classes, pause]
        inner = [_PHONE_CHANGE_WEIGHT * (at % STATES_PER_PHONE == 0) for at in range(len(classes))]
        weights += [_WORD_CHANGE_WEIGHT, *inner[1:], _WORD_CHANGE_WEIGHT]
    lengths = _expected_lengths(np.array(labels), np.array(weights), pause, costs, change)
    if lengths is None:
        return list(stretches)
    starts = np.concatenate([[0], np.cumsum(lengths)])
    for at in np.flatnonzero(np.array(labels) == pause).tolist():
        is_inner = 0 < at < len(labels) - 1
        if lengths[at] >= _MIN_PAUSE_FRAMES:
            starts[at] -= _SPILL_FRAMES * (at > 0) * (lengths[at - 1] > 2)
            starts[at + 1] += _SPILL_FRAMES * (at < len(labels) - 1 and lengths[at + 1] > 2)
        elif is_inner:  # Words without a real pause between them meet.
            starts[at : at + 2] = starts[at : at + 2].mean()
    frames = np.minimum(np.round(starts + _DELAY_FRAMES * (starts > 0.5)), len(costs))
    frames = (first_frame + frames).astype(int).tolist()
    ends = [*(first - 1 for first in firsts[1:]), len(labels) - 1]
    return [
        replace(
            stretch,
            start=frames[first],
            end=frames[end],
            position_starts=dict(enumerate(frames[first:end])),
        )
        for stretch, first, end in zip(stretches, firsts, ends, strict=True)
    ]


def _expected_lengths(
    labels: Array, weights: Array, pause: int, costs: Array, change: Array
) -> Array | None:
    """Returns the frames of each state of a chain [S], or None if there are too few.

    A pause may be passed over, and at a cost so may the middle state of a phone.
    """
    count = len(labels)
    states = np.arange(count)
    is_pause = labels == pause
    may_pass = is_pause | (np.roll(weights, 1) > 0) & (weights == 0)
    jumped = states[:-1][may_pass[:-1]]
    # The automaton's state s + 1 is the chain's s. Its class s stays there, and count + s enters.
    sources = np.concatenate([states + 1, states, jumped])
    targets = np.concatenate([states, states, jumped + 1])
    classes = np.concatenate([states, count + states, count + jumped + 1])
    prices = np.concatenate([0 * states, _PAUSE_COST * is_pause, 1.0 * ~is_pause[jumped]])
    last = targets >= count - 2
    edges = np.hstack(
        [
            np.stack([sources, targets + 1, classes]),
            np.stack([sources[last], np.full(last.sum(), count + 1), classes[last]]),
        ]
    )
    staying = -_ACOUSTIC_SCALE * costs[:, labels]
    scores = np.hstack([staying, staying + np.outer(change, weights)])
    loss, occupancies = full_sum(Automaton(edges, np.concatenate([prices, prices[last]])), scores)
    return (
        occupancies.sum(axis=0, dtype=float).reshape(2, count).sum(axis=0)
        if loss < np.inf
        else None
    )
