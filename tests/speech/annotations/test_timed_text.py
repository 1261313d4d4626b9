"""Subtitles and TextGrids, as pysubs2 and praatio read them."""

import html
import itertools
from pathlib import Path

import numpy as np
import pysubs2
import pytest
from praatio import textgrid

from sprint_bridge.speech.annotations.subtitles import TimedWord, cue_lines, cues
from sprint_bridge.speech.annotations.textgrid import textgrid_lines
from sprint_bridge.speech.annotations.tiers import Interval, Tier

KINDS = ["srt", "vtt"]


def read_back(kind, *segments):
    return pysubs2.SSAFile.from_string("\n".join(cue_lines(cues(*segments), kind)), kind)


@pytest.mark.parametrize("kind", KINDS)
def test_cues_break_at_pauses_and_stay_short(kind):
    random = np.random.default_rng(0)
    gaps = random.choice([0, 0.1, 0.8], 600, p=[0.85, 0.13, 0.02])
    starts = 3590 + np.cumsum(gaps + 0.3).round(2)
    words = [TimedWord(t, t + 0.3, f"w{'o' * (i % 9)}{i}") for i, t in enumerate(starts.tolist())]
    shown = read_back(kind, words)
    assert " ".join(cue.plaintext for cue in shown).split() == [word.text for word in words]
    for cue in shown:
        lines = cue.plaintext.split("\n")
        assert (len(lines) <= 2, max(map(len, lines)) <= 42, cue.duration <= 7001) == (True,) * 3
    assert all(cue.end <= later.start for cue, later in itertools.pairwise(shown))
    assert {cue.start for cue in shown} >= set((1000 * starts[gaps > 0.5]).round().astype(int))


@pytest.mark.parametrize("kind", KINDS)
def test_words_do_not_become_markup(kind):
    texts = ["<i>", "R&D", "-->", "{\\an8}", "a\n\n2"]
    [cue] = read_back(kind, [TimedWord(i, i + 0.9, text) for i, text in enumerate(texts)])
    if kind == "vtt":
        assert html.unescape(cue.text) == "<i> R&D --> {\\an8} a 2"
    else:
        assert cue.plaintext == "＜i＞ R&D --＞ ｛＼an8｝ a 2"  # noqa: RUF001


def test_a_textgrid_has_no_gaps_and_keeps_its_text():
    words = [Interval(0.5, 0.9, 'say "ə"'), Interval(0.9, 1.25, "item [2]:"), Interval(2, 2, "-")]
    points = [Interval(0.9, 0.9, "a"), Interval(0.9, 0.9, "b")]
    lines = textgrid_lines([Tier("words", words[:1] + words[2:]), Tier("x", points, True)], 3.0)
    Path("a.TextGrid").write_text("\n".join([*lines, ""]), encoding="utf-8")
    grid = textgrid.openTextgrid("a.TextGrid", includeEmptyIntervals=True, reportingMode="error")
    found = [tuple(entry) for entry in grid.getTier("words").entries]
    assert found == [
        (0, 0.5, ""),
        (0.5, 0.9, 'say "ə"'),
        (0.9, 2, ""),
        (2, 2.001, "-"),
        (2.001, 3, ""),
    ]
    assert [tuple(entry) for entry in grid.getTier("x").entries] == [(0.9, "a b")]


@pytest.mark.parametrize("kind", KINDS)
def test_the_cues_of_overlapping_segments_are_in_order_and_keep_their_words(kind):
    talk = [TimedWord(0, 2, "a"), TimedWord(2, 3, "b"), TimedWord(5, 6, "c")]
    reply = [TimedWord(1, 1.5, "yes"), TimedWord(6.1, 6.1, "no")]
    shown = read_back(kind, talk, reply)
    found = [(cue.start, cue.end, cue.text) for cue in shown]
    assert found == [(0, 3000, "a b"), (1000, 2000, "yes"), (5000, 6000, "c"), (6100, 7100, "no")]


def test_chinese_lines_have_no_blanks_and_half_as_many_characters():
    words = [TimedWord(n / 10, n / 10 + 0.1, "好", is_joined=True) for n in range(60)]
    assert [cue.plaintext for cue in read_back("srt", words)] == ["好" * 15 + "\n" + "好" * 15] * 2
