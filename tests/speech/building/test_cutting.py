"""Uncut recordings as training data. The synthetic words are exactly where it is loud."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from sprint_bridge import api
from sprint_bridge.demo.speech import write_speech
from sprint_bridge.speech.building import data_sets
from sprint_bridge.speech.building.plan import Plan
from sprint_bridge.speech.building.task import Sources, read_task
from sprint_bridge.speech.search import bootstrap
from tests.synthetic_speech import RATE, loud_spans, recording


@pytest.fixture
def talk(monkeypatch):
    monkeypatch.setattr(bootstrap, "_TRIES", 4)
    write_speech(Path("data"), train_segments=70, dev_segments=2)
    samples, words = recording(Path(), "train")
    shutil.rmtree("data/train")
    Path("data/train").mkdir()
    soundfile.write("data/train/talk.wav", samples, RATE)
    return words, loud_spans(samples)


def task_with(words):
    Path("data/train/talk.txt").write_text(" ".join(words))
    sources = Sources(Path("data/train"), Path("data/dev"), Path("data/words.dic"), None, "")
    return read_task(sources, False, skip_unknown=True, cutting=Plan(Path("system"), 1))


def test_each_segment_gets_its_own_words_and_an_unknown_one_costs_no_others(talk, capsys):
    words, times = talk
    written = [*words[:60], "1984", *words[61:]]
    train = task_with(written).train
    assert sum(map(len, train.transcripts)) == len(words) - 1
    for utterance, own in train.pairs:
        middles = times.mean(axis=1)
        within = np.flatnonzero((middles > utterance.start) & (middles < utterance.end))
        assert own == [words[index] for index in within]
        assert utterance.seconds < 30
    assert task_with(written).train == train
    assert "cutting: up to date" in capsys.readouterr().err


def test_a_transcript_of_something_else_is_named(talk, monkeypatch):
    monkeypatch.setattr(bootstrap, "_SEED_FRAMES", (700,))
    monkeypatch.setattr(data_sets, "MAX_FULL_SUM_PAIRS", 10**6)
    with pytest.raises(api.BridgeError, match=r"words were not found \(1\): data/train/talk.wav"):
        task_with(np.random.default_rng(0).permutation(talk[0]))


def test_a_wrong_transcript_is_named_though_another_recording_gives_a_model(talk, monkeypatch):
    monkeypatch.setattr(data_sets, "MAX_FULL_SUM_PAIRS", 10**6)
    monkeypatch.setattr(bootstrap, "_TRIES", 2)
    shutil.copy("data/train/talk.wav", "data/train/wrong.wav")
    Path("data/train/wrong.txt").write_text(" ".join(np.random.default_rng(0).permutation(talk[0])))
    with pytest.raises(api.BridgeError, match=r"not found \(1\): data/train/wrong.wav"):
        task_with(talk[0])


def test_short_utterances_give_the_model_where_no_end_matches_its_transcript(monkeypatch):
    monkeypatch.setattr(bootstrap, "_SEED_FRAMES", (1500,))
    write_speech(Path("data"), train_segments=70, dev_segments=60)
    samples, words = recording(Path(), "train")
    shutil.rmtree("data/train")
    Path("data/train").mkdir()
    soundfile.write("data/train/talk.wav", samples, RATE)
    times = loud_spans(samples)
    train = task_with(words[20:-20]).train
    assert sum(map(len, train.transcripts)) >= 0.95 * len(words[20:-20])
    middles = times.mean(axis=1)
    for utterance, own in train.pairs[1:-1]:
        within = np.flatnonzero((middles > utterance.start) & (middles < utterance.end))
        assert own == [words[index] for index in within]
