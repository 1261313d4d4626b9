"""Speaker labels, time stamps and remarks in typed transcripts."""

# ruff: noqa: RUF001

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from sprint_bridge.speech.corpus.problems import Problems
from sprint_bridge.speech.corpus.sources import read_utterances
from sprint_bridge.speech.corpus.typed_text import turns


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        ("Q: Where?\n\nA: Here,\nat 10:30.\nQ: Oh.", "Q", "A"),
        ("Q. Where?\nA. Here,\nat 10:30.\nQ. Oh.", "Q", "A"),
        ("D: Where?\nP: Here,\nat 10:30.\nD; Oh.", "D", "P"),
        ("ann: Where?\nbo: Here,\nat 10:30.\nann: Oh.\nbo:", "ann", "bo"),
        ("Dr. Li: Where?\nMary Ó Sé:\nHere,\nat 10:30.\nDr. Li: Oh.", "Dr. Li", "Mary Ó Sé"),
        ("[S_0]: Where?\n[S_1]: Here,\nat 10:30.\n[S_0]: Oh.", "S_0", "S_1"),
        ("Ann (00:01):\nWhere?\nBo (00:03):\nHere,\nat 10:30.\nAnn (00:09):\nOh.", "Ann", "Bo"),
        ("Ann  0:01\nWhere?\nBo 2  0:03\nHere,\nat 10:30.\nAnn  1:00:09\nOh.", "Ann", "Bo 2"),
        ("0:01 I: Where? #00:00:02-1#\n0:03 B: Here,\n0:05\nat 10:30.\nI: Oh.", "I", "B"),
        ("Q: (sighs) Where?\nA: Here, ((a door))\nat 10:30. (both laugh)\nQ: Oh. ♪", "Q", "A"),
    ],
)
def test_a_dialogue_however_it_is_typed(text, first, second):
    assert turns(text) == [(first, "Where?"), (second, "Here,\nat 10:30."), (first, "Oh.")]


def test_labels_and_remarks_in_chinese():
    assert turns("问：你好（笑）\n答：好\n问：是\n答：对")[:2] == [("问", "你好"), ("答", "好")]


@pytest.mark.parametrize(
    "text",
    [
        "He said: go.\nThen he left.",
        "Note: it rained.\nWe stayed.\nThe end.",
        "Na: ta:ka mi: su\nNa: po:li ke:\nKo: sa: ti:",
        "10:30 was too late.\nWe left.",
        "He paid (in cash) for ng(a) and *ba.",
    ],
)
def test_what_only_looks_like_a_label_or_a_stamp_is_spoken(text):
    assert turns(text) == [(None, text)]


SEGMENTS = [
    {"start": 1.0, "end": 2.0, "text": " one two"},
    {"start": 5, "end": 6, "text": " three"},
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "[00:01.000 --> 00:02.000]  one two\n[00:05.000 --> 00:06.000]  three\n"),
        ("a.tsv", "start\tend\ttext\n1000\t2000\tone two\n5000\t6000\tthree\n"),
        ("a.json", json.dumps({"text": " one two three", "segments": SEGMENTS})),
    ],
)
def test_whispers_outputs(name, content):
    soundfile.write("a.wav", np.zeros(8000), 1000)
    Path(name).write_text(content)
    for given in ("a.wav", name):
        found = read_utterances(given, "", Problems(), with_text=True)
        assert " ".join(one.text for one in found) == "one two three"
        assert [one.start for one in found] == ([0] if name == "a.txt" else [0.5, 4.5])
