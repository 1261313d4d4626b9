"""What `transcribe` and `align` write for ELAN, Praat and players, as other libraries read it."""

import shutil
from pathlib import Path

import numpy as np
import pympi
import pysubs2
import pytest
import soundfile
from praatio import textgrid

from sprint_bridge import api
from sprint_bridge.cli.main import main
from tests.annotation_files import write_elan, write_textgrid
from tests.support import blocks, page, shell
from tests.synthetic_speech import RATE, loud_spans, recording


@pytest.fixture
def talk(hybrid):
    """Two speakers' turns of three words, each with its true times."""
    samples, words = recording(hybrid)
    soundfile.write("talk.wav", samples, RATE)
    times = loud_spans(samples).round(2).tolist()
    return [(times[n][0], times[n + 2][1], " ".join(words[n : n + 3])) for n in (0, 3, 6, 9)]


def by_speaker(talk, prefix=""):
    wide = [(round(start - 0.03, 2), round(end + 0.03, 2), text) for start, end, text in talk]
    return {f"{prefix}ann": wide[::2], f"{prefix}bob": wide[1::2]}


def sprint_bridge(command, hybrid, arguments):
    return main([command, str(hybrid / "system"), *arguments.split()])


def elan_tiers(path):
    document = pympi.Eaf(path)
    return {name: document.get_annotation_data_for_tier(name) for name in document.tiers}


def text_in(annotations):
    return " ".join(one[2] for one in sorted(annotations))


def test_the_walk_through_for_linguists():
    printed = shell("\n".join(blocks(page("linguists.md"), "sh")))
    assert Path("system/report.txt").read_text() in printed
    assert "3 speakers" in printed
    errors = api.wer("system", "data/sessions", tier="tx@*")
    assert (errors.total.rate < 0.03, set(errors.speakers)) == (True, {"low", "middle", "high"})
    new = elan_tiers("data/new.eaf")
    assert text_in(new["recognised"]) == text_in(new["words"])
    assert len(new["words"]) == len(loud_spans(soundfile.read("data/new.wav")[0]))
    given, aligned = map(elan_tiers, ["data/sessions/session-1.eaf", "aligned/session-1.eaf"])
    assert given.items() <= aligned.items()
    assert text_in(aligned["low - words"]) == text_in(given["tx@low"])
    assert text_in(aligned["low - phones"]).split() == list(
        text_in(given["tx@low"]).replace(" ", "")
    )
    api.update("system", words=["soy"])
    [word] = api.Recogniser("system").align(np.zeros(RATE), "Soy", rate=RATE).words
    assert word.status == "not said"


def test_an_elan_copy_keeps_dependent_tiers_and_finds_its_audio(hybrid, talk):
    write_elan("talk.eaf", by_speaker(talk, "tx@"), translated=True)
    assert sprint_bridge("align", hybrid, "talk.eaf --tier tx@* --output out") == 0
    assert sprint_bridge("transcribe", hybrid, "talk.eaf --tier tx@* --output out/new.eaf") == 0
    aligned, new = elan_tiers("out/talk.eaf"), elan_tiers("out/new.eaf")
    assert elan_tiers("talk.eaf").items() <= aligned.items()
    assert text_in(aligned["bob - words"]) == text_in(talk[1::2])
    assert new["bob - recognised"] == new["tx@bob"]
    assert sprint_bridge("transcribe", hybrid, "talk.wav --output out/plain.eaf") == 0
    assert pympi.Eaf("out/plain.eaf").media_descriptors[0]["RELATIVE_MEDIA_URL"] == "../talk.wav"


def test_a_textgrid_copy_keeps_its_tiers_also_when_it_is_aligned_again(hybrid, talk):
    notes = [(1, 2, 'a "note"\twith  gaps\nand lines'), (3, 4, ""), (4, 5, "")]
    write_textgrid("talk.TextGrid", by_speaker(talk) | {"notes": notes})
    for _ in range(2):
        given = textgrid.openTextgrid("talk.TextGrid", includeEmptyIntervals=True)
        assert sprint_bridge("align", hybrid, "talk.wav --tier ann --tier bob --output out") == 0
        shutil.move("out/talk.TextGrid", "talk.TextGrid")
        grid = textgrid.openTextgrid("talk.TextGrid", True, reportingMode="error")
        assert grid.tiers[: len(given.tiers)] == given.tiers
    assert text_in(grid.getTier("ann - words 2").entries).split() == text_in(talk[::2]).split()


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("align", "talk.wav --output talk.eaf --force"),
        ("align", "talk.eaf --output . --force"),
        ("transcribe", "talk.wav --output talk.eaf --force"),
    ],
)
def test_the_users_file_is_never_overwritten(hybrid, talk, command, arguments, capsys):
    write_elan("talk.eaf", by_speaker(talk))
    before = Path("talk.eaf").read_bytes()
    assert sprint_bridge(command, hybrid, arguments) == 2
    assert "never overwritten" in capsys.readouterr().err
    assert Path("talk.eaf").read_bytes() == before


@pytest.mark.parametrize("suffix", ["eaf", "TextGrid", "srt", "vtt", "txt", "json"])
def test_what_transcribe_wrote_is_no_transcript(hybrid, talk, suffix):
    assert sprint_bridge("transcribe", hybrid, f"talk.wav --output talk.{suffix}") == 0
    assert sprint_bridge("align", hybrid, "talk.wav --ctm") == 1


@pytest.mark.parametrize("kind", ["srt", "vtt"])
def test_late_subtitles_get_their_true_times_and_keep_their_text(hybrid, talk, kind):
    late = pysubs2.SSAFile()
    rows = [(start, end, f"{{\\i1}}{text.title()}!{{\\i0}}") for start, end, text in talk]
    for start, end, text in [*rows, (talk[-1][1] + 2, talk[-1][1] + 4, "[music]")]:
        late.append(pysubs2.SSAEvent(round(1000 * start) + 2500, round(1000 * end) + 2500, text))
    late.save(f"talk.{kind}")
    assert sprint_bridge("align", hybrid, f"talk.wav --output right.{kind}") == 0
    given, right = (pysubs2.load(f"{name}.{kind}") for name in ("talk", "right"))
    assert [cue.text for cue in right] == [cue.text for cue in given]
    times = [[(cue.start, cue.end) for cue in cues] for cues in (right, given)]
    np.testing.assert_allclose(times[0], np.array(times[1]) - 2500, atol=50)


def test_labels_become_speakers_in_every_format(hybrid, talk):
    lines = (f"[00:0{n}] {'QA'[n % 2]}: {turn[2]} (laughs)\n" for n, turn in enumerate(talk))
    Path("talk.txt").write_text("".join(lines))
    [result] = api.Recogniser(hybrid / "system").align_all("talk.wav")
    said = [(word.speaker, word.text) for word in result.words if word.status == "said"]
    assert said == [("QA"[n % 2], word) for n, turn in enumerate(talk) for word in turn[2].split()]
    for name in ("out.eaf", "out.vtt"):
        assert sprint_bridge("align", hybrid, f"talk.wav --output {name}") == 0
    assert text_in(elan_tiers("out.eaf")["A - words"]) == text_in(talk[1::2])
    assert f"<v A>{talk[1][2].split()[0]}" in Path("out.vtt").read_text()
