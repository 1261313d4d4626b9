"""A live session, and `transcribe --live`."""

import contextlib
import io
import itertools
import json
import os
import pty
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pysubs2
import pytest
import soundfile
import soxr

from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.nn.scoring.scorer import Scorer
from tests.support import blocks, page
from tests.synthetic_speech import RATE, copy_of, loud_spans, recording, spoken


@pytest.fixture(scope="module")
def recogniser(hybrid):
    return api.Recogniser(hybrid / "system")


@pytest.fixture(scope="module")
def sentences(hybrid):
    """The samples and the text of six."""
    texts = list(spoken(hybrid).items())[:6]
    return [(soundfile.read(hybrid / f"data/wav/{name}.wav")[0], text) for name, text in texts]


@pytest.fixture(scope="module")
def talk(sentences):
    """Those as 16-bit samples, with a second of noise or of zeros after each."""
    random = np.random.default_rng(0)
    parts = [
        np.append(samples, random.normal(0, 0.002 * (index % 2), RATE))
        for index, (samples, _) in enumerate(sentences)
    ]
    return np.int16(np.concatenate(parts) * 32767), [text for _, text in sentences]


@pytest.fixture
def steady_clock(monkeypatch):
    """Scoring takes `cost` seconds for each second of audio, and all else takes none."""

    class Clock:
        now = cost = 0.0

        def monotonic(self):
            return self.now

    def score(scorer, segment, original=Scorer.log_posteriors):
        clock.now += clock.cost * segment.frames / 100
        return original(scorer, segment)

    monkeypatch.setattr("sprint_bridge.speech.recognition.live.time", clock := Clock())
    monkeypatch.setattr(Scorer, "log_posteriors", score)
    return clock


def heard(recogniser, audio, step, rate=RATE, **options):
    """Returns each result with the seconds of an array that had been fed when it came."""
    session = recogniser.listen(rate=rate, **options)
    found = []
    for start in range(0, len(audio), step):
        results = session.accept(audio[start : start + step])
        found += [(result, (start + step) / rate) for result in results]
    return found + [(result, len(audio) / rate) for result in session.finish()]


def texts(found):
    return [result.text for result, _ in found if result.final and result.words]


def wav(samples, rate=RATE, **options):
    soundfile.write(file := io.BytesIO(), samples, rate, **{"format": "WAV"} | options)
    return file.getvalue()


def without_pauses(sentences):
    words = [samples[slice(*np.int64(span * RATE))] for samples, _ in sentences
             for span in loud_spans(samples) + np.array([-0.03, 0.03])]  # fmt: skip
    return np.concatenate(words), " ".join(text for _, text in sentences).split()


