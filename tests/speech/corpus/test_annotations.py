"""ELAN files, TextGrids, subtitles and Common Voice's tables as data."""

import re
from pathlib import Path

import numpy as np
import pympi
import pytest
import soundfile

from sprint_bridge.speech.corpus.checks import measured
from sprint_bridge.speech.corpus.problems import InputError, Problems
from sprint_bridge.speech.corpus.sources import read_utterances
from tests.annotation_files import write_elan, write_textgrid

ANN = [(1.0, 3.0, 'é "one" two'), (8.0, 9.5, "five six")]
BOB = [(2.75, 6.0, "three four")]
TALK = [(1.0, 3.0, "ann", ANN[0][2]), (2.75, 6.0, "bob", BOB[0][2]), (8.0, 9.5, "ann", ANN[1][2])]
SRT = "1\n00:00:01,000 --> 00:00:02,000\nfrom subtitles\n"


@pytest.fixture(autouse=True)
def audio(own_folder_and_bridge):
    Path("in").mkdir()
    soundfile.write("in/a.wav", np.zeros(12 * 1000), 1000)


def read(*tiers, name="in", with_text=True):
    problems = Problems()
    found = list(measured(read_utterances(name, "", problems, with_text, tiers), problems))
    problems.raise_any()
    return [(one.start, one.end, one.speaker, one.text) for one in found]


