"""`align` on synthetic speech, whose words are exactly where it is loud."""

import json
import shutil
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from praatio import textgrid

from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.cli.printing import output_lines
from sprint_bridge.demo.task import LEXICON
from sprint_bridge.speech.recognition.results import AlignedTranscript, AlignedWord, Phone
from sprint_bridge.speech.recognition.writing import json_line
from tests.support import blocks, page, shell
from tests.synthetic_speech import RATE, copy_of, loud_spans, recording, spoken


def tiers(path):
    grid = textgrid.openTextgrid(path, includeEmptyIntervals=False, reportingMode="error")
    return {tier.name: tier.entries for tier in grid.tiers}


def write_labs(hybrid):
    """Two speakers use the same names."""
    for index, (name, text) in enumerate(spoken(hybrid).items()):
        path = Path(f"corpus/speaker{index % 2}/{index // 2}.wav")
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(hybrid / f"data/wav/{name}.wav", path)
        path.with_suffix([".lab", ".txt"][index % 2]).write_text(f"“{text.title()}!”\r\n")


def test_textgrids_of_a_folder_keep_the_spelling_and_have_the_phones(hybrid):
    write_labs(hybrid)
    assert main(["align", str(hybrid / "system"), "corpus", "--output", "out"]) == 0
    for index, text in enumerate(spoken(hybrid).values()):
        name = f"speaker{index % 2}/{index // 2}"
        found = tiers(f"out/{name}.TextGrid")
        assert [word.label for word in found["words"]] == f"“{text.title()}!”".split()
        assert [p.label for p in found["phones"]] == " ".join(
            map(LEXICON.get, text.split())
        ).split()
        expected = loud_spans(soundfile.read(f"corpus/{name}.wav")[0])
        times = np.array([(word.start, word.end) for word in found["words"]])
        np.testing.assert_allclose(times, expected, atol=0.035)
        np.testing.assert_allclose(times, times.round(2), atol=1e-9)
        assert all(0.05 < phone.end - phone.start < 0.18 for phone in found["phones"])
    assert main(["align", str(hybrid / "system"), "corpus", "--output", "out"]) == 2


def test_a_wrong_transcript_is_named_first_and_a_missing_one_costs_only_its_file(hybrid, capsys):
    write_labs(hybrid)
    Path("corpus/speaker0/2.lab").write_text("stop stop note")
    Path("corpus/speaker0/3.lab").unlink()
    Path("corpus/speaker0/4.lab").write_text("0 46797 She had your dark suit")
    assert main(["align", str(hybrid / "system"), "corpus", "--format", "json"]) == 1
    printed = capsys.readouterr()
    assert len(list(map(json.loads, printed.out.splitlines()))) == len(spoken(hybrid)) - 2
    assert "speaker0/2.wav" in printed.err.split("worst:\n")[1].splitlines()[0]
    assert "without a .lab or .txt of the same name (1): corpus/speaker0/3.wav" in printed.err
    assert "with times, or of another kind (1): corpus/speaker0/4.lab" in printed.err


def test_a_long_recording_with_an_imperfect_transcript(hybrid):
    samples, words = recording(hybrid, times=4)
    times = loud_spans(samples)
    rare = "note" if "note" not in words[28:34] else "stop"
    written = [*words[:10], *words[11:31], rare, *words[31:50], "1984", *words[51:]]
    found = api.Recogniser(hybrid / "system").align(samples, " ".join(written), rate=RATE).words
    marked = [(word.text, word.status) for word in found if word.status != "said"]
    expected = [("[speech]", "not in transcript"), (rare, "not said"), ("1984", "unpronounceable")]
    assert marked == expected
    heard = [(word.start, word.end) for word in found if word.status != "not said"]
    np.testing.assert_allclose(heard, times, atol=0.05)


def test_segments_of_speakers_get_tiers_and_names_stay_in_the_folder(hybrid):
    samples, words = recording(hybrid)
    soundfile.write("talk.wav", samples, RATE)
    times = loud_spans(samples)
    Path("data").mkdir()
    Path("data/wav.scp").write_text("../../talk talk.wav\n")
    segments = [
        f"s{i} ../../talk {max(times[i, 0] - 0.1, 0)} {times[i, 1] + 0.08}\n" for i in (0, 1)
    ]
    Path("data/segments").write_text("".join(segments))
    Path("data/text").write_text(f"s0 {words[0]}\ns1 {words[1]}\n")
    Path("data/utt2spk").write_text("s0 ann\ns1 bo\n")
    assert main(["align", str(hybrid / "system"), "data", "--output", "out"]) == 0
    [path] = Path("out").rglob("*.TextGrid")
    found = tiers(path)
    assert list(found) == ["ann - words", "ann - phones", "bo - words", "bo - phones"]
    assert found["bo - words"][0][:2] == pytest.approx(tuple(times[1]), abs=0.035)


def test_an_open_recogniser_aligns_after_its_folder_is_gone(hybrid):
    copy_of(hybrid)
    recogniser = api.Recogniser("system")
    shutil.rmtree("system")
    text = spoken(hybrid)["dev-00"]
    words = recogniser.align("data/wav/dev-00.wav", text).words
    assert [(word.text, word.status) for word in words] == [(one, "said") for one in text.split()]
    expected = loud_spans(soundfile.read("data/wav/dev-00.wav")[0])
    np.testing.assert_allclose([(word.start, word.end) for word in words], expected, atol=0.035)


@pytest.mark.parametrize("text", ["", "yes no"])
def test_silence_has_no_words(hybrid, text):
    found = api.Recogniser(hybrid / "system").align(np.zeros(RATE), text, rate=RATE).words
    assert [word.status for word in found] == ["not said"] * len(text.split())


def test_the_manuals_commands(hybrid):
    copy_of(hybrid)
    printed = shell("\n".join(blocks(page("align.md"), "sh")))
    rows = [line.split() for line in printed.splitlines()]
    assert [row[4] for row in rows] == " ".join(spoken(hybrid).values()).split()
    expected = [loud_spans(soundfile.read(f"data/wav/{name}.wav")[0]) for name in spoken(hybrid)]
    times = np.cumsum([(float(row[2]), float(row[3])) for row in rows], axis=1)
    np.testing.assert_allclose(times, np.concatenate(expected), atol=0.035)
    assert len(list(Path("textgrids").iterdir())) == len(spoken(hybrid))


def test_writing_a_long_alignment_takes_little_more_memory_than_its_text():
    word = AlignedWord("word", 1.25, 1.75, "said", (Phone("W", 1.25, 1.5),) * 4)
    utterance = SimpleNamespace(name="talk", recording="talk", speaker=None, start=0, end=2)
    tracemalloc.start()
    with output_lines("talk.json", force=False) as write:
        write(json_line(AlignedTranscript(utterance, [word] * 10000, misfit=0)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(json.loads(Path("talk.json").read_bytes())["words"]) == 10000
    assert peak < 5 * Path("talk.json").stat().st_size
