"""Imperfect transcripts, on scores that are made from a known alignment."""

import numpy as np
import pytest

from sprint_bridge.speech.search.tolerant_alignment import OTHER_SPEECH, Tolerance, TolerantAligner

CLASSES = 30
RANDOM = np.random.default_rng(0)
WORDS = [[tuple(RANDOM.choice(np.arange(1, CLASSES), 5, replace=False))] for _ in range(900)]


def spoken(numbers):
    """Returns costs, and the frames of each word. Each class lasts three frames."""
    labels = []
    spans = []
    for number in numbers:
        labels += [0] * (number % 3 * 5 + 1)
        spans.append((len(labels), len(labels) + 15))
        labels += np.repeat(WORDS[number][0], 3).tolist()
    noise = np.random.default_rng(1).uniform(0, 2, (len(labels), CLASSES))
    return (20 * (1 - np.eye(CLASSES)[labels]) + noise).astype(np.float32), spans


def check(said, written, is_ctc=False):
    costs, spans = spoken(said)
    aligner = TolerantAligner(0, is_ctc, 0.02, Tolerance(skip=10, start=10, second=150))
    found = list(aligner.align([WORDS[n] for n in written], np.array_split(costs, 17)))
    words = {written[s.place.word]: (s.start, s.end) for s in found if s.place != OTHER_SPEECH}
    assert words == {n: span for n, span in zip(said, spans, strict=True) if n in written}
    is_other = np.zeros(len(costs), bool)
    for stretch in found:
        is_other[stretch.start : stretch.end] |= stretch.place == OTHER_SPEECH
    assert [is_other[start + 7] for start, _ in spans] == [n not in written for n in said]


@pytest.mark.parametrize("is_ctc", [False, True])
def test_words_that_are_dropped_added_or_replaced_move_no_others(is_ctc):
    written = [n for n in range(300) if n % 20 != 3]
    check([n for n in range(300) if n % 20 not in (4, 11) and n % 50 != 12], written, is_ctc)


def test_a_passage_that_the_transcript_lacks():
    check(range(500), [*range(100), *range(400, 500)])


@pytest.mark.parametrize("resumed", [140, 800])
def test_a_passage_that_was_not_said(resumed):
    check([*range(100), *range(resumed, 900)], range(900))


@pytest.mark.parametrize("is_ctc", [False, True])
def test_single_words_after_prompts_that_the_transcript_lacks(is_ctc):
    # Pauses of 220 ms stand before and after each answer, and short ones within a prompt.
    pairs = [[6 * n + 2, *range(600 + 3 * n, 630 + 3 * n, 3), 6 * n + 5] for n in range(40)]
    check([number for pair in pairs for number in pair], [pair[-1] for pair in pairs], is_ctc)


def test_faults_at_both_ends():
    check(range(20, 200), range(150))
    check(range(150), range(20, 600))


def test_a_word_without_a_pronunciation_takes_its_place():
    costs, spans = spoken([0, 1, 2])
    aligner = TolerantAligner(0, False, 0.02, Tolerance(skip=10, start=10, second=150))
    assert [(s.start, s.end) for s in aligner.align([WORDS[0], [], WORDS[2]], [costs])] == spans
    assert list(aligner.align([WORDS[0]], [])) == []
    assert {stretch.place for stretch in aligner.align([], [costs])} == {OTHER_SPEECH}