def edit(path, old, new):
    text = Path(path).read_text()
    assert re.search(old, text)
    Path(path).write_text(re.sub(old, new, text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_tiers_of_a_textgrid_are_speakers_however_it_is_saved(form, encoding):
    path = Path("in/a.TextGrid")
    write_textgrid(path, {"ann": ANN, "bob": BOB}, form, seconds=9.5)
    path.write_text(path.read_text().rstrip(), encoding, newline="\r\n")
    assert read() == read(name=str(path)) == TALK


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_a_textgrid_that_is_cut_off_is_refused(form):
    write_textgrid("in/a.TextGrid", {"ann": ANN}, form)
    edit("in/a.TextGrid", r'(?s)(?<=two").*', "\n")
    with pytest.raises(InputError, match="cut off"):
        read()


def test_times_with_a_sign_or_an_exponent():
    write_textgrid("in/a.TextGrid", {"ann": ANN})
    edit("in/a.TextGrid", "xmin = 1 ", "xmin = -2 ")
    edit("in/a.TextGrid", "xmin = 8 ", "xmin = 80e-01 ")
    assert [row[0] for row in read()] == [0, 8]


def test_a_translation_is_never_chosen_in_silence():
    write_elan("in/a.eaf", {"tx@ann": ANN, "tx@bob": BOB}, translated=True)
    edit("in/a.eaf", r'xsi:noNamespaceSchemaLocation="[^"]*"', "")
    assert read("tx@*") == read("tx@ann", "tx@bob") == TALK
    assert read("ft@bob") == [(2.75, 6.0, "bob", "autre chose")]
    for patterns, reason in {(): "not plain", ("TX",): "without a tier", ("*",): "same"}.items():
        with pytest.raises(InputError, match=reason) as caught:
            read(*patterns)
        assert "`tx@bob` (“three four”), `ft@bob` (“autre chose”)" in str(caught.value)


@pytest.mark.parametrize(
    "tiers",
    [
        {"mboshi": ANN, "lingala": [(1.1, 2.9, "other words")]},
        {"mboshi": [], "Free translation": ANN},
        {"mboshi": ANN, "notes": [(5, 6, "a door")]},
        {"tx@ann": ANN, "xe@bob": BOB},
        {"words": ANN, "lingala": ANN},
    ],
)
def test_independent_tiers_that_may_not_be_speakers_are_refused(tiers):
    write_textgrid("in/a.TextGrid", tiers)
    with pytest.raises(InputError, match="not plain"):
        read()


def test_words_without_times_of_their_own_are_joined_and_the_media_offset_is_added():
    document = pympi.Eaf()
    document.add_linked_file("file:///C:/field/a.wav", time_origin=500)
    document.add_tier("word", part="ann")
    for start, word in enumerate(["one", "two", "three"]):
        document.add_annotation("word", 1000 * start, 1000 * start + 1000, word)
    document.to_file("in/a.eaf")
    edit("in/a.eaf", r' TIME_VALUE="[12]000"', "")
    edit("in/a.eaf", 'REF1="ts4"', 'REF1="ts3"')
    edit("in/a.eaf", 'REF1="ts6"', 'REF1="ts5"')
    assert read() == [(0.5, 3.5, "ann", "one two three")]
    edit("in/a.eaf", 'TIME_SLOT_REF2="ts3"', "")
    with pytest.raises(InputError, match="damaged"):
        read()


def test_a_tier_of_single_words_gives_phrases():
    words = [(1, 1.25, "a"), (1.25, 1.5, "b"), (1.625, 2, "c"), (4, 4.5, "d")]
    write_textgrid("in/a.TextGrid", {"ann": words})
    assert read() == [(1, 2, "ann", "a b c"), (4, 4.5, "ann", "d")]


def test_cues_get_margins_and_voices_and_lose_their_markup():
    Path("in/a.vtt").write_text(
        "WEBVTT\n\nintro\n00:00.200 --> 00:02.000 line:0\n<v.loud Ann>one <i>two</i>\n\n"
        "NOTE no speech\n\nnext\n"
        "00:02.100 --> 00:03.000\nthree<00:02.500> &amp;<00:02.700> four\n\n"
        "00:03.400 --> 00:05.000\n<v Bob>five\n6\n\n00:11.000 --> 00:13.000\nseven\n"
    )
    assert read() == [
        (0, 3.2, "Ann", "one two three & four"),
        (3.2, 5.5, "Bob", "five 6"),
        (10.5, 12, "Bob", "seven"),
    ]


def test_a_cue_with_bad_times_is_named():
    Path("in/a.srt").write_text(SRT + "\n2\n00:00:05,000 --> 00:00:04,000\nback\n")
    with pytest.raises(InputError, match="00:00:05,000"):
        read()


def test_the_order_of_transcripts_beside_one_recording(caplog):
    write_elan("in/a.eaf", {"speech": [(1, 2, "from eaf")]})
    write_textgrid("in/a.TextGrid", {"speech": [(1, 2, "from TextGrid")]})
    Path("in/a.txt").write_text("from txt")
    Path("in/a.srt").write_text(SRT.replace("subtitles", "srt"))
    for suffix in ("eaf", "TextGrid", "txt", "srt"):
        assert [row[3] for row in read()] == [f"from {suffix}"]
        assert f"'in/a.{suffix}'" in caplog.text
        Path(f"in/a.{suffix}").unlink()


def test_what_nobody_annotated_is_left_out_and_a_video_of_the_same_session_too(caplog):
    write_elan("in/a.eaf", {"tx@ann": [*ANN, (10, 11, "")]})
    write_elan("in/empty.eaf", {"tx@ann": []})
    for name in ("a.mp4", "empty.wav", "new.wav"):
        Path("in", name).touch()
    assert read() == [TALK[0], TALK[2]]
    assert all(name in caplog.text for name in ("a.mp4", "empty.eaf", "new.wav"))
    assert read(name="in/a.wav", with_text=False) == [(0, 12, None, "")]
    assert read(name="in/a.eaf", with_text=False)[-1] == (10, 11, "ann", "")


def test_a_common_voice_table():
    Path("clips").symlink_to("in")
    rows = ["client_id\tpath\tsentence\tage", f'{"0a" * 64}\ta.wav\t"Yes, he said\t']
    Path("train.tsv").write_text("\n".join(rows), "utf-8-sig", newline="\r\n")
    assert read(name="train.tsv") == [(0, 12, "0a" * 8, '"Yes, he said')]
    with pytest.raises(InputError, match=r"one of its \.tsv"):
        read(name=".")
    Path("train.tsv").write_text("start\tend\ttext\n")
    with pytest.raises(InputError, match="no Common Voice table"):
        read(name="train.tsv")
