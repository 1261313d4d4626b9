"""Uncut recordings as training data. The synthetic words are exactly where it is loud."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from sprint_bridge import api
from sprint_bridge.speech.building.plan import Plan
from sprint_bridge.speech.building.task import Sources, read_task
from tests.synthetic_speech import RATE, loud_spans, recording


@pytest.fixture
def talk(hybrid):
    samples, words = recording(hybrid, "train")
    Path("train").mkdir()
    soundfile.write("train/talk.wav", samples, RATE)
    return words, loud_spans(samples).mean(axis=1)


def training_set(hybrid, text):
    Path("train/talk.txt").write_text(text)
    data = hybrid / "data"
    sources = Sources([Path("train")], data / "dev", data / "words.dic", cut_with=hybrid / "system")
    return read_task(sources, False, skip_unknown=False, cutting=Plan(Path("system"), 1)).train


def test_each_segment_gets_its_own_words_and_speaker_and_a_number_costs_no_others(
    hybrid, talk, capsys
):
    words, middles = talk
    text = " ".join(["Q:", *words[10:40], "[cough]\nA:", *words[40:60], "1984", *words[61:]])
    train = training_set(hybrid, text)
    assert sum(map(len, train.transcripts)) == len(words) - 11
    for utterance, own in train.pairs:
        within = np.flatnonzero((middles > utterance.start) & (middles < utterance.end))
        assert own == [words[index] for index in within]
        assert {"Q" if index < 40 else "A" for index in within} == {utterance.speaker}
        assert utterance.seconds < 30
    assert training_set(hybrid, text) == train
    assert "cutting: up to date" in capsys.readouterr().err


def test_a_dev_sets_oov_words_cause_no_cuts(hybrid, talk):
    words = [*talk[0][:20], "zebra", *talk[0][21:]]
    Path("train/talk.txt").write_text(" ".join(words))
    data = hybrid / "data"
    sources = Sources(
        [data / "train"], Path("train"), data / "words.dic", cut_with=hybrid / "system"
    )
    dev = read_task(sources, False, skip_unknown=False, cutting=Plan(Path("system"), 1)).dev
    [own] = [own for own in dev.transcripts if "zebra" in own]
    assert len(own) > 1


def test_a_transcript_of_something_else_is_left_out_and_named(hybrid, talk, capsys):
    other = " ".join(np.random.default_rng(0).permutation(talk[0]))
    with pytest.raises(api.BridgeError, match=r"words were not found in 'train/talk.wav'"):
        training_set(hybrid, other)
    shutil.copy("train/talk.wav", "train/wrong.wav")
    Path("train/wrong.txt").write_text(other)
    assert {one.recording for one in training_set(hybrid, " ".join(talk[0])).utterances} == {"talk"}
    assert "wrong.wav is left out" in capsys.readouterr().err