def test_each_sentence_is_final_soon_after_its_end(recogniser, talk):
    samples, said = talk
    found = heard(recogniser, samples, RATE // 50)
    assert texts(found) == said
    finals = [(result, fed) for result, fed in found if result.final and result.words]
    times = [time for result, _ in finals for time in result.times]
    np.testing.assert_allclose(times, loud_spans(samples / 32767), atol=0.08)
    assert all(0.5 <= fed - result.times[-1][1] <= 1 for result, fed in finals)
    assert found[-1][0].end == pytest.approx(len(samples) / RATE, abs=0.001)


def test_final_results_do_not_depend_on_how_the_audio_arrives(recogniser, talk):
    def finals(audio, step, rate=RATE):
        found = heard(recogniser, audio, step, rate)
        return [(r.start, r.end, r.timed_words) for r, _ in found if r.final and r.words]

    samples = talk[0][: 9 * RATE]
    expected = finals(samples, len(samples))
    assert len(expected) > 1
    assert finals(samples, 37) == finals(samples / 32768, RATE) == expected
    assert finals(samples.tobytes(), 333) == finals(memoryview(samples.tobytes()), 5000) == expected
    assert finals(wav(samples), 7, rate=44100) == expected  # The header knows better.


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_32", "FLOAT"])
def test_other_rates_and_channels(recogniser, talk, subtype):
    samples = soxr.resample(talk[0] / 32768, RATE, 11025)
    opposed = np.stack([0 * samples, samples, -samples], axis=1)
    content = wav(opposed, 11025, format="WAVEX", subtype=subtype)
    assert texts(heard(recogniser, content, 100_001)) == talk[1]


@pytest.mark.parametrize("seconds", [0.02, 0.7, 1])
def test_partial_results_come_each_second(recogniser, sentences, steady_clock, seconds):
    samples, words = without_pauses(sentences)
    found = heard(recogniser, samples, round(seconds * RATE))
    assert np.diff([0, *(fed for _, fed in found)]).max() <= 1.5
    assert len(found) <= 1.5 * len(samples) / RATE
    partials = [result for result, _ in found if not result.final]
    assert all(one.words[:-1] == words[: len(one.words) - 1] for one in partials)
    assert (partials[-1].start, len(partials[-1].words) > len(partials[0].words)) == (0, True)


def test_a_slow_machine_skips_partial_results_but_no_audio(recogniser, sentences, steady_clock):
    samples, words = without_pauses(sentences * 3)
    quick = heard(recogniser, samples, RATE // 10)
    steady_clock.cost = 0.5
    slow = heard(recogniser, samples, RATE // 10)
    assert 1 < len(slow) < 0.7 * len(quick)
    assert texts(slow) == texts(quick)
    assert " ".join(texts(slow)).split() == words


def test_speech_without_any_pause_is_cut_between_words_in_bounded_memory(recogniser, sentences):
    samples, words = without_pauses(sentences)
    session, finals, sizes = recogniser.listen(rate=RATE), [], []
    rounds = round(150 * RATE / len(samples))
    tracemalloc.start()
    for _ in range(rounds):
        finals += session.accept(samples, partial=False)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    finals += session.finish()
    assert max(sizes) < 50 * RATE * 4
    assert max(result.end - result.start for result in finals) <= 20
    assert all(one.end == after.start for one, after in itertools.pairwise(finals))
    assert [word for result in finals for word in result.words] == words * rounds


def test_long_pauses_give_no_results_and_keep_the_clock(hybrid, recogniser, sentences):
    noise = np.random.default_rng(0).normal(0, 0.002, 25 * RATE)
    samples, text = sentences[0]
    found = heard(recogniser, np.concatenate([np.zeros(25 * RATE), noise, samples]), RATE // 2)
    assert texts(found) == [text]
    assert len([result for result, fed in found if fed < 50]) <= 1  # where the noise begins
    np.testing.assert_allclose(found[-1][0].times, loud_spans(samples) + 50, atol=0.08)
    samples, words = recording(hybrid)
    assert " ".join(texts(heard(recogniser, samples, 10**9))).split() == words


@pytest.mark.parametrize("gain", [1, 0.05])
def test_the_model_hears_earlier_speech_if_it_is_as_loud(recogniser, sentences, steady_clock, gain):
    (first, _), (second, text) = sentences[1:3]
    session = recogniser.listen(rate=RATE)
    session.accept(first, partial=False), session.flush()
    steady_clock.cost = 1
    [final] = session.accept(gain * second, partial=False) + session.finish()
    assert final.text == text
    np.testing.assert_allclose(final.times, loud_spans(second) + len(first) / RATE, atol=0.08)
    context = len(first) * (gain == 1)
    assert steady_clock.now == pytest.approx((context + len(second)) / RATE, abs=0.1)


def test_flush_finish_and_n_best(recogniser, sentences):
    samples, text = sentences[0]
    session = recogniser.listen(rate=RATE, n_best=2)
    for turn in range(2):
        [final] = session.accept(samples, partial=False) + session.flush()
        assert (final.final, final.n_best[0], len(final.n_best)) == (True, text, 2)
        assert final.start == pytest.approx(turn * len(samples) / RATE, abs=0.001)
    assert [result.words for result in session.finish()] == [[]]
    assert session.finish() == []
    with pytest.raises(api.BridgeError, match="is finished"):
        session.accept(samples)


def test_a_refused_chunk_loses_nothing(recogniser, sentences):
    samples, text = sentences[0]
    session = recogniser.listen(rate=RATE)
    results = session.accept(samples[:4000], partial=False)
    for bad, message in [
        (np.array([0.1, np.nan]), "not numbers"),
        (np.zeros((9, 2)), "2 tracks"),
        (np.zeros((2, 800)), r"\[samples, tracks\]"),
        ("talk.wav", "floats or signed integers"),
        (None, "floats or signed integers"),
    ]:
        with pytest.raises(api.BridgeError, match=message):
            session.accept(bad)
    results += session.accept([]) + session.accept(samples[4000:], partial=False)
    assert [result.text for result in results + session.finish()] == [text]


def test_what_is_no_live_audio_is_refused(recogniser):
    with pytest.raises(api.BridgeError, match="`rate` is 16"):
        recogniser.listen(rate=16)
    silence = np.zeros(800)
    for content, message in [
        (wav(silence, format="FLAC"), "compressed"),
        (wav(silence, format="OGG"), "compressed"),
        (wav(silence, subtype="ULAW"), "format 7"),
        (wav(silence)[:30], "ends within its WAV header"),
        (b"RIFF\0\0\0\0WAVEJUNK\xff\xff\xff\x7f", "header is over"),
    ]:
        with pytest.raises(api.BridgeError, match=message):
            heard(recogniser, content, 100)


def test_the_manuals_example(hybrid, talk, capsys):
    copy_of(hybrid)
    samples = soxr.resample(talk[0], RATE, 16000)
    microphone = (part.tobytes() for part in np.array_split(samples, 100))
    exec(blocks(page("live.md"), "python")[0], {"microphone": microphone})
    printed = [line.split(None, 2)[2:] for line in capsys.readouterr().out.splitlines()]
    assert [text for rest in printed for text in rest if text[0] != "."] == talk[1]


@pytest.fixture
def live(hybrid, capsys, monkeypatch):
    def run(content, *arguments, status=0):
        Path("stdin").write_bytes(content)
        with open("stdin") as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            assert main(["transcribe", str(hybrid / "system"), *arguments]) == status
        return capsys.readouterr()[bool(status)]

    return run


def test_the_commands_formats(live, talk, steady_clock):
    content, words = wav(talk[0]), " ".join(talk[1]).split()
    assert live(content, "-", "--live").splitlines() == talk[1]
    assert live(talk[0].tobytes(), "-", "--live", "--rate", "8000").splitlines() == talk[1]
    rows = list(map(json.loads, live(content, "-", "--live", "--format", "json").splitlines()))
    assert [row["text"] for row in rows if row["final"] and row["words"]] == talk[1]
    assert not all(row["final"] for row in rows)
    assert [row.split()[4] for row in live(content, "-", "--live", "--ctm").splitlines()] == words
    live(content, "-", "--live", "--output", "talk.srt")
    assert " ".join(cue.plaintext for cue in pysubs2.load("talk.srt")).split() == words


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("- --live", 1, "No audio came"),
        ("-", 2, "--live"),
        ("a.wav --live", 2, "--live"),
        ("a.wav --rate 8000", 2, "--rate"),
        ("- --live --format textgrid", 2, "textgrid"),
        ("- --live --n-best 2", 2, "json"),
    ],
)
def test_the_commands_mistakes(live, arguments, status, message):
    assert message in live(b"", *arguments.split(), status=status)


def test_a_terminal_shows_partial_results_and_ctrl_c_keeps_the_last_words(hybrid, sentences):
    samples, words = without_pauses(sentences[:2])
    screen, terminal = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "sprint_bridge",
        "transcribe",
        hybrid / "system",
        "-",
        "--live",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=terminal) as process:
        os.close(terminal)
        process.stdin.write(wav(samples))
        process.stdin.flush()
        shown = os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0  # although stdin is still open
    with open(screen, "rb", buffering=0) as rest, contextlib.suppress(OSError):
        while more := rest.read(1000):
            shown += more
    *partials, final = shown.decode().split("\r\x1b[K")[1:]
    assert (partials[0].split()[0], final.split()) == (words[0], words)
