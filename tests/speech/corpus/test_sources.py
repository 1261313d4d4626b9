"""Kaldi folders, Bliss corpora and audio files as utterances, and their words as CTM."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from sprint_bridge.nn.io.bliss import CorpusSegment, read_corpus, write_corpus
from sprint_bridge.speech.annotations.ctm import CtmWord, ctm_lines, read_ctm
from sprint_bridge.speech.corpus.checks import file_by_file, measured
from sprint_bridge.speech.corpus.kaldi_commands import audio_of_command
from sprint_bridge.speech.corpus.problems import InputError, Problems
from sprint_bridge.speech.corpus.sources import read_all_utterances, read_utterances
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.util.errors import DataError


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        if isinstance(content, str):
            Path(name).write_text(content, "utf-8")
        else:
            soundfile.write(name, np.tile(content, (8000, 1)), 8000)


def heard(*names):
    """Returns a CTM in which each utterance's word is the value of its samples."""
    problems = Problems()
    readable = measured(read_all_utterances(names, "", problems), problems)
    words = [u.ctm_word(str(u.samples()[0]), u.start, u.end) for u in readable]
    problems.raise_any()
    return list(ctm_lines(words))


@pytest.mark.parametrize(
    ("command", "track"),
    [
        ("flac -c -d -s a", None),
        ("/usr/bin/flac -cds 'a'", None),
        ("flac --decode --stdout a | sox -t wav - -r 8k -t wav - remix 2", 1),
        ("$KALDI_ROOT/tools/sph2pipe -f wav -p -c 2 a", 1),
        ("sph2pipe -c 1 -f rif a|sox - -t wav -r 16000 -", 0),
        ("sox a -t wav -r 16000 -b 16 -e signed-integer -c 1 -", None),
        ("sox -t sph a -t wav - remix 1 rate -v 16k", 0),
    ],
)
def test_commands_that_only_decode_name_their_file(command, track):
    assert audio_of_command(command) == ("a", track)


@pytest.mark.parametrize(
    "command",
    [
        "sox a -t wav - speed 0.9",
        "sox a -t wav - trim 1 2",
        "sox a -t wav - remix 1,2",
        "sox -r 8000 a -t wav -",
        "sox -v 2 a -t wav -",
        "sox a b -t wav -",
        "sox - -t wav -",
        "sph2pipe -t 1:2 a",
        "flac -cd --skip=80 a",
        "flac -cd a; touch b",
        "flac -cd a | wav-reverberate - -",
        "flac -cd a | flac -cd b",
        "flac -cd 'a",
        "",
    ],
)
def test_any_other_command_is_refused(command):
    assert audio_of_command(command) is None


def test_a_kaldi_folder_of_calls():
    write(
        {
            "my call.wav": [0.25, 0.5],
            "d/wav.scp": "x-B sox 'my call.wav' -t wav - remix 2 |\nx-A sph2pipe -c 1 "
            '"my call.wav"|\n\ufeffy my call.wav\n',
            "d/segments": "1 x-B 0.5 -1\n2 x-A 0.5 1\n3 x-A 0 0.25\n4 y 0 1 1\n5 y 0 1\n",
            "d/reco2file_and_channel": "x-A x A\nx-B x B\n",
        }
    )
    assert heard("d") == [
        "x A 0.00 0.25 0.25",
        "x A 0.50 0.50 0.25",
        "x B 0.50 0.50 0.5",
        "y 1 0.00 1.00 0.375",
        "y 2 0.00 1.00 0.5",
    ]


def test_a_bliss_corpus_gives_its_recordings_name_and_tracks_from_one():
    write({"call.wav": [0.25, 0.5]})
    segments = [
        CorpusSegment("c/call/agent", "call.wav", 0.5, 1, 1, "fünf & ", "Zoë", "female"),
        CorpusSegment("c/call/caller", "call.wav", is_transcribed=False),
    ]
    write_corpus(Path("c.xml"), segments)
    write({"c.xml": Path("c.xml").read_text("utf-8").replace("UTF-8", "utf8")})
    assert list(read_corpus("c.xml")) == segments
    assert heard("c.xml") == ["call 1 0.00 1.00 0.25", "call 2 0.50 0.50 0.5"]
    problems = Problems()
    read_utterances("c.xml", "", problems, with_text=True)
    assert reports_of(problems) == ["Segments without <orth> in c.xml (1): c/call/caller."]


def reports_of(problems):
    with pytest.raises(InputError) as caught:
        problems.raise_any()
    return caught.value.problems


def test_files_of_one_name_stay_apart_in_a_ctm():
    write({"a/x.wav": [0.25], "a/y.xml.FLAC": [0.5], "a/._y.wav": "", "b/x.wav": [0.75]})
    assert [line.split()[0] for line in heard("a", "b/x.wav")] == ["a/x.wav", "b/x.wav", "y.xml"]


def test_a_folder_offers_its_rarer_audio_and_its_video():
    names = ["a/x.aifc", "a/x.avi", "a/x.nist", "a/x.rf64"]
    write(dict.fromkeys([*names, "a/x.txt"], ""))
    assert [u.name for u in read_all_utterances(["a"], "", Problems())] == names


def test_an_unreadable_file_costs_only_itself():
    write({"a.wav": [0.25], "empty.wav": "", "z.wav": [0.5]})
    problems = Problems()
    first, *others = read_all_utterances(["a.wav", "empty.wav", "no.xml", "z.wav"], "", problems)
    readable = measured([first, replace(first, track=1), *others], problems)
    assert [utterance.name for utterance in readable] == ["a.wav", "z.wav"]
    reports = reports_of(problems)
    assert all("(1):" in report for report in reports)
    for report, cause in zip(reports, ("no.xml", "a track", "empty.wav: it is empty"), strict=True):
        assert cause in report


def test_ctm_is_read_in_order_and_a_bad_line_is_named():
    write({"a.ctm": ";; comment\r\nf A 10 1 late 0.9\r\n\r\nf\tA\t9.5\t0.5\tearly\r\n"})
    assert read_ctm("a.ctm") == [
        CtmWord("f", "A", 9.5, 10, "early"),
        CtmWord("f", "A", 10, 11, "late"),
    ]
    write({"a.ctm": "f A 0 1 a\nf A 1,5 1 b\n"})
    with pytest.raises(DataError, match=r"Line 2 .* decimal points"):
        read_ctm("a.ctm")


def test_each_file_of_a_folder_is_read_once_or_named(caplog):
    texts = ("in/a.txt", "in/lone.lab", "in/b.MTS", "in/take", "in/.c.wav", "in/._a.wav")
    write({"in/a.wav": [0.5], "far/d.wav": [0.5], **dict.fromkeys(texts, "")})
    for link, target in {"linked": "../far", "twice": "../far", "loop": ".", "up": ".."}.items():
        Path("in", link).symlink_to(target)
    listed = read_utterances("in", "", Problems(), with_text=False)
    assert [utterance.audio for utterance in listed] == ["in/a.wav", "in/b.MTS", "in/linked/d.wav"]
    for name in ("lone.lab", "take", ".c.wav", "twice", "loop", "up"):
        assert f"'in/{name}'" in caplog.text
    assert len(caplog.records) == 6


def test_segments_are_worked_on_by_file_and_answered_in_their_order():
    listed = [Utterance(name, "", name[1]) for name in "1a 1b 1c 2a 2c 3b 3a".split()]
    worked = []

    def work(utterance):
        worked.append(utterance.audio)
        return [utterance, utterance]

    assert list(file_by_file(listed, work)) == [one for one in listed for _ in range(2)]
    assert "".join(worked) == "aaabbcc"
