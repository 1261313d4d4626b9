"""Long audio, the output formats, and the ways in which programs give audio."""

import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pysubs2
import pytest
import soundfile
import soxr
from praatio import textgrid

from sprint_bridge import api
from sprint_bridge.cli.main import main
from tests.support import REFERENCE, blocks, page, shell
from tests.synthetic_speech import RATE, copy_of, loud_spans, recording, spoken


@pytest.fixture
def talk(hybrid):
    samples, words = recording(hybrid, times=4)
    soundfile.write("talk.flac", samples, RATE)
    return words, loud_spans(samples)


@pytest.fixture
def transcribe(hybrid, capsys):
    def run(*arguments, status=0):
        assert main(["transcribe", str(hybrid / "system"), *arguments]) == status
        return capsys.readouterr().out

    return run


def test_long_audio_comes_in_pieces_with_the_times_of_the_whole(hybrid, talk):
    recogniser = api.Recogniser(hybrid / "system")
    pieces = list(recogniser.stream("talk.flac"))
    assert len(pieces) > 3
    assert [piece.start for piece in pieces] == [0, *(piece.end for piece in pieces[:-1])]
    whole = recogniser.transcribe("talk.flac", n_best=3)
    assert [word for piece in pieces for word in piece.words] == whole.words == talk[0]
    np.testing.assert_allclose(whole.times, talk[1], atol=0.08)
    assert (whole.n_best[0], len(set(whole.n_best))) == (whole.text, 3)
    assert whole.n_best_scores == sorted(whole.n_best_scores, reverse=True)
    assert np.median([word.confidence for word in whole.timed_words]) > 0.9


def test_every_format_has_the_same_words(transcribe, talk):
    words, times = talk
    assert transcribe("talk.flac") == f"talk.flac\t{' '.join(words)}\n"
    rows = [line.split() for line in transcribe("talk.flac", "--ctm").splitlines()]
    described = json.loads(transcribe("talk.flac", "--format", "json"))["words"]
    assert [(row[4], float(row[5])) for row in rows] == [
        (w["text"], w["confidence"]) for w in described
    ]
    assert [row[4] for row in rows] == words
    for name in ("talk.srt", "talk.vtt", "talk.TextGrid"):
        transcribe("talk.flac", "--output", name)
    for cues in map(pysubs2.load, ("talk.srt", "talk.vtt")):
        assert " ".join(cue.plaintext for cue in cues).split() == words
        assert cues[0].start / 1000 == pytest.approx(times[0, 0], abs=0.08)
    entries = textgrid.openTextgrid("talk.TextGrid", False).getTier("words").entries
    assert [entry.label for entry in entries] == words


def test_several_recordings_get_a_file_each_but_a_damaged_one_none(hybrid, transcribe, talk):
    Path("audio").mkdir()
    shutil.copy(hybrid / "data/wav/dev-00.wav", "audio/a.wav")
    shutil.copy(hybrid / "data/wav/dev-01.wav", "audio/b.wav")
    Path("audio/cut.flac").write_bytes(Path("talk.flac").read_bytes()[:200_000])
    transcribe("audio", "--format", "srt", status=2)
    transcribe("audio", "--format", "srt", "--output", "out", status=1)
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.srt", "b.srt"]
    assert pysubs2.load("out/b.srt")[0].plaintext == spoken(hybrid)["dev-01"]


def test_arrays_and_open_files_give_what_the_file_gives(hybrid):
    recogniser = api.Recogniser(hybrid / "system")
    path = hybrid / "data/wav/dev-00.wav"
    samples = soundfile.read(path)[0]
    expected = recogniser.transcribe(path)
    integers = soundfile.read(path, dtype="int16")[0]
    for array in (samples, samples.tolist(), integers, np.stack([samples, samples], axis=1)):
        found = recogniser.transcribe(array, rate=RATE)
        assert (found.words, found.times) == (expected.words, expected.times)
    assert (
        recogniser.transcribe(soxr.resample(samples, RATE, 44100), rate=44100).text == expected.text
    )
    assert recogniser.transcribe(io.BytesIO(path.read_bytes())).timed_words == expected.timed_words


@pytest.mark.parametrize(
    ("audio", "rate", "message"),
    [
        (np.zeros(800), None, "`rate` is None"),
        (np.zeros((2, 800)), RATE, r"\[samples, tracks\]"),
        (np.full(800, np.nan), RATE, "not numbers"),
        (b"RIFF", None, "io.BytesIO"),
        (io.StringIO(), None, '"rb"'),
        ("a.wav", RATE, "its own rate"),
    ],
)
def test_what_is_no_audio_is_refused(hybrid, audio, rate, message):
    with pytest.raises(api.BridgeError, match=message):
        api.Recogniser(hybrid / "system").transcribe(audio, rate=rate)


def test_threads_share_a_recogniser(hybrid):
    recogniser = api.Recogniser(hybrid / "system")
    paths = [hybrid / f"data/wav/{name}.wav" for name in spoken(hybrid)] * 4
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(recogniser.transcribe, paths)) == list(
            map(recogniser.transcribe, paths)
        )


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_recogniser_of_each_format_transcribes_and_aligns(hybrid, version):
    shutil.copytree(REFERENCE / f"recogniser-{version}", "stored")
    recogniser = api.Recogniser("stored")
    expected = dict(line.split("\t") for line in Path("stored/dev.words").read_text().splitlines())
    assert {
        one.name: one.text for one in recogniser.transcribe_all(hybrid / "data/dev")
    } == expected
    for aligned in recogniser.align_all(hybrid / "data/dev"):
        loud = loud_spans(soundfile.read(hybrid / f"data/wav/{aligned.name}.wav")[0])
        np.testing.assert_allclose([(w.start, w.end) for w in aligned.words], loud, atol=0.08)
        assert bool(aligned.words[0].phones) == (version > 1)


def test_the_manuals_commands(hybrid):
    copy_of(hybrid)
    shell("\n".join(blocks(page("transcribe.md"), "sh")))
    assert pysubs2.load("dev-00.srt")[0].plaintext == spoken(hybrid)["dev-00"]
