"""Writing beside very many files, and under very long names."""

import os
from pathlib import Path

import numpy as np

from sprint_bridge.cli.batch.recordings import Batch
from sprint_bridge.speech.audio.files import write_wav
from sprint_bridge.util.atomic import write_file, written_aside


def test_the_longest_names_are_written_and_their_leftovers_told_apart():
    first, second = (Path("ก" * 84 + end) for end in ("1.x", "2.x"))
    for path in (first, second):
        with written_aside(path) as aside:
            aside.touch()
        aside.write_text("what a kill leaves")
    write_file(first, b"whole")
    assert sorted(os.listdir()) == sorted([first.name, second.name, aside.name])


def test_a_recording_whose_output_name_would_be_too_long_gets_a_shorter_one():
    Path("audio").mkdir()
    for name in ("a", "ก" * 83 + "1", "ก" * 83 + "2"):
        write_wav(Path(f"audio/{name}.wav"), np.zeros(80), 8000)
    batch = Batch(["audio"], "", with_text=False, tiers=())
    batch.write_each_recording(lambda one, _: [one[0].recording[-1]], ".TextGrid", "out", False)
    assert sorted(path.read_text() for path in Path("out").iterdir()) == ["1\n", "2\n", "a\n"]


def test_a_full_folder_is_rarely_listed_and_still_cleaned(monkeypatch):
    for name in (".7.0a.partial", *(f"old{number}" for number in range(2000))):
        Path(name).touch()
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(folder) or listdir(folder))
    for number in range(20):
        write_file(Path(str(number)), b"")
    assert (len(listed), len(listdir())) == (1, 2020)
